package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

const (
	// headStart is how long a kind of link has before the next is tried too.
	headStart = 300 * time.Millisecond
	// betterKindWait is how long a finished link waits for attempts of a better kind. It
	// is long because the choice lasts, and a busy machine is slow to shake hands.
	betterKindWait = 700 * time.Millisecond
	// maxAddrs bounds the sockets of one dial, whatever a peer advertises.
	maxAddrs = 64
)

// Dial returns the best link that any of addrs gives to the node want, or to any
// other node of the cluster if want is zero. A missing port is [DefaultPort].
func (e *Endpoint) Dial(ctx context.Context, want peer.ID, addrs []string, purpose Purpose) (*Conn, error) {
	return e.DialOver(ctx, "", want, addrs, purpose)
}

// DialOver is [Endpoint.Dial] with one kind of link or, for "", any.
func (e *Endpoint) DialOver(ctx context.Context, kind Kind, want peer.ID, addrs []string, purpose Purpose) (*Conn, error) {
	return e.dial(ctx, kind, want, addrs, purpose, Optional)
}

// DialMember is [Endpoint.DialOver] for a member's link, with its need of shared memory.
func (e *Endpoint) DialMember(ctx context.Context, kind Kind, want peer.ID, addrs []string, need Need) (*Conn, error) {
	return e.dial(ctx, kind, want, addrs, Member, need)
}

func (e *Endpoint) dial(ctx context.Context, kind Kind, want peer.ID, addrs []string, purpose Purpose, need Need) (*Conn, error) {
	over := slices.DeleteFunc(slices.Clone(e.transports), func(t transport) bool { return kind != "" && t.kind() != kind })
	if len(over) == 0 {
		return nil, fmt.Errorf("%s links are switched off here", kind)
	}
	r := race{self: e.ID(), want: want, results: make(chan attempt)}
	for _, addr := range addrs[:min(len(addrs), maxAddrs)] {
		host, port, err := SplitAddr(addr, DefaultPort)
		if err != nil {
			return nil, err
		}
		if err := e.allow(ctx, cmp.Or(host, "127.0.0.1")); err != nil {
			return nil, err
		}
		r.addrs = append(r.addrs, joinAddr(host, port))
	}
	if len(addrs) == 0 {
		return nil, errors.New("no address to dial")
	}

	limited, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := r.run(limited, over)
	if err == nil {
		conn.Purpose, conn.Dialled, conn.Serial = purpose, true, e.dials.Add(1)
		err = e.greet(limited, conn, need)
	}
	where := strings.Join(r.addrs, ", ")
	switch {
	case err == nil:
		return conn, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("connect to %s: %w", where, ctx.Err())
	case Unanswered(err):
		return nil, fmt.Errorf("no node answers at %s (%w): check the address, that the node is running, and any firewall", where, err)
	}
	return nil, fmt.Errorf("connect to %s: %w", where, err)
}

func (e *Endpoint) greet(ctx context.Context, conn *Conn, need Need) error {
	if !e.bound.IsValid() { // it is no node, and wants a plain stream
		_, err := conn.greet(ctx, shmPolicy{})
		return err
	}
	policy := e.shmPolicy
	if policy.need != 0 {
		policy.need = max(policy.need, need)
	}
	pipe, err := conn.greet(ctx, policy)
	if err == nil && conn.Purpose == Member {
		conn.upgrade(pipe)
	}
	return err
}

// race tries every address with every kind of link.
type race struct {
	self, want  peer.ID
	addrs       []string
	results     chan attempt
	running     sync.WaitGroup
	handshaking atomic.Int32 // the attempts that are connected, and shaking hands
}

type attempt struct {
	kind Kind
	conn *Conn
	err  error
	// connected is set if something listens at the address.
	connected bool
}

func (r *race) run(ctx context.Context, over []transport) (*Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer r.dismiss()
	defer cancel()

	var (
		best     *Conn
		failures noAnswerError
		refusal  error // from a node that did answer
		began    = time.Now()
		waiting  = over
		pending  = map[Kind]int{}
		timer    = time.NewTimer(0)
	)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			if best != nil {
				return best, nil
			}
			// A peer that has taken the connection is there, and only busy. A
			// second handshake would make it busier.
			if r.handshaking.Load() > 0 && time.Since(began) < handshakeTimeout/2 {
				timer.Reset(headStart)
			} else if len(waiting) > 0 {
				pending[waiting[0].kind()] = len(r.addrs)
				r.start(ctx, waiting[0])
				waiting = waiting[1:]
				timer.Reset(headStart)
			}
			continue
		case a := <-r.results:
			if pending[a.kind]--; pending[a.kind] == 0 {
				delete(pending, a.kind)
			}
			switch {
			case a.err == nil:
				// The peer can be reached, so a better kind may only have lost its first packets.
				// TCP would send them again after a second or more, which is too late.
				for _, t := range over {
					if best == nil && t.kind().Better(a.kind) && pending[t.kind()] > 0 && r.handshaking.Load() == 0 {
						pending[t.kind()] += len(r.addrs)
						r.start(ctx, t)
					}
				}
				best = keepBetter(best, a.conn)
				timer.Reset(betterKindWait)
			case errors.Is(a.err, ErrToken), errors.Is(a.err, ErrSelf), errors.Is(a.err, errWrongNode):
				refusal = a.err
			default:
				failures = append(failures, a)
			}
		}
		switch {
		case best != nil && !slices.ContainsFunc(kinds, func(k Kind) bool { return pending[k] > 0 && k.Better(best.Kind) }):
			return best, nil
		case len(pending) > 0:
		case refusal != nil && (len(r.addrs) == 1 || len(waiting) == 0):
			return nil, refusal
		case len(waiting) == 0:
			return nil, failures
		default:
			timer.Reset(0)
		}
	}
}

var (
	// ErrSelf reports that a dial led back to the endpoint itself.
	ErrSelf      = errors.New("that is this node's own address")
	errWrongNode = errors.New("another node has that address now")
)

func (r *race) start(ctx context.Context, t transport) {
	for _, addr := range r.addrs {
		r.running.Go(func() {
			var handshaking int32
			conn, err := t.dial(ctx, addr, func() { handshaking = 1; r.handshaking.Add(1) })
			r.handshaking.Add(-handshaking)
			switch {
			case errors.Is(err, ErrToken):
				err = ErrToken // without QUIC's wrapping
			case err != nil:
			case conn.Peer == r.self:
				err = ErrSelf
			case conn.Peer != r.want && r.want != peer.ID{}:
				err = errWrongNode
			}
			if err != nil && conn != nil {
				conn.Close()
			}
			r.results <- attempt{t.kind(), conn, err, handshaking > 0}
		})
	}
}

// dismiss closes the links of the attempts that are still running.
func (r *race) dismiss() {
	go func() {
		r.running.Wait()
		close(r.results)
	}()
	for a := range r.results {
		if a.err == nil {
			a.conn.Close()
		}
	}
}

func keepBetter(held, found *Conn) *Conn {
	if held == nil {
		return found
	}
	if found.Kind.Better(held.Kind) {
		held, found = found, held
	}
	found.Close()
	return held
}

// Unanswered reports whether a dial failed because no node was there, so that
// another may do better later.
func Unanswered(err error) bool { return errors.As(err, new(noAnswerError)) }

// Refused reports whether a dial found no node, and a machine or a firewall said so.
func Refused(err error) bool {
	attempts, _ := errors.AsType[noAnswerError](err)
	return slices.ContainsFunc(attempts, func(a attempt) bool { return errors.Is(a.err, syscall.ECONNREFUSED) })
}

// Swamped reports whether a dial found no node because one that took the connection
// did not finish the handshake in time.
func Swamped(err error) bool {
	attempts, _ := errors.AsType[noAnswerError](err)
	return slices.ContainsFunc(attempts, func(a attempt) bool { return a.connected && errors.Is(a.err, context.DeadlineExceeded) })
}

// noAnswerError lists the attempts of a dial that reached no node.
type noAnswerError []attempt

func (s noAnswerError) Error() string {
	reasons := make([]string, len(s))
	for i, a := range s {
		reasons[i] = fmt.Sprintf("%s: %v", a.kind, cause(a.err))
	}
	return strings.Join(reasons, "; ")
}

// cause strips the operation and address that package net puts before a reason.
func cause(err error) error {
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return errors.New("no reply")
	}
	if e, ok := errors.AsType[*os.SyscallError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return e.Err
	}
	return err
}

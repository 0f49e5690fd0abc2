package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// defaultLimit is the [Method.Limit] of a method that sets none.
	defaultLimit = 1024
	// maxResend is the longest pause between two copies of a request.
	maxResend = 4 * time.Second
)

// None is the request or the reply of a method that needs none.
type None struct{}

// Method is a request that one node makes of another, which may be itself.
type Method[Request, Reply any] struct {
	Name string
	// Resend, if set, sends the request and the reply as datagrams instead of in the
	// flow. Those overtake queued messages, reach a node that was taken for failed,
	// and neither open a link nor keep one open. They can be lost, so the request is
	// sent again after this time, which doubles, and the handler may run more than once.
	Resend time.Duration
	// Limit bounds the requests that a node handles at once. Beyond it, a request in
	// the flow gets an error, and a datagram is dropped.
	Limit int
}

// Call returns the reply of the node to, or the error of its handler as text. It
// fails with [ErrGone], or with [ErrNoRoute] if a datagram cannot be sent again.
func (m Method[Request, Reply]) Call(ctx context.Context, e *Endpoint, to peer.ID, req Request) (Reply, error) {
	return decodeReply[Reply](e.call(ctx, to, m.Name, Marshal(req), m.Resend))
}

// CallFromOutside is Call for a client that is not a member. roundTrip carries the
// request to a member's [Endpoint.Answer], and returns the result.
func (m Method[Request, Reply]) CallFromOutside(req Request, roundTrip func([]byte) ([]byte, error)) (Reply, error) {
	return decodeReply[Reply](roundTrip(append(header{kind: kindRequest, name: m.Name}.encode(), Marshal(req)...)))
}

// Handle sets the method's handler on a node. Each request gets a goroutine, whose
// context ends when the node closes, or when a caller from outside hangs up.
func (m Method[Request, Reply]) Handle(e *Endpoint, f func(ctx context.Context, from peer.ID, req Request) (Reply, error)) {
	h := &handler{limit: cmp.Or(m.Limit, defaultLimit), active: map[request]bool{}}
	h.run = func(ctx context.Context, from peer.ID, body []byte) []byte {
		var req Request
		if err := Unmarshal(body, &req); err != nil {
			return failure(fmt.Errorf("read the request %q: %w", m.Name, err))
		}
		reply, err := f(ctx, from, req)
		if err != nil {
			return failure(err)
		}
		return Marshal(result[Reply]{Reply: reply})
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.methods[m.Name] = h
}

// Notice is a message that gets no reply.
type Notice[T any] struct {
	Name string
	// Datagram sends it outside the flow, where it can be lost; see [Method.Resend].
	// Otherwise it arrives in order with all messages, unless its node has gone.
	Datagram bool
}

// Send does not block. It reports false if the node has gone, or a datagram has no route.
func (n Notice[T]) Send(e *Endpoint, to peer.ID, v T) bool {
	return e.send(to, header{kind: kindNotice, name: n.Name}, Marshal(v), n.Datagram) == nil
}

// Handle sets the notice's handler on a node. f runs on a link's reader, so it must not block.
func (n Notice[T]) Handle(e *Endpoint, f func(from peer.ID, v T)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.notices[n.Name] = func(from peer.ID, body []byte) {
		var v T
		if Unmarshal(body, &v) == nil {
			f(from, v)
		}
	}
}

type pendingCall struct {
	to       peer.ID
	datagram bool
	send     func() error
	done     chan []byte // gets the result, or is closed if the node has gone, by whoever removes the call from pending
}

// result is the body of a reply.
type result[Reply any] struct {
	Reply Reply
	Error *string
}

// failure returns a result that suits any method, as it has no Reply.
func failure(err error) []byte { return Marshal(struct{ Error string }{err.Error()}) }

func decodeReply[Reply any](body []byte, err error) (Reply, error) {
	var r result[Reply]
	if err == nil {
		err = Unmarshal(body, &r)
	}
	if r.Error != nil {
		err = errors.New(*r.Error)
	}
	return r.Reply, err
}

func (e *Endpoint) call(ctx context.Context, to peer.ID, name string, body []byte, resend time.Duration) ([]byte, error) {
	p := pendingCall{to: to, datagram: resend > 0, done: make(chan []byte, 1)}
	e.mu.Lock()
	e.lastCall++
	h := header{kindRequest, e.lastCall, name}
	p.send = func() error { return e.send(to, h, body, p.datagram) }
	e.pending[h.call] = p
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.pending, h.call)
	}()

	for first := true; ; first, resend = false, min(2*resend, maxResend) {
		// A datagram gets a second try, because a missing route may just be changing.
		if err := p.send(); err != nil && (!first || !p.datagram) {
			return nil, err
		}
		var again <-chan time.Time
		if p.datagram {
			again = time.After(resend)
		}
		select {
		case body, answered := <-p.done:
			if !answered {
				return nil, ErrGone
			}
			return body, nil
		case <-again:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-e.life.Done():
			return nil, ErrClosed
		}
	}
}

// Resend repeats the datagrams that await a reply from a node. The overlay calls it
// when it has a new link to the node, as they may have been lost with an old one.
func (e *Endpoint) Resend(to peer.ID) {
	e.mu.Lock()
	calls := slices.Collect(maps.Values(e.pending))
	e.mu.Unlock()
	for _, p := range calls {
		if p.to == to && p.datagram {
			_ = p.send() // the call's own timer still runs
		}
	}
}

func (e *Endpoint) receiveReply(from peer.ID, h header, body []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if p, ok := e.pending[h.call]; ok && p.to == from {
		delete(e.pending, h.call)
		p.done <- body
	}
}

// handler answers one method.
type handler struct {
	run    func(ctx context.Context, from peer.ID, body []byte) (result []byte)
	limit  int
	active map[request]bool // under Endpoint.mu
}

type request struct {
	from peer.ID
	call uint64
}

func (e *Endpoint) receiveRequest(from peer.ID, h header, body []byte, datagram bool) {
	respond := func(result []byte) {
		_ = e.send(from, header{kind: kindReply, call: h.call}, result, datagram) // the caller asks again, or has gone
	}
	req := request{from, h.call}
	e.mu.Lock()
	m, refusal := e.methods[h.name], error(nil)
	switch {
	case m == nil:
		refusal = unknownMethod(h.name)
	case e.life.Err() != nil || m.active[req] || datagram && len(m.active) >= m.limit:
		// The node is closed, the request is a repeat, or its caller will send it again.
	case len(m.active) >= m.limit:
		refusal = fmt.Errorf("the member has %d %s requests under way already: try again", m.limit, h.name)
	default:
		m.active[req] = true
		e.running.Go(func() {
			result := m.run(e.life, from, body)
			e.mu.Lock()
			delete(m.active, req) // first, so that the caller's next request finds room
			e.mu.Unlock()
			respond(result)
		})
	}
	e.mu.Unlock()
	if refusal != nil {
		respond(failure(refusal))
	}
}

// Answer handles a request of [Method.CallFromOutside], and returns the reply.
func (e *Endpoint) Answer(ctx context.Context, from peer.ID, data []byte) []byte {
	r := wire.NewReader(data)
	h := readHeader(r)
	e.mu.Lock()
	m := e.methods[h.name]
	e.mu.Unlock()
	if m == nil {
		return failure(unknownMethod(h.name))
	}
	return m.run(ctx, from, r.Rest())
}

func unknownMethod(name string) error {
	return fmt.Errorf("the member does not know the request %q: run the same version of phx everywhere", name)
}

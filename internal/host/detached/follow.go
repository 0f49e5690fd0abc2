package detached

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// lookUpTimeout bounds the wait for the hosts' answers.
	lookUpTimeout = 20 * time.Second
	// lookUpEvery is how often a command asks again while a job has no leader.
	lookUpEvery = 200 * time.Millisecond
	// lostAfter is how long it looks for a job that it has seen, when no host has a copy.
	lostAfter = 30 * time.Second
)

// Errors to be tested with [errors.Is].
var (
	// ErrUnknown reports that no host has a record of the job.
	ErrUnknown = errors.New("no member has a record of the job")
	// ErrLost reports that all the hosts that had one have gone.
	ErrLost = errors.New(history.LostCause)
)

// Client follows one job from a guest.
type Client struct {
	Node *node.Node
	// Others are hosts to ask beside those that Node knows. One that is out of reach for a
	// moment may have the only record, so it is waited for.
	Others []discovery.Member

	seen  bool // some host has known the job
	shown record.Log
}

// Read passes a job's log to show, and returns its record. With follow, it goes on through
// any takeovers until the job has ended.
func (c *Client) Read(ctx context.Context, job string, follow bool, show func(record.Entry) error) (record.Record, error) {
	for {
		found, err := c.find(ctx, job)
		if err != nil {
			return record.Record{}, err
		}
		r, err := c.readFrom(ctx, found.leader, readRequest{job, follow}, show)
		if ctx.Err() != nil {
			return r, ctx.Err()
		} else if !errors.Is(err, rpc.ErrGone) {
			return r, err
		}
	}
}

// readFrom gets the whole log each time. A new leader's may lack the last lines that were
// shown, and then has them later, so what has been shown is filtered out.
func (c *Client) readFrom(ctx context.Context, leader peer.ID, req readRequest, show func(record.Entry) error) (record.Record, error) {
	stream, err := readService.Open(ctx, c.Node.Net().RPC(), leader, req)
	if err != nil {
		return record.Record{}, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, stream.Close)()
	repeats := map[bool]*record.Repeats{false: c.shown.Repeats(false), true: c.shown.Repeats(true)}
	read := map[bool]int64{}
	pass := func(stderr bool, offset int64, text []byte) error {
		if len(text) == 0 {
			return nil
		}
		e := record.Entry{Stderr: stderr, Offset: offset, Text: text}
		c.shown.Add(e)
		return show(e)
	}
	for {
		reply, err := stream.Receive()
		if err != nil {
			return record.Record{}, err
		}
		for _, e := range reply.Log {
			offset := c.shown.Written(e.Stderr)
			if e.Offset > max(offset, read[e.Stderr]) { // the log no longer has what came between
				offset, repeats[e.Stderr] = e.Offset, new(record.Log).Repeats(e.Stderr)
			}
			read[e.Stderr] = e.Offset + int64(len(e.Text))
			if err := pass(e.Stderr, offset, repeats[e.Stderr].Filter(e.Offset, e.Text)); err != nil {
				return record.Record{}, err
			}
		}
		if reply.Record.Outcome != nil || !req.Follow {
			return reply.Record, errors.Join(
				pass(false, c.shown.Written(false), repeats[false].Flush()), pass(true, c.shown.Written(true), repeats[true].Flush()))
		}
	}
}

// whereabouts are the hosts that have a job. The leader is the first of the holders.
type whereabouts struct {
	leader  peer.ID
	holders []peer.ID
}

// find waits until a job has a leader.
func (c *Client) find(ctx context.Context, job string) (whereabouts, error) {
	for lastSeen := time.Now(); ; {
		found, err := c.lookUp(ctx, job)
		switch {
		case found.leader != peer.ID{}:
			c.seen = true
			return found, nil
		case len(found.holders) > 0:
			c.seen, lastSeen = true, time.Now()
		case !c.seen:
			return found, err
		case time.Since(lastSeen) > lostAfter:
			return found, ErrLost
		}
		if err := cond.Sleep(ctx, lookUpEvery); err != nil {
			return found, err
		}
	}
}

// lookUp asks all hosts. It has an error if none has a record.
func (c *Client) lookUp(ctx context.Context, job string) (found whereabouts, _ error) {
	search, endSearch := context.WithTimeout(ctx, lookUpTimeout)
	defer endSearch()
	var (
		asking         sync.WaitGroup
		mu             sync.Mutex
		newest, leader record.Version
		failures       []string
	)
	ask := func(m discovery.Member) {
		state, err := lookUpMethod.Call(search, c.Node.Net().RPC(), m.ID, job)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			failures = append(failures, m.Name+" does not answer")
		case err != nil && !errors.Is(err, rpc.ErrGone):
			failures = append(failures, fmt.Sprintf("on %s, %v", m.Name, err))
		case state.Version.IsZero():
			c.seen = c.seen || state.Unfinished
		case state.Leads && state.Version.After(leader):
			found.leader, leader, found.holders = m.ID, state.Version, append([]peer.ID{m.ID}, found.holders...)
			time.AfterFunc(lookUpEvery, endSearch) // a host that has just died is not waited for
		default:
			found.holders = append(found.holders, m.ID)
		}
		if state.Version.After(newest) {
			newest = state.Version
		}
	}
	// Those out of reach come second: the node's leave would wait for a question to a dead one.
	asked := map[peer.ID]bool{}
	for _, members := range [][]discovery.Member{c.Node.Members(), c.Others} {
		for _, m := range members {
			if m.Role == discovery.Host && !asked[m.ID] {
				asked[m.ID] = true
				asking.Go(func() { ask(m) })
			}
		}
		if asking.Wait(); len(found.holders) > 0 {
			break
		}
	}
	if newest.Term != leader.Term && newest.After(leader) { // that leader is about to be fenced
		found.leader = peer.ID{}
	}
	switch {
	case ctx.Err() != nil || len(found.holders) > 0:
		return found, ctx.Err()
	case len(failures) > 0:
		return found, fmt.Errorf("found no record of job %s, but %s", job, strings.Join(failures, "; "))
	}
	return found, ErrUnknown
}

func (c *Client) isHost(id peer.ID) bool {
	return slices.ContainsFunc(c.Node.Members(), func(m discovery.Member) bool { return m.ID == id && m.State == discovery.Alive })
}

package program

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Host runs the processes that drivers ask a member for. It is a service of its node.
type Host struct {
	node   Node
	refuse bool
	// life ends with Close, and staying with Leave too.
	life, staying context.Context
	close, leave  context.CancelFunc
	held          atomic.Int64

	mu       sync.Mutex
	changed  cond.Var
	running  []string  // the jobs of the children
	deadline time.Time // of the children's leave
	unclean  []error   // their leaves that did not finish
}

// Serve offers the node's machine to programs, or if refuse is set tells them no.
func Serve(node Node, refuse bool) *Host {
	h := &Host{node: node, refuse: refuse}
	h.life, h.close = context.WithCancel(context.Background())
	h.staying, h.leave = context.WithCancel(h.life)
	service.Handle(node.Net.RPC(), h.serve)
	return h
}

// Held returns the bytes that the children would have to hand over in a leave.
func (h *Host) Held() int64 { return h.held.Load() }

// Leave has the children leave, and waits for them: they may need this node as their relay.
func (h *Host) Leave(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.deadline = time.Now().Add(h.node.LeaveTimeout)
	if deadline, ok := ctx.Deadline(); ok {
		// A child that runs out of time needs a moment to say what held it up.
		h.deadline = deadline.Add(-min(time.Until(deadline)/10, time.Second))
	}
	h.leave()
	if err := h.changed.Until(ctx, &h.mu, func() bool { return len(h.running) == 0 }); err != nil {
		return fmt.Errorf("it was waiting for a program to hand its work over: %w", err)
	}
	return errors.Join(h.unclean...)
}

// Waiting says what a leave would wait for.
func (h *Host) Waiting() (phrases []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, job := range h.running {
		phrases = append(phrases, "the process of job "+job+" to hand its work over")
	}
	return phrases
}

// Close kills the children. The node's streams wait for them.
func (h *Host) Close() { h.close() }

func (h *Host) serve(_ context.Context, driver rpc.Member[news, request]) {
	req, err := driver.Receive()
	switch {
	case err != nil || req.Task == nil:
	case h.refuse:
		driver.Send(news{Outcome: &outcome{Refusal: "it was started with --no-exec"}})
	case !h.enter(req.Task.Job):
		driver.Send(news{Outcome: &outcome{Left: true}})
	default:
		defer h.exit(req.Task.Job)
		s := &stay{Host: h, driver: driver, source: driver.Conn.Peer(), task: *req.Task, orders: make(chan parentconn.Order)}
		s.run()
	}
}

func (h *Host) enter(job string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.staying.Err() != nil {
		return false
	}
	h.running = append(h.running, job)
	return true
}

func (h *Host) exit(job string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.Index(h.running, job)
	h.running = slices.Delete(h.running, i, i+1)
	h.changed.Raise()
}

// stay is one task on its member.
type stay struct {
	*Host
	driver rpc.Member[news, request]
	source peer.ID
	task   task
	orders chan parentconn.Order

	process string // its ID as a member, once it is one
	holding int64
	failure error
}

func (s *stay) run() {
	ctx, done := context.WithCancel(s.life)
	wanted, unwanted := context.WithCancel(s.staying)
	var ended atomic.Bool
	order := func(o parentconn.Order) {
		select {
		case s.orders <- o:
		case <-ctx.Done():
		}
	}
	var ordering sync.WaitGroup
	defer ordering.Wait()
	defer s.driver.Close()
	defer done()
	ordering.Go(func() {
		for !ended.Load() {
			req, err := s.driver.Receive()
			if err != nil { // the driver has gone
				req.Order.Kind = parentconn.End
			}
			if req.Order.Kind == parentconn.End {
				ended.Store(true)
				unwanted()
			}
			order(req.Order)
		}
	})
	ordering.Go(func() {
		select {
		case <-s.staying.Done():
			order(parentconn.Order{Kind: parentconn.Leave, Within: s.timeLeft()})
		case <-ctx.Done():
		}
	})

	out, err := s.fetchAndRun(ctx, wanted)
	s.held.Add(-s.holding)
	if ended.Load() {
		s.node.dismiss(s.process)
	}
	switch {
	case s.staying.Err() != nil:
		if out.Left = true; s.process != "" && out.Exit.Code != 0 && !ended.Load() {
			s.noteUnclean(out)
		}
	case errors.Is(err, syscall.ETXTBSY):
		return // a process that was forked while the file was written has it open, for a moment
	case err != nil:
		out.Refusal = err.Error()
	}
	s.driver.Send(news{Outcome: &out})
}

func (s *stay) fetchAndRun(ctx, wanted context.Context) (out outcome, err error) {
	path, release, err := s.node.Spreader.Fetch(wanted, s.task.Binary, s.source)
	if err != nil {
		return out, fmt.Errorf("it cannot fetch the program: %w", err)
	}
	defer release()
	// A driver that reads slowly must not keep a killed child's output waiting.
	defer context.AfterFunc(ctx, func() { s.driver.Close() })()
	out.Exit, err = command{
		parent: s.node.Control, path: path, args: s.task.Args, orders: s.orders, hear: s.hear,
		setup:  parentconn.Setup{Job: s.task.Job, First: s.task.First, Options: s.task.Options, Node: s.node.child()},
		stdout: child.WriterFunc(func(b []byte) error { s.driver.Send(news{Stdout: b}); return nil }),
		stderr: child.WriterFunc(func(b []byte) error { s.driver.Send(news{Stderr: b}); return nil }),
	}.run(ctx)
	return out, err
}

func (s *stay) hear(r parentconn.Report) {
	switch r.Kind {
	case parentconn.Holding:
		s.held.Add(r.Bytes - s.holding)
		s.holding = r.Bytes
		return
	case parentconn.Joined:
		s.process = r.Member
	case parentconn.Returned:
		s.failure = r.Failure.Err()
	}
	s.driver.Send(news{Report: &r})
}

func (h *Host) timeLeft() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Until(h.deadline)
}

func (s *stay) noteUnclean(out outcome) {
	why := s.failure
	if why == nil {
		why = errors.New(out.Exit.String())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unclean = append(s.unclean, fmt.Errorf("the process of job %s did not hand its work over: %w", s.task.Job, why))
}

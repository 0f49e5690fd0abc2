package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/routing/rpc"
)

// Server runs the processes that drivers ask a member for. It is a service of its node.
type Server struct {
	*host.Supervisor // its work is named by the jobs' IDs
	node             Node
	held             atomic.Int64

	mu       sync.Mutex
	deadline time.Time // of the processes' leave
	unclean  []error   // their leaves that did not finish
}

// Serve offers the node's machine to programs. With noExec, it refuses them.
func Serve(node Node, noExec bool) *Server {
	s := &Server{Supervisor: host.NewSupervisor(noExec), node: node}
	service.Handle(node.Net().RPC(), s.serve)
	return s
}

// Held returns the bytes that the processes would have to hand over in a leave.
func (s *Server) Held() int64 { return s.held.Load() }

// Leave has the processes leave, and waits for them: they may need this node as their relay.
func (s *Server) Leave(ctx context.Context) error {
	s.mu.Lock()
	s.deadline = time.Now().Add(s.node.Config().LeaveTimeout)
	if deadline, ok := ctx.Deadline(); ok {
		// A process that runs out of time needs a moment to say what held it up.
		s.deadline = deadline.Add(-min(time.Until(deadline)/10, time.Second))
	}
	s.mu.Unlock()
	s.BeginLeave()
	if err := s.Wait(ctx); err != nil {
		return fmt.Errorf("it was waiting for a program to hand its work over: %w", err)
	}
	return errors.Join(s.unclean...) // nothing adds to it any more
}

// Waiting says what a leave would wait for.
func (s *Server) Waiting() (phrases []string) {
	for _, job := range s.Running() {
		phrases = append(phrases, "the process of job "+job+" to hand its work over")
	}
	return phrases
}

func (s *Server) serve(_ context.Context, spec processSpec, driver rpc.Member[event, parentconn.Order]) {
	switch done, err := s.Admit(spec.Job); {
	case errors.Is(err, host.ErrNoExec):
		driver.Send(event{Outcome: &outcome{Refusal: "it was started with --no-exec"}})
	case err != nil:
		driver.Send(event{Outcome: &outcome{Left: true}})
	default:
		defer done()
		(&hosted{server: s, driver: driver, spec: spec}).run()
	}
}

// hosted is a process that a member runs for a driver.
type hosted struct {
	server *Server
	driver rpc.Member[event, parentconn.Order]
	spec   processSpec

	// These come from the process's reports.
	member  string // its ID, once it has joined
	held    int64
	failure error
}

func (h *hosted) run() {
	s := h.server
	// A driver that reads slowly must not keep a killed process's output waiting.
	defer context.AfterFunc(s.Life, h.driver.Close)()
	orders := make(chan parentconn.Order, 5) // one of each kind
	defer context.AfterFunc(s.Leaving, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		orders <- parentconn.Order{Leave: new(time.Until(s.deadline))}
	})()
	fetching, stopFetching := context.WithCancel(s.Leaving)
	var jobEnded atomic.Bool
	go func() {
		for last := false; !last; {
			order, err := h.driver.Receive()
			if err != nil { // the driver has gone
				order = parentconn.Order{End: true}
			}
			if last = order.End && !order.Suspend; order.End {
				jobEnded.Store(true)
				stopFetching()
			}
			orders <- order
		}
	}()

	exit, err := h.fetchAndRun(fetching, orders)
	s.held.Add(-h.held)
	if jobEnded.Load() {
		s.node.dismiss(h.member)
	}
	out := outcome{Exit: exit, Left: s.Leaving.Err() != nil}
	switch {
	case out.Left && h.member != "" && exit.Code != 0 && !jobEnded.Load():
		why := cmp.Or(h.failure, errors.New(exit.String()))
		s.mu.Lock()
		s.unclean = append(s.unclean, fmt.Errorf("the process of job %s did not hand its work over: %w", h.spec.Job, why))
		s.mu.Unlock()
	case out.Left:
	case errors.Is(err, syscall.ETXTBSY):
		// A process that was forked while the file was being written has it open for
		// a moment. Without an outcome, the driver asks again.
		return
	case err != nil:
		out.Refusal = err.Error()
	}
	h.driver.Send(event{Outcome: &out})
}

func (h *hosted) fetchAndRun(fetching context.Context, orders <-chan parentconn.Order) (child.Exit, error) {
	node := h.server.node
	path, release, err := node.Files.Fetch(fetching, h.spec.Binary, h.driver.Conn.Peer())
	if err != nil {
		return child.Exit{}, fmt.Errorf("it cannot fetch the program: %w", err)
	}
	defer release()
	setup := node.setup(h.spec, node.Config().Workers)
	setup.SharesHost = true
	return command{
		parent: node.Node, path: path, args: h.spec.Args, setup: setup, orders: orders, onReport: h.onReport,
		stdout: child.WriterFunc(func(b []byte) error { h.driver.Send(event{Stdout: b}); return nil }),
		stderr: child.WriterFunc(func(b []byte) error { h.driver.Send(event{Stderr: b}); return nil }),
	}.run(h.server.Life)
}

func (h *hosted) onReport(r parentconn.Report) {
	switch {
	case r.Held != nil:
		h.server.held.Add(*r.Held - h.held)
		h.held = *r.Held
		return
	case r.Joined != "":
		h.member = r.Joined
	case r.Returned:
		h.failure = r.Failure.Err()
	}
	h.driver.Send(event{Report: &r})
}

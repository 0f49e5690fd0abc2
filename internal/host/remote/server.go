package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// nodeEnv tells a command the name of the member that it runs on.
	nodeEnv = "PHX_NODE"
	// maxCommands bounds those that a member runs at once.
	maxCommands = 256
	// termGrace is the time between the SIGTERM and the SIGKILL of a member that
	// leaves, and again that for the caller to take the last output.
	termGrace = 2 * time.Second
)

// Parts are the parts of its node that a Server needs.
type Parts struct {
	Net     *routing.Overlay
	Members *discovery.Membership
	Control *control.Server
	Logger  *slog.Logger
}

// Server runs commands for other members. It is a service of its node.
type Server struct {
	parts  Parts
	refuse bool

	// ending ends when the commands are to, and life when they must have.
	ending, life context.Context
	end, kill    context.CancelFunc
	running      sync.WaitGroup

	mu    sync.Mutex
	count int
}

// Serve offers to run commands. With refuse, it only tells callers that it will not.
func Serve(p Parts, refuse bool) *Server {
	s := &Server{parts: p, refuse: refuse}
	s.life, s.kill = context.WithCancel(context.Background())
	s.ending, s.end = context.WithCancel(s.life)
	service.Handle(p.Net.RPC(), s.serve)
	return s
}

// Leave ends the commands, and waits until their callers have been told.
func (s *Server) Leave(ctx context.Context) error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	patience := 2 * termGrace
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	defer time.AfterFunc(patience, s.kill).Stop()
	s.running.Wait()
	return nil
}

// Close kills the commands.
func (s *Server) Close() {
	s.mu.Lock()
	s.kill()
	s.mu.Unlock()
	s.running.Wait()
}

func (s *Server) admit() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.refuse:
		return ErrNoExec
	case s.ending.Err() != nil:
		return ErrLeaving
	case s.count >= maxCommands:
		return fmt.Errorf("refused: the member is running %d commands already", maxCommands)
	}
	s.count++
	s.running.Add(1)
	return nil
}

func (s *Server) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count--
	s.running.Done()
}

func (s *Server) serve(ctx context.Context, ch rpc.Member[event, order]) {
	first, err := ch.Receive()
	if err != nil || len(first.Args) == 0 {
		return
	}
	if err := s.admit(); err != nil {
		conclude(ch, nil, err)
		return
	}
	defer s.release()
	defer context.AfterFunc(s.life, ch.Close)()
	p, err := s.start(ch, first.Args)
	if err != nil {
		conclude(ch, nil, err)
		return
	}
	var obeying sync.WaitGroup
	defer obeying.Wait()
	obeying.Go(func() { obey(ch, p) })
	err = s.supervise(ctx, p)
	conclude(ch, new(p.Wait()), err)
}

func conclude(ch rpc.Member[event, order], exit *child.Exit, err error) {
	last := event{Exit: exit}
	if err != nil {
		last.Error = err.Error()
	}
	ch.Send(last)
	ch.Close()
}

func (s *Server) start(ch rpc.Member[event, order], args []string) (*child.Process, error) {
	cmd := exec.Command(args[0], args[1:]...)
	// The caller has the token already, but the log of a `phx exec -- env` must not.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, token.Env+"=") })
	cmd.Env = append(cmd.Env, nodeEnv+"="+s.parts.Members.Self().Name)
	cmd.Stdout = child.WriterFunc(func(p []byte) error { ch.Send(event{Stdout: p}); return nil })
	cmd.Stderr = child.WriterFunc(func(p []byte) error { ch.Send(event{Stderr: p}); return nil })
	s.parts.Logger.Info("running a command for a member", "command", args[0])
	p, err := child.Start(cmd)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("there is no command %q in the member's PATH", args[0])
	} else if cause, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fmt.Errorf("cannot run %s: %w", args[0], cause.Err)
	}
	return p, err
}

// obey passes the caller's signals on, until the channel ends.
func obey(ch rpc.Member[event, order], p *child.Process) {
	for o, err := ch.Receive(); err == nil; o, err = ch.Receive() {
		p.Signal(o.Signal)
	}
}

// supervise waits for p to end, or else ends it. ctx is that of its stream.
func (s *Server) supervise(ctx context.Context, p *child.Process) (why error) {
	defer p.Kill()
	select {
	case <-p.Done():
		return nil
	case <-ctx.Done():
		return rpc.ErrGone
	case <-s.ending.Done():
		why = errors.New("the member is leaving")
	case <-s.parts.Control.Stopping():
		why = errors.New("`phx stop` has ended the cluster")
	}
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.Done():
	case <-ctx.Done():
	case <-time.After(termGrace):
	}
	return why
}

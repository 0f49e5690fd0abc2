package remote

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// nodeEnv tells a command the name of the member that it runs on.
	nodeEnv = "PHX_NODE"
	// maxCommands bounds those that a member runs at once.
	maxCommands = 256
	// termGrace is the time between the SIGTERM and the SIGKILL of a member that leaves.
	// The caller then has as long again to take the last output.
	termGrace = 2 * time.Second
)

// Server runs commands for other members. It is a service of its node.
type Server struct {
	*host.Supervisor
	node     *node.Node
	commands *semaphore.Weighted
}

// Serve offers to run commands. With noExec, it only tells callers that it will not.
func Serve(n *node.Node, noExec bool) *Server {
	s := &Server{host.NewSupervisor(noExec), n, semaphore.NewWeighted(maxCommands)}
	service.Handle(n.Net().RPC(), s.serve)
	return s
}

// Leave ends the commands, and waits until their callers have been told.
func (s *Server) Leave(ctx context.Context) error {
	s.BeginLeave()
	defer s.KillHalfway(ctx)()
	defer time.AfterFunc(2*termGrace, s.Kill).Stop()
	return s.Wait(context.Background())
}

func (s *Server) serve(ctx context.Context, req request, caller rpc.Member[event, order]) {
	if len(req.Args) == 0 {
		return
	}
	var last event
	done, err := s.Admit(req.Args[0])
	if err == nil {
		defer done()
		defer context.AfterFunc(s.Life, caller.Close)()
		last.Exit, err = s.run(ctx, caller, req)
	}
	if err != nil {
		last.Error = err.Error()
	}
	caller.Send(last)
}

// run returns what [Command.Wait] does. ctx is that of the caller's stream.
func (s *Server) run(ctx context.Context, caller rpc.Member[event, order], req request) (*child.Exit, error) {
	if !s.commands.TryAcquire(1) {
		return nil, fmt.Errorf("refused: the member is running %d commands already", maxCommands)
	}
	defer s.commands.Release(1)
	cmd := exec.Command(req.Args[0], req.Args[1:]...)
	input := make(chan order, inputWindow)
	var stdin, feed *os.File
	var err error
	if req.HasInput {
		if stdin, feed, err = os.Pipe(); err != nil {
			return nil, err
		}
		defer feed.Close()
		cmd.Stdin = stdin
	}
	p, err := s.start(caller, cmd)
	if req.HasInput {
		stdin.Close() // the command has its own
	}
	if err != nil {
		return nil, err
	}
	go feedInput(feed, input, caller)
	defer context.AfterFunc(ctx, p.Kill)()
	go func() { // it ends with the stream
		defer close(input)
		for o, err := caller.Receive(); err == nil; o, err = caller.Receive() {
			switch {
			case o.Signal != 0:
				p.Signal(o.Signal)
			case len(input) < cap(input):
				input <- o
			default:
				p.Kill() // the caller has overrun its window
			}
		}
	}()
	select {
	case <-p.Done():
		return new(p.Wait()), nil
	case <-s.Leaving.Done():
		err = errors.New("the member is leaving")
	case <-s.node.Control().Stopping():
		err = errors.New("`phx stop` has ended the cluster")
	}
	p.Stop(syscall.SIGTERM, termGrace)
	return new(p.Wait()), err
}

func (s *Server) start(caller rpc.Member[event, order], cmd *exec.Cmd) (*child.Process, error) {
	// The caller has the token already, but the log of a `phx exec -- env` must not.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, token.Env+"=") })
	cmd.Env = append(cmd.Env, nodeEnv+"="+s.node.Name())
	cmd.Stdout = child.WriterFunc(func(p []byte) error { caller.Send(event{Stdout: p}); return nil })
	cmd.Stderr = child.WriterFunc(func(p []byte) error { caller.Send(event{Stderr: p}); return nil })
	s.node.Config().Logger.Info("running a command for a member", "command", cmd.Args[0])
	p, err := child.Start(cmd)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("there is no command %q in the member's PATH", cmd.Args[0])
	} else if cause, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fmt.Errorf("cannot run %s: %w", cmd.Args[0], cause.Err)
	}
	return p, err
}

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

func (s *Server) serve(ctx context.Context, args []string, caller rpc.Member[event, syscall.Signal]) {
	if len(args) == 0 {
		return
	}
	var last event
	done, err := s.Admit(args[0])
	if err == nil {
		defer done()
		defer context.AfterFunc(s.Life, caller.Close)()
		last.Exit, err = s.run(ctx, caller, args)
	}
	if err != nil {
		last.Error = err.Error()
	}
	caller.Send(last)
}

// run returns what [Command.Wait] does. ctx is that of the caller's stream.
func (s *Server) run(ctx context.Context, caller rpc.Member[event, syscall.Signal], args []string) (*child.Exit, error) {
	if !s.commands.TryAcquire(1) {
		return nil, fmt.Errorf("refused: the member is running %d commands already", maxCommands)
	}
	defer s.commands.Release(1)
	p, err := s.start(caller, args)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, p.Kill)()
	go func() { // it ends with the stream
		for sig, err := caller.Receive(); err == nil; sig, err = caller.Receive() {
			p.Signal(sig)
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

func (s *Server) start(caller rpc.Member[event, syscall.Signal], args []string) (*child.Process, error) {
	cmd := exec.Command(args[0], args[1:]...)
	// The caller has the token already, but the log of a `phx exec -- env` must not.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, token.Env+"=") })
	cmd.Env = append(cmd.Env, nodeEnv+"="+s.node.Name())
	cmd.Stdout = child.WriterFunc(func(p []byte) error { caller.Send(event{Stdout: p}); return nil })
	cmd.Stderr = child.WriterFunc(func(p []byte) error { caller.Send(event{Stderr: p}); return nil })
	s.node.Config().Logger.Info("running a command for a member", "command", args[0])
	p, err := child.Start(cmd)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("there is no command %q in the member's PATH", args[0])
	} else if cause, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fmt.Errorf("cannot run %s: %w", args[0], cause.Err)
	}
	return p, err
}

// Package remote runs commands on other members.
//
// Each command has a stream of its own, and lives no longer than that. So it ends
// with its caller, and a caller that reads slowly holds up nothing but the command.
// command.go is the caller's side, and server.go the member's. input.go has both sides of
// standard input.
package remote

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"syscall"

	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

var service = rpc.Service[request, order, event]{Name: "exec"}

type request struct {
	Args     []string
	HasInput bool
}

// order comes from the caller. It is a signal, or else a piece of input.
type order struct {
	Signal     syscall.Signal // one whose number is the same on all systems
	Input      []byte
	EndOfInput bool
}

// event comes from the member. The last one has an Exit, an Error, or both.
type event struct {
	Stdout, Stderr []byte
	InputTaken     bool // the command has been given one more piece
	Exit           *child.Exit
	Error          string
}

// Command is one that a member has been asked to run.
type Command struct {
	member   rpc.Member[order, event]
	underWay chan struct{} // an element for each piece of input
	inputErr atomic.Pointer[error]
}

// Start has a member run args[0] with the rest as its arguments. ctx bounds only the start.
//
// stdin may be nil. It is read while [Command.Wait] runs, and a last Read may outlast that.
func Start(ctx context.Context, endpoint *rpc.Endpoint, to peer.ID, args []string, stdin io.Reader) (*Command, error) {
	member, err := service.Open(ctx, endpoint, to, request{args, stdin != nil})
	if err != nil {
		return nil, err
	}
	c := &Command{member: member, underWay: make(chan struct{}, inputWindow)}
	if stdin != nil {
		go c.sendInput(stdin)
	}
	return c, nil
}

// Interrupt is Ctrl-C for the command and its descendants.
func (c *Command) Interrupt() { c.member.Send(order{Signal: syscall.SIGINT}) }

// Kill kills them.
func (c *Command) Kill() { c.member.Send(order{Signal: syscall.SIGKILL}) }

// Abandon is Kill without the wait for the member's answer.
func (c *Command) Abandon() { c.member.Close() }

// Wait passes the command's output on until it has ended. The exit is nil if the
// command never ran, or its end is not known. It comes with an error if the
// member has ended the command for a reason of its own.
func (c *Command) Wait(stdout, stderr io.Writer) (*child.Exit, error) {
	defer c.member.Close()
	for {
		e, err := c.member.Receive()
		switch {
		case err != nil:
		case e.Error != "":
			return e.Exit, errors.New(e.Error)
		case e.Exit != nil:
			if err := c.inputErr.Load(); err != nil {
				return e.Exit, *err
			}
			return e.Exit, nil
		case e.InputTaken:
			select {
			case <-c.underWay:
			default:
				err = errors.New("the member has acknowledged input that was not sent")
			}
		case len(e.Stdout) > 0:
			_, err = stdout.Write(e.Stdout)
		default:
			_, err = stderr.Write(e.Stderr)
		}
		if err != nil {
			return nil, err
		}
	}
}

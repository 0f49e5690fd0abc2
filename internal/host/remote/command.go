// Package remote runs commands on other members.
//
// Each command has a stream of its own, and lives no longer than that. So it ends
// with its caller, and a caller that reads slowly holds up nothing but the command.
// command.go is the caller's side, and server.go the member's.
package remote

import (
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// service is opened with a command's arguments. The caller then sends signals whose
// numbers are the same on all systems.
var service = rpc.Service[[]string, syscall.Signal, event]{Name: "exec"}

// event comes from the member. The last one has an Exit, an Error, or both.
type event struct {
	Stdout, Stderr []byte
	Exit           *child.Exit
	Error          string
}

// Command is one that a member has been asked to run.
type Command struct {
	member rpc.Member[syscall.Signal, event]
}

// Start has a member run args[0] with the rest as its arguments. ctx bounds only the start.
func Start(ctx context.Context, endpoint *rpc.Endpoint, to peer.ID, args []string) (*Command, error) {
	member, err := service.Open(ctx, endpoint, to, args)
	if err != nil {
		return nil, err
	}
	return &Command{member}, nil
}

// Interrupt is Ctrl-C for the command and its descendants.
func (c *Command) Interrupt() { c.member.Send(syscall.SIGINT) }

// Kill kills them.
func (c *Command) Kill() { c.member.Send(syscall.SIGKILL) }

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
			return e.Exit, nil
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

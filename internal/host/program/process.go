package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/routing/rpc"
)

// endGrace is how long a process has to exit once its job is over.
const endGrace = 6 * time.Second

// command is one run of a program on this machine.
type command struct {
	parent *control.Server
	path   string
	args   []string // with its name
	setup  parentconn.Setup

	stdin          io.Reader
	stdout, stderr io.Writer

	orders <-chan parentconn.Order
	hear   func(parentconn.Report)
}

// run returns when the process has exited, and kills it when ctx ends. An error
// means that this machine cannot run the program.
func (c command) run(ctx context.Context) (child.Exit, error) {
	listener, err := parentconn.Listen()
	if err != nil {
		return child.Exit{}, err
	}
	defer listener.Close()
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	cmd := exec.Command(c.path)
	cmd.Args, cmd.Env = c.args, append(os.Environ(), listener.Env())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.stdin, c.stdout, c.stderr
	process, err := child.Start(cmd)
	if err != nil {
		return child.Exit{}, fmt.Errorf("it cannot be started: %w", err)
	}
	context.AfterFunc(ctx, process.Kill)

	var talking sync.WaitGroup
	connected := make(chan *rpc.Stream[parentconn.Order, parentconn.Report], 1)
	talking.Go(func() { c.pass(ctx, connected, kill) })
	talking.Go(func() {
		if err = c.listen(listener, connected); err != nil {
			kill()
		}
	})
	exit := process.Wait()
	listener.Close()
	kill()
	talking.Wait()
	return exit, err
}

// listen hears the process's reports until it exits.
func (c command) listen(listener *parentconn.Listener, connected chan<- *rpc.Stream[parentconn.Order, parentconn.Report]) error {
	conn, err := listener.Accept(c.setup)
	if errors.Is(err, net.ErrClosed) {
		return nil
	} else if err != nil {
		return err
	}
	defer conn.Close()
	connected <- conn
	for {
		report, err := conn.Receive()
		if err != nil {
			return nil
		}
		if report.Kind == parentconn.Joined {
			defer c.parent.Adopt(report.Member)()
		}
		c.hear(report)
	}
}

// pass hands the orders on.
func (c command) pass(ctx context.Context, connected <-chan *rpc.Stream[parentconn.Order, parentconn.Report], kill func()) {
	var conn *rpc.Stream[parentconn.Order, parentconn.Report]
	var overdue <-chan time.Time
	for {
		select {
		case order := <-c.orders:
			if conn == nil && len(connected) == 0 {
				kill() // it has not reached Main, so it has nothing to hand over
				return
			}
			if conn == nil {
				conn = <-connected
			}
			if conn.Send(order); order.Kind == parentconn.End && overdue == nil {
				overdue = time.After(endGrace)
			}
		case <-overdue:
			kill()
		case <-ctx.Done():
			return
		}
	}
}

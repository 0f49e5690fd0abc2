package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing/rpc"
)

// endGrace is how long a process has to exit once its job is over.
const endGrace = 6 * time.Second

// command is one run of a program on this machine.
type command struct {
	parent *node.Node
	path   string
	args   []string // with its name
	setup  parentconn.Setup

	stdin          io.Reader
	stdout, stderr io.Writer

	orders   <-chan parentconn.Order
	onReport func(parentconn.Report)
}

// run returns when the process has exited, and kills it when ctx ends. An error
// means that this machine cannot run the program.
func (c command) run(ctx context.Context) (child.Exit, error) {
	listener, err := parentconn.Listen()
	if err != nil {
		return child.Exit{}, err
	}
	defer listener.Close()
	cmd := exec.Command(c.path)
	cmd.Args, cmd.Env = c.args, append(os.Environ(), listener.Env())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.stdin, c.stdout, c.stderr
	process, err := child.Start(cmd)
	if err != nil {
		return child.Exit{}, fmt.Errorf("it cannot be started: %w", err)
	}
	defer context.AfterFunc(ctx, process.Kill)()

	var connected atomic.Pointer[rpc.Stream[parentconn.Order, parentconn.Report]]
	var returnedNil bool
	accepted := make(chan error, 1) // gets its value after the last report
	go func() {
		conn, err := listener.Accept(c.setup)
		switch {
		case err == nil:
			connected.Store(conn)
			returnedNil = c.readReports(conn)
		case errors.Is(err, net.ErrClosed):
			err = nil // the process has exited without connecting
		default:
			process.Kill()
		}
		accepted <- err
	}()
	for {
		select {
		case order := <-c.orders:
			if conn := connected.Load(); conn == nil {
				process.Kill() // it has not reached Main, so it has nothing to hand over
			} else if conn.Send(order); order.Suspend {
				time.AfterFunc(node.SuspendTime(c.setup.Node.LeaveTimeout)+endGrace, process.Kill)
			} else if order.End {
				time.AfterFunc(endGrace, process.Kill)
			}
		case <-process.Done():
			listener.Close()
			exit, err := process.Wait(), <-accepted
			if returnedNil || connected.Load() != nil && exit.Code == 0 {
				c.removeFinished()
			}
			return exit, err
		}
	}
}

// removeFinished follows the success of a process. If that is the first, nothing is left to resume.
func (c command) removeFinished() {
	if dir := c.setup.Options.CheckpointDir; dir != "" {
		if err := parentconn.RemoveFinished(dir); err != nil { // which does not change the job's outcome
			fmt.Fprintf(c.stderr, "phx: the records of the program's finished jobs stay in %s: %v\n", dir, err)
		}
	}
}

// readReports passes the process's reports on, and lends it the host's cores and memory, until it
// exits. It reports whether its work has succeeded.
func (c command) readReports(conn *rpc.Stream[parentconn.Order, parentconn.Report]) (returnedNil bool) {
	var share engine.ArbiterConn
	defer c.parent.Engine().Lend(&share)()
	defer cond.Go(context.Background(), func(ctx context.Context) {
		share.Grants.Drain(ctx, func(grants []arbiter.Grant) { conn.Send(parentconn.Order{Grants: grants}) })
	})()
	defer conn.Close()
	for report, err := conn.Receive(); err == nil; report, err = conn.Receive() {
		if report.Requests != nil {
			share.Requests.Put(report.Requests...)
			continue
		}
		if report.Joined != "" {
			defer c.parent.Control().Adopt(report.Joined)()
		}
		returnedNil = returnedNil || report.Returned && report.Failure == nil
		c.onReport(report)
	}
	return returnedNil
}

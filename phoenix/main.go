package phoenix

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/vnode/cell"
)

// returnGrace is how long a program's function has to return once its context has ended.
const returnGrace = 3 * time.Second

var errInterrupted = errors.New("interrupted")

// Program is what the processes of a job do. Each is a node, and has the same
// [os.Args]. Its members, spaces and jobs are those of this job alone. [Main]
// closes the node, so the functions should not.
type Program struct {
	// Apps are all the apps that the program gives to [Node.Run].
	Apps []cell.App
	// First runs in exactly one process, and the job ends when it returns. That
	// process has the user's folder and standard streams. The context ends if
	// the job is interrupted or fails.
	First func(ctx context.Context, node *Node) error
	// Others, which is optional, runs in each other process as soon as that has
	// joined, which may be before First begins or long after. The context ends with
	// the job, or once the node has left. After nil, the process goes on working on
	// cells. An error counts as a crash.
	Others func(ctx context.Context, node *Node) error
}

// Main runs a program, and exits. Call it from main, after parsing any flags.
//
// Started by itself, the program is a cluster of one, which calls First. Under
// `phx run`, each member of the cluster fetches the binary and runs a process of it.
func Main(p Program) {
	conn, setup, err := parentconn.Dial()
	switch {
	case err != nil:
		err = fmt.Errorf("reach the phx that started this process: %w", err)
	case conn == nil:
		err = p.runAlone()
	default:
		os.Exit(p.runChild(conn, setup))
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (p Program) runAlone() error {
	ctx, end := context.WithCancelCause(context.Background())
	var started atomic.Pointer[Node]
	onSignal(func() {
		signal.Reset(stopSignals...) // the next one kills
		suspend(ctx, started.Load())
		end(errInterrupted)
	})
	n, err := p.start(ctx, node.Config{Listen: "127.0.0.1:0", Token: token.New(), Workers: machine.CPUs()})
	if err != nil {
		return err
	}
	started.Store(n)
	return call(ctx, func() error { return p.First(ctx, n) })
}

// suspend lets a node's jobs write a last checkpoint. The node is nil if it has yet to start.
func suspend(ctx context.Context, n *Node) {
	if n != nil {
		n.inner().Suspend(ctx)
	}
}

func (p Program) start(ctx context.Context, cfg node.Config) (*Node, error) {
	if p.First == nil {
		return nil, errors.New("the phoenix.Program has no First")
	}
	machine.SpareThread(cfg.Workers)
	cfg.Apps = p.Apps
	wrap := cfg.WrapRun
	cfg.WrapRun = func(ctx context.Context, spec cell.Spec, run node.RunFunc) (cell.Report, error) {
		// A node can work on its own job without this, so the program would fail only on a cluster.
		if !slices.ContainsFunc(p.Apps, func(app cell.App) bool { return app.Name == spec.App.Name }) {
			return cell.Report{}, fmt.Errorf("the app %q is not among the Apps of the phoenix.Program", spec.App.Name)
		}
		if wrap != nil {
			return wrap(ctx, spec, run)
		}
		return run(ctx, spec, engine.RunOptions{})
	}
	n, err := node.Start(ctx, cfg)
	if err == nil {
		go machine.RaiseHeapFloor(n.Done())
		go machine.HoldHeap(n.Done(), n.Engine().Memory())
	}
	return (*Node)(n), err
}

// call returns f's result, or the reason why ctx has ended. It gives up on an f
// that ignores that.
func call(ctx context.Context, f func() error) error {
	returned := make(chan error, 1)
	go func() { returned <- f() }()
	select {
	case err := <-returned:
		if ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
		select {
		case <-returned:
		case <-time.After(returnGrace):
		}
	}
	return context.Cause(ctx)
}

var stopSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// onSignal calls f at the first request to stop.
func onSignal(f func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, stopSignals...)
	go func() {
		<-signals
		f()
	}()
}

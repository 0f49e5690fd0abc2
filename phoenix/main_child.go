package phoenix

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// membersTimeout bounds the first process's wait to hear of the others. One may have gone again.
	membersTimeout = 2 * time.Second
	// exitTimeout bounds the leave from a job that is over, which only spares the
	// cluster the wait for a node that does not answer.
	exitTimeout = 2 * time.Second
	reportEvery = time.Second
)

var (
	errJobOver   = errors.New("the job is over")
	errSuspended = errors.New("the job's driver has been told to stop")
	errLeft      = errors.New("the process's node has left the cluster")
	errClosed    = errors.New("the program has closed its node: leave that to phoenix.Main")
)

// child is a process that phx has started. Its goroutines end with the process.
type child struct {
	phx *rpc.Stream[parentconn.Report, parentconn.Order]
	// defaults are for the jobs on cells that the process drives, and jobs counts those.
	defaults cell.Options
	jobs     atomic.Int64
	node     atomic.Pointer[Node] // nil until it has started
	// host leads to the parent's arbiter.
	host engine.ArbiterConn
	// ctx is that of the program's function.
	ctx context.Context
	end context.CancelCauseFunc

	saving  sync.Mutex
	savedIn string // the folder of its parked jobs, once they are saved

	begin chan []string
	leave chan time.Duration
	over  chan struct{}
}

// runChild returns the exit code. Errors go to phx, which knows whether they
// are the cause of the job's end or only its result.
func (p Program) runChild(phx *rpc.Stream[parentconn.Report, parentconn.Order], setup parentconn.Setup) int {
	c := &child{phx: phx, defaults: setup.Options, begin: make(chan []string, 1), leave: make(chan time.Duration, 1), over: make(chan struct{}, 1)}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	go c.readOrders()
	work := c.other
	if setup.First {
		work = c.first
		onSignal(c.interrupted)
	} else {
		// A batch system signals every process, and not only phx.
		onSignal(func() { cond.Offer(c.leave, setup.Node.LeaveTimeout) })
	}

	cfg := setup.Node
	cfg.Role, cfg.WrapRun = discovery.Child, c.runJob
	cfg.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: setup.LogLevel}))
	if setup.First {
		cfg.JobID = setup.Job
	}
	if setup.SharesHost {
		cfg.Parent = &c.host
		go c.host.Requests.Drain(context.Background(), func(r []arbiter.Request) { phx.Send(parentconn.Report{Requests: r}) })
	}
	var node *Node
	err := p.checkFolders(setup, cfg.Logger)
	if err == nil {
		node, err = p.start(c.ctx, cfg)
	}
	if err != nil {
		c.returned(err)
		return 1
	}
	c.node.Store(node)
	phx.Send(parentconn.Report{Joined: node.inner().Net().ID().String()})
	go c.reportUntilLeave(node)
	if work(p, node) != nil {
		return 1
	}
	return 0
}

// checkFolders finds now what the first job on cells would refuse, perhaps hours later.
func (p Program) checkFolders(setup parentconn.Setup, log *slog.Logger) error {
	switch o := setup.Options; {
	case o.CheckpointDir != "":
		return checkpoint.CheckDir(o.CheckpointDir, o.Resume)
	case setup.First && len(p.Apps) > 0:
		return checkpoint.CheckScratch(log)
	}
	return nil
}

func (c *child) first(p Program, node *Node) error {
	err := call(c.ctx, func() error {
		select {
		case members := <-c.begin:
			node.inner().Membership().Await(c.ctx, membersTimeout, func(present []discovery.Member) bool {
				for _, m := range present {
					members = slices.DeleteFunc(members, func(id string) bool { return id == m.ID.String() })
				}
				return len(members) == 0
			})
			return p.First(c.ctx, node)
		case <-c.ctx.Done():
			return nil
		}
	})
	c.returned(err)
	<-c.over // the others end first, so that none of them sees this one go
	node.inner().LeaveWithin(exitTimeout)
	return err
}

func (c *child) other(p Program, node *Node) error {
	go func() { // without its node, the process is of no use to the job
		<-node.inner().Done()
		select {
		case <-node.Leaving():
			c.end(errLeft)
		default:
			c.end(errClosed)
		}
	}()
	err := call(c.ctx, func() error {
		if p.Others != nil {
			if err := p.Others(c.ctx, node); err != nil {
				return err
			}
		}
		<-c.ctx.Done()
		return nil
	})
	select {
	case <-node.Leaving():
		// The function's calls fail once the node has gone, which is no fault.
		err = node.Leave(context.Background())
		c.returned(err)
	default:
		c.returned(err)
		node.inner().LeaveWithin(exitTimeout)
	}
	return err
}

// interrupted follows the first signal to the first process.
func (c *child) interrupted() {
	if c.saveParked() == nil {
		c.suspendAndEnd(errInterrupted)
	} else {
		signal.Reset(stopSignals...) // the next one kills
	}
}

// saveParked is [parentconn.Order.SaveParked]. A batch system signals both phx and this
// process, and the jobs are to be saved only once.
func (c *child) saveParked() (err error) {
	c.saving.Lock()
	defer c.saving.Unlock()
	if n := c.node.Load(); n != nil && c.savedIn == "" {
		c.savedIn, err = n.inner().Engine().SaveParked(c.ctx)
	}
	c.phx.Send(parentconn.Report{Saved: &parentconn.Saved{Dir: c.savedIn, Failure: parentconn.FailureOf(err)}})
	return err
}

func (c *child) suspendAndEnd(cause error) {
	suspend(c.ctx, c.node.Load())
	c.end(cause)
}

func (c *child) returned(err error) {
	c.phx.Send(parentconn.Report{Returned: true, Failure: parentconn.FailureOf(err)})
}

// readOrders takes phx's orders, and ends the process when phx has died.
func (c *child) readOrders() {
	for {
		order, err := c.phx.Receive()
		if err != nil {
			os.Exit(1)
		}
		switch {
		case order.Grants != nil:
			c.host.Grants.Put(order.Grants...)
		case order.Begin != nil:
			cond.Offer(c.begin, order.Begin)
		case order.Leave != nil:
			cond.Offer(c.leave, *order.Leave)
		case order.SaveParked:
			go c.saveParked() //nolint:errcheck // it has told phx
		case order.Suspend:
			go c.suspendAndEnd(errSuspended)
		case order.End:
			c.end(errJobOver)
			cond.Offer(c.over, struct{}{})
		}
	}
}

// reportUntilLeave tells phx how much the node holds, until it is to leave. The program's
// function runs on during the leave, since it may have IDs to hand over.
func (c *child) reportUntilLeave(node *Node) {
	var reported int64
	for tick := time.Tick(reportEvery); ; {
		select {
		case <-tick:
			if held := node.inner().Held(); held != reported {
				reported = held
				c.phx.Send(parentconn.Report{Held: &held})
			}
		case within := <-c.leave:
			node.inner().LeaveWithin(within)
			c.end(errLeft)
			return
		}
	}
}

// runJob has the flags of `phx run` apply to a program's job on cells, and lets phx show it.
func (c *child) runJob(ctx context.Context, spec cell.Spec, run node.RunFunc) (cell.Report, error) {
	nth := c.jobs.Add(1)
	var options engine.RunOptions
	if nth == 1 { // a later job must not wait for a node that has left since
		spec.MinNodes = cmp.Or(spec.MinNodes, c.defaults.MinNodes)
	} else {
		options.Subfolder = parentconn.LaterFolder(nth)
	}
	spec.NoBalance = spec.NoBalance || c.defaults.NoBalance
	spec.Priority, spec.NoGang = cmp.Or(spec.Priority, c.defaults.Priority), spec.NoGang || c.defaults.NoGang
	spec.CheckpointEvery = cmp.Or(spec.CheckpointEvery, c.defaults.CheckpointEvery)
	if spec.CheckpointDir == "" && c.defaults.CheckpointDir != "" {
		spec.CheckpointDir, spec.Resume = c.defaults.CheckpointDir, c.defaults.Resume
		options.KeepFinished = true // phx removes the record when the program has succeeded
		if nth > 1 {
			spec.CheckpointDir = filepath.Join(spec.CheckpointDir, options.Subfolder)
			// Most have nothing to resume, and each would warn of that.
			spec.Resume = spec.Resume && checkpoint.Exists(spec.CheckpointDir)
			if err := os.MkdirAll(spec.CheckpointDir, 0o700); err != nil {
				return cell.Report{}, err
			}
			defer func() { _ = os.Remove(spec.CheckpointDir) }() // fails if files stay
		}
	}
	own := spec.OnProgress
	spec.OnProgress = func(p cell.Progress) {
		c.phx.Send(parentconn.Report{Progress: &p})
		if own != nil {
			own(p)
		}
	}
	report, err := run(ctx, spec, options)
	c.phx.Send(parentconn.Report{Summary: &report})
	return report, err
}

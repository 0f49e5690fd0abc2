package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/ui"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/internal/token"
	"github.com/phx-grid/phx/vnode/cell"
)

var (
	errInterrupted = errors.New("interrupted: the job was ended on every node")
	errNeverBegan  = errors.New("interrupted before the job began")
)

// drive runs an app's job, with the progress display.
func drive[R any](ctx context.Context, c *cli, f *runFlags, job func(context.Context, *node.Node, cell.Options) (R, error)) (r R, err error) {
	err = c.withDriver(ctx, f, func(stop *stopper, n *node.Node, localWorkers int) (err error) {
		view, opts := newProgressView(c.console, f.shownFolder()), f.job
		defer view.close()
		opts.MinNodes, opts.OnProgress = max(opts.MinNodes, localWorkers), c.detached.reporting(view.onProgress)
		ctx, interrupt := context.WithCancelCause(stop.now)
		defer interrupt(nil)
		defer context.AfterFunc(stop.gently, func() { c.stopJob(ctx, n, interrupt) })()
		r, err = job(ctx, n, opts)
		return err
	})
	return r, err
}

// worksHere reports whether there is neither a cluster nor --local to do the work.
func (c *cli) worksHere(f *runFlags) bool { return !c.clusterGiven() && f.local == 0 }

// withDriver runs a job from a node of its own, beside its local workers.
func (c *cli) withDriver(ctx context.Context, f *runFlags, job func(stop *stopper, n *node.Node, localWorkers int) error) (err error) {
	stop, release := stopOnSignals(ctx)
	defer release()
	begun := false
	defer func() {
		if interrupted := stop.gently.Err() != nil; begun {
			err = f.explain(err, interrupted)
		} else if interrupted {
			err = errNeverBegan
		}
	}()
	go machine.TuneHeap(stop.now)
	cluster, err := c.clusterForRun(stop.gently, f.private)
	if err != nil {
		return err
	}
	var page *ui.Listener
	if f.ui != "" { // a port that is taken fails the verb before it has begun anything
		if page, err = c.listenForUI(f.ui); err != nil {
			return err
		}
		defer page.Close()
	}
	own := f.node
	own.JobID = cmp.Or(own.JobID, engine.NewJobID(f.app))
	if cluster.IsNew() {
		own.Listen = cmp.Or(own.Listen, bootstrap.Loopback)
	} else if f.local == 0 && own.Workers > 0 {
		c.console.printf("--workers has no effect: with a seed this process only drives; --local adds workers")
	}
	if f.isProgram || !c.worksHere(f) { // a program works in a process of its own
		own.Workers = node.NoWorkers
	}
	n, err := c.startNode(stop.gently, cluster, own)
	if err != nil {
		return err
	}
	defer func() {
		cluster.Remember(n.Members()) // a long job may have outlived the hosts that it began with
		// The job has its outcome by now, and a poor exit does not change it.
		if leaveErr := leaveCluster(context.Background(), stop, n); leaveErr != nil && err == nil {
			c.console.printf("phx: %v", leaveErr)
		}
	}()
	if c.detached.Job != "" {
		c.detached.onProgress = c.detached.Follow(n)
	}
	if cluster.IsNew() && cluster.Token.Source != "" { // one that is stored nowhere lets nobody in
		c.console.printf("add workers with: %s", membershipOf(n, cluster).Join)
	}
	// The dashboard closes before the workers go, so that they stay in its last picture.
	return c.withLocalWorkers(stop, n, f.node, f.local, func(present int) error {
		if f.shownFolder() != "" && f.job.CheckpointEvery == cell.Never {
			c.console.printf("with --checkpoint-every never, %s gets a checkpoint only if the job parks or is interrupted", f.job.CheckpointDir)
		}
		if begun = true; f.job.CheckpointDir != "" {
			defer context.AfterFunc(stop.gently, func() {
				if c.detached.Job == "" {
					c.console.printf("taking a last checkpoint; signal again to stop at once")
				}
			})()
		}
		return c.withDashboard(page, n, func() error {
			record := history.Job{ID: own.JobID, App: f.app, Priority: f.job.Priority}
			return c.recorded(stop.gently, n, record, func() error { return job(stop, n, present) })
		})
	})
}

func (c *cli) clusterForRun(ctx context.Context, private bool) (bootstrap.Cluster, error) {
	if c.clusterGiven() {
		return c.clusterToUse(ctx)
	} else if private {
		return bootstrap.Private(), nil
	}
	t, err := token.FindOrCreate(c.tokenFile)
	if errors.Is(err, token.ErrNotStored) {
		// A read-only home is no reason to refuse a job that needs nobody else.
		c.console.printf("nobody else can join this job: %v", err)
		return bootstrap.Private(), nil
	}
	return bootstrap.Cluster{Token: t}, err
}

// explain gives the outcome of a job that was cut short, and the way to go on.
func (f *runFlags) explain(err error, interrupted bool) error {
	switch {
	case err == nil:
		return nil
	case errors.As(err, new(engine.SavedError)):
		return err
	case interrupted && (f.job.CheckpointDir != "" || errors.Is(err, context.Canceled)): // a parked job may outlast the signal
		err = errInterrupted
	case !errors.Is(err, cell.ErrCanceled) && !errors.Is(err, cell.ErrNodeLost) && !errors.Is(err, cell.ErrMemory):
		return err // it would only fail again
	}
	switch dir := f.job.CheckpointDir; {
	case dir == "" || f.noUsersFolder:
		return err
	case parentconn.Unfinished(dir):
		return fmt.Errorf("%w; its checkpoints stay in %s: run the same command with --resume to go on", err, dir)
	default:
		return fmt.Errorf("%w; no checkpoint has reached %s, so it would start from its beginning", err, dir)
	}
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/phx-grid/phx/internal/ledger"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/signal"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// worker is one node's part in one job. This file has its life; traffic.go has
// the way of a message, and orders.go and reports.go its dealings with the driver.
type worker struct {
	engine     *Engine
	job        string
	layout     *layout
	space      *vnode.Space
	driver     vnode.ID
	driverNode peer.ID
	memory     allowance

	// stop ends the goroutines, which wg counts.
	stop context.CancelCauseFunc
	wg   sync.WaitGroup
	// stopReceiving ends the receiver alone, and waits for it.
	stopReceiving func()

	mu sync.Mutex
	// runnable wakes the runners, and changed those who carry out orders.
	runnable, changed signal.Signal
	scheduler
	toCells, toDriver outbox
	reserved          int64
	reporting
}

// work takes part in a job until it ends. An error means that it never began.
func work(ctx context.Context, e *Engine, driverNode peer.ID, app cell.App, invite notice) error {
	l, err := planJob(app, invite.params)
	if err != nil {
		return err
	}
	if l.Rows != invite.Rows || l.Cols != invite.Cols {
		return fmt.Errorf("it plans %d × %d cells, and the driver %d × %d; run the same version of the app everywhere",
			l.Rows, l.Cols, invite.Rows, invite.Cols)
	}
	sp, err := e.cfg.Spaces.Attach(ctx, ledger.Endpoint{Node: driverNode, Port: invite.Port})
	if err != nil {
		// The job has ended, or this node is leaving: nothing is wrong.
		e.tell(driverNode, notice{Kind: noticeDecline, Job: invite.Job})
		return nil
	}
	defer sp.Discard()
	// A move waits for its verdict whatever its context says, and for ever if the
	// network is gone. Only the end of the space cuts it short.
	defer context.AfterFunc(ctx, sp.Discard)()
	w := &worker{
		engine: e, job: invite.Job, layout: l, space: (*vnode.Space)(sp), driver: invite.Driver, driverNode: driverNode,
		memory:    allowance{of: e.memory},
		scheduler: scheduler{residents: map[vnode.ID]*resident{}},
		reporting: reporting{due: make(chan struct{}, 1), costly: map[*resident]bool{}},
	}
	w.run(ctx)
	return nil
}

func (w *worker) run(job context.Context) {
	ctx, stop := context.WithCancelCause(job)
	w.stop = stop
	err := w.watch(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	// The driver sees for itself when we are out of the space, and knows better
	// than we do whether that fails the job.
	if !errors.Is(err, errJobEnded) && !errors.Is(err, vnode.ErrClosed) && !errors.Is(err, vnode.ErrEvicted) {
		w.engine.log.Warn("job failed", "job", w.job, "error", err)
		w.engine.tell(w.driverNode, notice{
			Kind: noticeFailure, Job: w.job, Error: err.Error(), Memory: errors.Is(err, cell.ErrMemory),
		})
	}
	stop(err)
	w.wg.Wait()
	for _, r := range w.residents {
		if err := r.close(); err != nil {
			w.engine.log.Warn("closing a cell", "job", w.job, "error", err)
		}
	}
	clear(w.residents)
	w.memory.set(0)
	// Stay in the space until the driver has heard: it would take our going
	// for a crash, and blame that. And a leaver is still handing on its messages.
	<-job.Done()
}

// watch starts the worker once it is sure to be told of its node's leave, and
// then holds that leave up until the driver has taken the cells away.
func (w *worker) watch(ctx context.Context) error {
	for event, err := range w.space.Watch(ctx) {
		if err != nil {
			return err
		}
		if event.Kind == vnode.Snapshot {
			w.startAll(ctx)
		}
		for _, p := range event.Processes {
			if p.Self == w.space.Self() && p.Leaving {
				w.mu.Lock()
				err = w.changed.Until(ctx, &w.mu, func() bool { return w.dismissed })
				w.mu.Unlock()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) startAll(ctx context.Context) {
	receiving, stopReceiving := context.WithCancel(ctx)
	received := make(chan struct{})
	w.stopReceiving = func() { stopReceiving(); <-received }
	w.spawn(func() error {
		defer close(received)
		if err := w.receive(receiving); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	})
	for range w.engine.cfg.Workers {
		w.spawn(func() error { return w.runCells(ctx) })
	}
	w.spawn(func() error { return w.send(ctx, &w.toCells, tagData) })
	w.spawn(func() error { return w.send(ctx, &w.toDriver, tagOutput) })
	w.spawn(func() error { return w.obey(ctx) })
	w.spawn(func() error { return w.sendReports(ctx) })
}

// spawn runs f, whose error ends the worker.
func (w *worker) spawn(f func() error) {
	w.wg.Go(func() {
		if err := f(); err != nil {
			w.stop(err)
		}
	})
}

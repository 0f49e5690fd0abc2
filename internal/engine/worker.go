package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/phx-grid/phx/internal/ledger"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/signal"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// highWater is the size of the outboxes above which no new handler starts.
const highWater = 32 << 20

// worker is one node's part in one job. This file has the way of a message:
// receive, run, and send. orders.go has what it does for the driver.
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

// outbox is a queue of envelopes for other nodes, with one goroutine to send them.
type outbox struct {
	queue  []envelope
	bytes  int64 // also of the one being sent
	filled signal.Signal
}

// work takes part in a job until it ends. An error means that it never began.
func work(ctx context.Context, e *Engine, driverNode peer.ID, app cell.App, invite notice) error {
	l, err := planJob(app, invite.params)
	if err != nil {
		return err
	}
	sp, err := e.cfg.Spaces.Attach(ctx, ledger.Endpoint{Node: driverNode, Port: invite.Port})
	if err != nil {
		// The job has ended, or this node is leaving: nothing is wrong.
		e.tell(driverNode, notice{Kind: noticeDecline, Job: invite.Job})
		return nil
	}
	defer sp.Discard()
	w := &worker{
		engine: e, job: invite.Job, layout: l, space: (*vnode.Space)(sp), driverNode: driverNode,
		memory:    allowance{of: e.memory},
		scheduler: scheduler{residents: map[vnode.ID]*resident{}},
		reporting: reporting{due: make(chan struct{}, 1), costly: map[*resident]bool{}},
	}
	w.driver = w.space.Processes()[0].Self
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
	// A leaver's watch ends when its space begins to close, or its node stops.
	// It must not discard the space, whose messages are being handed on.
	if !errors.Is(err, errJobEnded) && !errors.Is(err, vnode.ErrClosed) {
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
	// for a crash, and blame that.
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
		if err := w.receive(receiving); receiving.Err() == nil {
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

// receive moves messages from the space into the mailboxes. It never waits for
// a cell, so that two full nodes cannot wait for each other.
func (w *worker) receive(ctx context.Context) error {
	// The targets of a multicast come one after the other, with the same Data.
	var shared *parcel
	var sharedData *byte
	for {
		msg, ok, err := w.space.TryRecv(cellTraffic)
		if !ok && err == nil {
			shared, sharedData = nil, nil // or they would pin the last message
			msg, err = w.space.RecvMatch(ctx, cellTraffic)
		}
		if err != nil {
			return err
		}
		if msg.Tag == tagState {
			if err := w.settleIn(msg); err != nil {
				return err
			}
			continue
		}
		p, t, err := openEnvelope(msg.Data, msg.To)
		if err != nil {
			return err
		}
		w.mu.Lock()
		if sharedData != &msg.Data[0] {
			shared, sharedData = &p, &msg.Data[0]
			w.BytesIn += int64(len(msg.Data))
		}
		w.route(envelope{shared, []target{t}})
		err = w.check()
		w.mu.Unlock()
		if err != nil {
			return err
		}
	}
}

var cellTraffic = vnode.Match{Tags: []int{tagData, tagState}}

// route posts an envelope to the cells that are here, and queues it for the
// rest. That includes one that was here when the space handed us the message.
func (w *worker) route(e envelope) {
	box := &w.toCells
	away := e.targets[:0]
	for _, t := range e.targets {
		if t.to == cell.Driver {
			box = &w.toDriver
		}
		if !w.post(e.parcel, t) {
			away = append(away, t)
		}
	}
	if len(away) < len(e.targets) {
		w.runnable.Raise()
		w.notePoll()
	}
	if e.targets = away; len(away) > 0 {
		box.queue = append(box.queue, e)
		box.bytes += e.size()
		box.filled.Raise()
	}
}

// check returns why the job cannot go on here, if it cannot.
func (w *worker) check() error {
	if w.scheduler.err != nil {
		return w.scheduler.err
	}
	used := w.cellBytes + w.mailBytes
	if w.memory.set(max(used, w.reserved)) {
		return nil
	}
	return fmt.Errorf("%w: its cells take %s and their unhandled messages %s, and it has %s for the job (see --memory)",
		cell.ErrMemory, size(w.cellBytes), size(w.mailBytes), size(w.memory.capacity()))
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func (w *worker) mayStart() bool {
	return len(w.ready) > 0 && w.toCells.bytes+w.toDriver.bytes < highWater
}

// runCells runs one handler after the other, each on one of the node's cores.
func (w *worker) runCells(ctx context.Context) error {
	for ctx.Err() == nil {
		w.mu.Lock()
		err := w.runnable.Until(ctx, &w.mu, w.mayStart)
		w.mu.Unlock()
		if err != nil {
			return err
		}
		select {
		case w.engine.cores <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		err = w.runOne()
		<-w.engine.cores
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (w *worker) runOne() error {
	w.mu.Lock()
	if !w.mayStart() { // another runner was quicker
		w.mu.Unlock()
		return nil
	}
	r, l := w.start()
	w.mu.Unlock()

	out := outgoing{layout: w.layout, from: r}
	cost, err := r.handle(&out, l)
	if err != nil {
		return err
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.noteTask(r, l, cost)
	for _, e := range out.envelopes {
		if e.targets[0].to != cell.Driver {
			w.Sent += int64(len(e.targets))
		}
		w.route(e)
	}
	w.finish(r, cost)
	w.runnable.Raise()
	w.changed.Raise()
	w.notePoll()
	return w.check()
}

// send empties an outbox into the space.
func (w *worker) send(ctx context.Context, box *outbox, tag int) error {
	var buf []byte
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		if err := box.filled.Until(ctx, &w.mu, func() bool { return len(box.queue) > 0 }); err != nil {
			return err
		}
		e := box.queue[0]
		box.queue[0], box.queue = envelope{}, box.queue[1:]
		w.mu.Unlock()
		buf = e.appendTo(buf[:0])
		err := w.space.Multicast(ctx, e.destinations(), tag, buf)
		if cap(buf) > highWater {
			buf = nil
		}
		w.mu.Lock()
		if err != nil {
			return err
		}
		box.bytes -= e.size()
		if w.changed.Raise(); w.mayStart() {
			w.runnable.Raise()
		}
	}
}

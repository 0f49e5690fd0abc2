package engine

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/internal/signal"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// highWater is the size of the outboxes above which no new handler starts.
const highWater = 32 << 20

// outbox is a queue of envelopes for other nodes, with one goroutine to send them.
type outbox struct {
	queue  []envelope
	bytes  int64 // also of the one being sent
	filled signal.Signal
}

// receive moves messages from the space into the mailboxes. It never waits for
// a cell, so that two full nodes cannot wait for each other.
func (w *worker) receive(ctx context.Context) error {
	// The targets of a multicast come one after the other, with the same Data.
	var shared *parcel
	var sharedData *byte
	for ctx.Err() == nil {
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
	return ctx.Err()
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
	if w.rankErr != nil {
		return w.rankErr
	}
	used := w.cellBytes + w.mailBytes
	if w.memory.set(max(used, w.reserved)) {
		return nil
	}
	return fmt.Errorf("%w: its cells take %s and their unhandled messages %s, and it has %s for the job (see --memory)",
		cell.ErrMemory, size(w.cellBytes), size(w.mailBytes), size(w.memory.capacity()))
}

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

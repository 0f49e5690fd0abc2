package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// reportEvery is how often a worker that has news tells the driver.
const reportEvery = 100 * time.Millisecond

// reporting is what a worker has to tell the driver.
type reporting struct {
	counters
	due       chan struct{} // holds a token when a report should go at once
	done      uint64
	gave      []gift
	costly    map[*resident]bool // whose cost has changed
	inputTold int64
	// poll is the wave that waits for us to be idle, and wave the last answered.
	poll, wave uint64
	dismissed  bool
}

func (r *reporting) reportNow() {
	select {
	case r.due <- struct{}{}:
	default:
	}
}

// obey reads the driver's orders. Those that take time run beside it.
func (w *worker) obey(ctx context.Context) error {
	for {
		_, o, err := recvControl[order](ctx, w.space)
		if err != nil {
			return err
		}
		w.mu.Lock()
		switch o.Kind {
		case orderPoll:
			w.poll = max(w.poll, o.No)
			w.notePoll()
		case orderReport:
			w.wave = o.No
			w.reportNow()
		case orderDismiss:
			w.dismissed = true
			w.changed.Raise()
		default:
			w.spawn(func() error { return w.carryOut(ctx, o) })
		}
		w.mu.Unlock()
	}
}

func (w *worker) carryOut(ctx context.Context, o order) (err error) {
	switch o.Kind {
	case orderReserve:
		w.reserve(o.Bytes)
	case orderPlace:
		err = w.place(ctx, o.Cells)
	case orderGive:
		err = w.give(ctx, o.Gifts)
	case orderRetire:
		err = w.retire(ctx)
	default:
		err = fmt.Errorf("unknown order %q", o.Kind)
	}
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.done = o.No
	w.reportNow()
	return nil
}

// reserve sets memory aside, if there is enough. The report tells.
func (w *worker) reserve(bytes int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.memory.set(max(bytes, w.cellBytes+w.mailBytes)) {
		w.reserved = bytes
	}
}

func (w *worker) place(ctx context.Context, ids []vnode.ID) error {
	for _, id := range ids {
		r, err := newResident(w.layout, id)
		if err != nil {
			return err
		}
		w.mu.Lock()
		w.add(r)
		w.mu.Unlock()
	}
	return w.space.Assume(ctx, vnode.Of(ids...))
}

// retire passes on the last messages of a worker that has no cells left.
func (w *worker) retire(ctx context.Context) error {
	w.stopReceiving()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changed.Until(ctx, &w.mu, func() bool { return w.toCells.bytes+w.toDriver.bytes == 0 })
}

// noteTask counts a handler that has run.
func (w *worker) noteTask(r *resident, l letter, cost cell.Cost) {
	w.Handled++
	w.Work += max(r.cost.Work-cost.Work, 0)
	if cost != r.cost {
		w.costly[r] = true
	}
	if l.from == cell.Driver {
		w.InputDone += inputCost(l.data)
		if w.InputDone-w.inputTold >= w.layout.inputCredit/16 {
			w.reportNow()
		}
	}
}

func inputCost(data []byte) int64 { return int64(len(data)) + letterSize }

// notePoll has an open poll answered, if this is the time.
func (w *worker) notePoll() {
	if w.poll > w.wave && w.idle() {
		w.reportNow()
	}
}

func (w *worker) sendReports(ctx context.Context) error {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	var last report
	for first := true; ; first = false {
		r := w.report()
		same := r.counters == last.counters && r.Capacity == last.Capacity && r.Done == last.Done && r.Wave == last.Wave
		if first || !same || len(r.Costs)+len(r.Gave) > 0 {
			if err := sendControl(ctx, w.space, w.driver, r); errors.Is(err, vnode.ErrGone) {
				return errJobEnded
			} else if err != nil {
				return err
			}
			last = r
		}
		select {
		case <-ticker.C:
		case <-w.due:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *worker) report() report {
	cfg := w.engine.cfg
	self := cfg.Members.Self()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.poll > w.wave && w.idle() {
		w.wave = w.poll
	}
	w.Queued, w.Cells, w.inputTold = w.queued, len(w.residents), w.InputDone
	r := report{
		Node: self.ID, Name: self.Name, Workers: cfg.Workers,
		Memory: cfg.Memory, Capacity: w.memory.capacity(), Reserved: w.reserved,
		Done: w.done, Wave: w.wave, counters: w.counters, Gave: w.gave,
	}
	for c := range w.costly {
		r.Costs = append(r.Costs, cellCost{ID: c.id, Tasks: c.tasks, Bytes: c.cost.Bytes, Work: c.cost.Work})
	}
	w.gave = nil
	clear(w.costly)
	return r
}

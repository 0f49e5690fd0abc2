package engine

import (
	"context"
	"errors"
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
	w.Queued, w.inputTold = w.queued, w.InputDone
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

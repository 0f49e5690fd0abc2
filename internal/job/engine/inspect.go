package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

// Inspect fills in the engine's part of a snapshot. It returns soon after ctx ends,
// even if an app's code or the disk keeps a driver's or a worker's lock.
func (e *Engine) Inspect(ctx context.Context, q inspect.Query, s *inspect.Snapshot) {
	e.mu.Lock()
	drivers := slices.SortedFunc(maps.Values(e.drivers), func(a, b *driver) int { return cmp.Compare(a.id, b.id) })
	e.mu.Unlock()
	workers, scope := e.allWorkers(), e.cfg.Members.Self().Scope

	// All at once, so that one which is stuck does not use up the others' time.
	driven, worked := make([]sight[inspect.Job], len(drivers)), make([]sight[*inspect.Worker], len(workers))
	var wg sync.WaitGroup
	for i, d := range drivers {
		wg.Go(func() { driven[i] = d.inspect(ctx, q.Job == cmp.Or(scope, d.id), q.Grids) })
	}
	for i, w := range workers {
		wg.Go(func() { worked[i] = w.inspect(ctx, cmp.Or(scope, w.job), q) })
	}
	wg.Wait()

	s.Load.MemoryBytes, s.Load.BudgetBytes, s.Load.Handlers = e.Held(), e.cfg.Memory, len(e.cores)
	for _, d := range driven {
		s.Drives = append(s.Drives, d.view)
		s.Queues.Add(d.queues)
	}
	for _, w := range worked {
		if w.view != nil {
			s.Workers = append(s.Workers, *w.view)
			s.Queues.Add(w.queues)
		}
	}
}

// sight is what one look has shown.
type sight[T inspect.Job | *inspect.Worker] struct {
	view   T
	queues inspect.Queues
}

// peephole lets one goroutine at a time wait for a lock on behalf of those who
// cannot, so that a lock which is never let go costs just that one.
type peephole chan struct{}

func newPeephole() peephole { return make(peephole, 1) }

// peep reports whether look has returned before ctx ended. If not, it may yet run.
func (e *Engine) peep(ctx context.Context, p peephole, look func()) bool {
	select {
	case p <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	done := make(chan struct{})
	e.mu.Lock()
	if e.closed {
		<-p
	} else {
		e.runners.Go(func() {
			look()
			<-p
			close(done)
		})
	}
	e.mu.Unlock()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

func (d *driver) inspect(ctx context.Context, detail, grid bool) sight[inspect.Job] {
	var (
		seen       sight[inspect.Job]
		rows, cols int
		holders    []uint16
	)
	looked := d.engine.peep(ctx, d.peephole, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		seen.view = d.state.Inspect(d.chronicle, &seen.queues)
		seen.view.ID, seen.view.App = d.id, d.spec.App.Name
		for _, c := range d.blocked {
			seen.view.Calls = append(seen.view.Calls, c.describe())
		}
		if detail {
			seen.view.Unread = d.state.Unread()
		}
		if !d.committing.IsZero() {
			seen.view.DiskSeconds = time.Since(d.committing).Seconds()
		}
		if d.lastSeen.Store(new(seen.view)); grid {
			rows, cols, holders = d.state.Holders()
		}
	})
	if !looked {
		job := *cmp.Or(d.lastSeen.Load(), &inspect.Job{ID: d.id, App: d.spec.App.Name})
		job.Stuck, job.Calls = true, nil
		job.AgeSeconds, job.StillSeconds = d.chronicle.Ages(time.Now())
		return sight[inspect.Job]{view: job}
	}
	if grid {
		seen.view.Grid = inspect.NewGrid(rows, cols, holders)
	}
	return seen
}

// inspect has no view of a worker that only knows of its job.
func (w *worker) inspect(ctx context.Context, job string, q inspect.Query) sight[*inspect.Worker] {
	view := inspect.Worker{Job: job, Driver: w.driver.String()}
	stuck := view
	var seen sight[*inspect.Worker]
	looked := w.engine.peep(ctx, w.peephole, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.state.Inspect(&view, &seen.queues, q.Job == job) {
			seen.view = &view
		}
		for _, r := range w.running {
			if r.busy {
				r.AgeSeconds = (time.Since(w.began) - r.since).Seconds()
				view.Running = append(view.Running, r.Task)
			}
		}
		slices.SortFunc(view.Running, func(a, b inspect.Task) int { return cmp.Compare(b.AgeSeconds, a.AgeSeconds) })
	})
	if !looked {
		stuck.Stuck = true
		return sight[*inspect.Worker]{view: &stuck}
	}
	return seen
}

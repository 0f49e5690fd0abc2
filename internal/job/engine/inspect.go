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
	driven, worked := make([]inspection[inspect.Job], len(drivers)), make([]inspection[*inspect.Worker], len(workers))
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

// inspection is what one driver or worker has shown.
type inspection[T inspect.Job | *inspect.Worker] struct {
	view   T
	queues inspect.Queues
}

// tryLocked calls look with mu held, and reports whether it returned before ctx ended.
// If not, it may yet run. turn lets one goroutine at a time wait for mu, so that a lock
// which is never released costs only that one.
func (e *Engine) tryLocked(ctx context.Context, turn chan struct{}, mu *sync.Mutex, look func()) bool {
	select {
	case turn <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	done := make(chan struct{})
	e.mu.Lock()
	if e.closed {
		<-turn
	} else {
		e.runners.Go(func() {
			mu.Lock()
			look()
			mu.Unlock()
			<-turn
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

func (d *driver) inspect(ctx context.Context, detail, grid bool) inspection[inspect.Job] {
	var (
		seen       inspection[inspect.Job]
		rows, cols int
		holders    []uint16
	)
	looked := d.engine.tryLocked(ctx, d.inspecting, &d.mu, func() {
		seen.view = d.state.Inspect(&seen.queues, detail)
		for _, c := range d.blocked {
			seen.view.Calls = append(seen.view.Calls, c.describe())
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
		job.AgeSeconds, job.StillSeconds = d.state.Ages(time.Now())
		return inspection[inspect.Job]{view: job}
	}
	if grid {
		seen.view.Grid = inspect.NewGrid(rows, cols, holders)
	}
	return seen
}

// inspect has no view of a worker that only knows of its job.
func (w *worker) inspect(ctx context.Context, job string, q inspect.Query) inspection[*inspect.Worker] {
	view := inspect.Worker{Job: job, Driver: w.driver.String()}
	stuck := view
	var seen inspection[*inspect.Worker]
	looked := w.engine.tryLocked(ctx, w.inspecting, &w.mu, func() {
		if w.state.Inspect(&view, &seen.queues, q.Job == job) {
			seen.view = &view
		}
		for _, r := range w.running { // the oldest first
			about := r.About
			about.AgeSeconds = (time.Since(w.began) - r.since).Seconds()
			view.Running = append(view.Running, about)
		}
	})
	if !looked {
		stuck.Stuck = true
		return inspection[*inspect.Worker]{view: &stuck}
	}
	return seen
}

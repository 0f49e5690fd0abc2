package engine

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

// Inspect fills in the engine's part of a snapshot. It returns soon after ctx ends,
// even if the disk or the source of a SendFrom keeps a driver's lock.
func (e *Engine) Inspect(ctx context.Context, q inspect.Query, s *inspect.Snapshot) {
	drivers, workers, program := e.allDrivers(), e.allWorkers(), e.cfg.Members.Self().Job()

	// All at once, so that one which is stuck does not use up the others' time.
	parts := make([]inspect.Snapshot, len(drivers)+len(workers))
	var wg sync.WaitGroup
	for i, d := range drivers {
		wg.Go(func() { parts[i] = d.inspect(ctx, q.Job == cmp.Or(program, d.id), q.Grids) })
	}
	for i, w := range workers {
		wg.Go(func() { parts[len(drivers)+i] = w.inspect(ctx, cmp.Or(program, w.job), q) })
	}
	wg.Wait()

	s.Load.MemoryBytes, s.Load.BudgetBytes = e.Held(), e.memory.Total()
	for _, part := range parts {
		s.Drives, s.Workers = append(s.Drives, part.Drives...), append(s.Workers, part.Workers...)
		s.Queues.Add(part.Queues)
		s.Load.Handlers += part.Load.Handlers
	}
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

func (d *driver) inspect(ctx context.Context, detail, grid bool) inspect.Snapshot {
	var (
		seen       inspect.Snapshot
		rows, cols int
		holders    []uint16
	)
	looked := d.engine.tryLocked(ctx, d.inspecting, &d.mu, func() {
		view := d.state.Inspect(&seen.Queues, detail)
		for _, c := range d.blocked {
			view.Calls = append(view.Calls, c.describe())
		}
		seen.Drives = []inspect.Job{view}
		if d.lastSeen.Store(&view); grid {
			rows, cols, holders = d.state.Holders()
		}
	})
	if !looked {
		job := *cmp.Or(d.lastSeen.Load(), &inspect.Job{ID: d.id, App: d.spec.App.Name, Priority: d.spec.Priority})
		job.Stuck, job.Calls = true, nil
		job.AgeSeconds, job.StillSeconds = d.state.Ages(time.Now())
		return inspect.Snapshot{Drives: []inspect.Job{job}}
	}
	if grid {
		seen.Drives[0].Grid = inspect.NewGrid(rows, cols, holders)
	}
	return seen
}

// inspect has no view of a worker that only knows of its job.
func (w *worker) inspect(ctx context.Context, job string, q inspect.Query) inspect.Snapshot {
	var seen inspect.Snapshot
	looked := w.engine.tryLocked(ctx, w.inspecting, &w.mu, func() {
		view := inspect.Worker{Job: job, Driver: w.driver.String()}
		seen.Load.Handlers = w.onCores.runners - w.onCores.idle
		w.dateTasks()
		for _, r := range w.running { // the oldest first
			about := r.About
			about.AgeSeconds = time.Since(r.seen).Seconds()
			view.Running = append(view.Running, about)
		}
		if w.state.Inspect(&view, &seen.Queues, q.Job == job) {
			seen.Workers = []inspect.Worker{view}
		}
	})
	if !looked {
		return inspect.Snapshot{Workers: []inspect.Worker{{Job: job, Driver: w.driver.String(), Stuck: true}}}
	}
	return seen
}

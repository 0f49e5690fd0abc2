package taskengine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
)

// maxQuitTime is the most that a leave keeps back, to kill the tasks that have not finished and say goodbye.
const maxQuitTime = 2 * time.Second

// Abort takes no more jobs, and fails those that this node drives.
func (e *Engine) Abort(cause error) {
	for _, d := range e.stop() {
		d.fail(cause)
	}
}

func (e *Engine) stop() []*driver {
	e.mu.Lock()
	e.draining = true
	e.mu.Unlock()
	return e.allDrivers()
}

// Drain starts no more tasks of other nodes' jobs, and waits for the jobs that this node
// drives. It fails those that are running when ctx ends.
func (e *Engine) Drain(ctx context.Context) error {
	drivers := e.stop()
	for _, w := range e.allWorkers() {
		if e.driver(w.job) == nil {
			w.do(w.state.Leave)
		}
	}
	return errors.Join(cond.Map(drivers, func(d *driver) error {
		select {
		case <-d.stopped:
			return nil
		case <-ctx.Done():
			d.fail(errStopped)
			return fmt.Errorf("job %s, which this node drives, had not finished: %w", d.spec.ID, ctx.Err())
		}
	})...)
}

// Leave waits until the running tasks have their results saved. Shortly before ctx ends it
// kills the rest and gives them back, which loses nothing but their time.
func (e *Engine) Leave(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/4, maxQuitTime)))
		defer cancel()
	}
	cond.Map(e.allWorkers(), func(w *worker) bool {
		w.do(w.state.Leave)
		_ = w.mu.Await(ctx, func() bool { // if the time runs out, the tasks are given back
			_, drivers := w.state.Drivers()
			return w.state.Ended() || len(drivers) == 0 && !e.mayGetDriver()
		})
		w.do(w.state.Quit)
		return true
	})
	return nil
}

// mayGetDriver reports whether any host stays that could take a detached job over.
func (e *Engine) mayGetDriver() bool {
	return slices.ContainsFunc(e.cfg.Members.Members(), func(m discovery.Member) bool {
		return m.Role == discovery.Host && m.State != discovery.Leaving
	})
}

// Waiting says what a leave is waiting for, in a phrase for each job.
func (e *Engine) Waiting() (phrases []string) {
	for _, w := range e.allWorkers() {
		what := "the driver to save its results"
		w.mu.Lock()
		if running := len(w.state.Running()); running > 0 {
			what = fmt.Sprintf("%d of its tasks to finish", running)
		}
		w.mu.Unlock()
		if e.driver(w.job) != nil {
			what = "its end, since this node drives it"
		}
		phrases = append(phrases, fmt.Sprintf("job %s: %s", w.job, what))
	}
	return phrases
}

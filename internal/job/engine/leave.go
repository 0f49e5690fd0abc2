package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/cond"
)

// maxQuitTime is the most that a leave keeps back, to tell the drivers that it
// has given up. They then recover at once, and need not wait for a timeout.
const maxQuitTime = time.Second

// Drain takes no more jobs, and waits for those that this node drives: a driver
// cannot move. It fails the ones that are running when ctx ends. A job with a
// folder has only half of the time to finish, and the rest for a last checkpoint.
func (e *Engine) Drain(ctx context.Context) error {
	return errors.Join(cond.Map(e.stop(), func(d *driver) error {
		wait := ctx
		if deadline, ok := ctx.Deadline(); ok && d.dir != nil {
			var cancel context.CancelFunc
			wait, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
			defer cancel()
		}
		select {
		case <-d.done:
			return nil
		case <-wait.Done():
			d.suspend(ctx)
			d.fail(errStopped)
			return fmt.Errorf("job %s, which this node drives, had not finished: %w", d.id, wait.Err())
		}
	})...)
}

// Suspend takes no more jobs, and has each job that this node drives write a last
// checkpoint to its folder, if it has one. Such a job then stands still until the caller
// ends it.
func (e *Engine) Suspend(ctx context.Context) {
	var wg sync.WaitGroup
	for _, d := range e.stop() {
		wg.Go(func() { d.suspend(ctx) })
	}
	wg.Wait()
}

// Abort takes no more jobs, and fails those that this node drives.
func (e *Engine) Abort(cause error) {
	for _, d := range e.stop() {
		d.fail(cause)
	}
}

func (e *Engine) stop() []*driver {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.draining = true
	return slices.Collect(maps.Values(e.drivers))
}

// Leave hands the node's cells, and its copies of checkpoints, to nodes that
// stay. For the last third of its time it does without the copies. Shortly before
// ctx ends it gives up on the jobs that are not done, which then recover as
// from a crash.
func (e *Engine) Leave(ctx context.Context) error {
	e.stop()
	workers, waitCtx, limit := e.allWorkers(), ctx, time.Duration(math.MaxInt64)
	if deadline, ok := ctx.Deadline(); ok {
		limit = time.Until(deadline)
		hurry := time.AfterFunc(limit/3*2, func() {
			for _, w := range workers {
				w.do(w.state.Hurry)
			}
		})
		defer hurry.Stop()
		var cancel context.CancelFunc
		waitCtx, cancel = context.WithDeadline(ctx, deadline.Add(-min(limit/10, maxQuitTime)))
		defer cancel()
	}
	for _, w := range workers {
		w.do(func() { w.state.Leave(limit) })
	}
	var errs []error
	for _, w := range workers {
		w.do(func() {
			if err := w.changed.Until(waitCtx, &w.mu, func() bool { return w.state.Waiting() == "" }); err != nil {
				errs = append(errs, fmt.Errorf("job %s was waiting for %s, and recovers without this node: %w", w.job, w.state.Waiting(), err))
				w.state.Quit()
			}
		})
	}
	if len(errs) > 0 {
		_ = e.cfg.Net.Flush(ctx) // a driver that does not hear will time out
	}
	return errors.Join(errs...)
}

// Waiting says what a leave is waiting for, in a phrase for each job.
func (e *Engine) Waiting() (phrases []string) {
	for _, w := range e.allWorkers() {
		w.do(func() {
			if e.driver(w.key) != nil {
				phrases = append(phrases, fmt.Sprintf("job %s: its end, since this node drives it", w.job))
			} else if what := w.state.Waiting(); what != "" {
				phrases = append(phrases, fmt.Sprintf("job %s: %s", w.job, what))
			}
		})
	}
	return phrases
}

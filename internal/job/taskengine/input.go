package taskengine

import (
	"context"
	"iter"
	"time"

	"github.com/phx-grid/phx/internal/job"
)

// inputGrace is how long a job's end waits for an iterator that is busy. One that waits for
// a pipe or a channel cannot be stopped until it yields.
const inputGrace = 100 * time.Millisecond

// readInput feeds the driver from a goroutine. await is for the job's end.
func (d *driver) readInput() (await func()) {
	done := make(chan struct{})
	go func() {
		err := job.ErrGoexit
		defer func() {
			if close(done); err != nil {
				d.fail(err)
			}
		}()
		err = job.Protect(d.feed)
	}()
	return func() {
		select {
		case <-done:
		case <-time.After(inputGrace):
		}
	}
}

func (d *driver) feed() error {
	next, stop := iter.Pull2(d.spec.Inputs)
	defer stop()
	if err := d.replay(next); err != nil {
		return err
	}
	for {
		if d.mu.Await(d.ctx, d.state.HasRoom) != nil || d.ctx.Err() != nil {
			return context.Cause(d.ctx)
		}
		switch input, err, more := next(); {
		case err != nil:
			// The tasks before it are still done, as they would be if the input were read later.
			d.do(func() {
				d.inputErr = err
				d.state.EndInput()
			})
			return nil
		case !more:
			d.do(d.state.EndInput)
			return nil
		default:
			d.do(func() { d.state.Submit(input) })
		}
	}
}

package taskengine

import (
	"cmp"
	"context"
	"errors"

	"github.com/phx-grid/phx/internal/job/taskexec"
)

// passOutput returns when the job is over, with its error.
func (d *driver) passOutput() error {
	// early has the results that wait for their turn.
	early, next := map[int64]taskexec.Result{}, int64(0)
	defer func() {
		for _, r := range early {
			r.Attachment.Close()
		}
	}()
	for {
		var batch []taskexec.Result
		var inputErr error
		_ = d.mu.Await(d.ctx, func() bool { // the cause is looked at below
			if batch, d.ready, inputErr = d.ready, nil, d.inputErr; len(batch) > 0 && !d.replayed {
				d.mu.Changed.Raise() // the replay waits for room
			}
			return len(batch) > 0 || d.replayed && d.state.Finished()
		})
		if len(batch) == 0 {
			return cmp.Or(context.Cause(d.ctx), inputErr)
		}
		for _, r := range batch {
			early[r.Seq] = r
		}
		count, bytes := 0, int64(0)
		for i := 0; d.spec.Ordered || i < len(batch); i, next = i+1, next+1 {
			if !d.spec.Ordered {
				next = batch[i].Seq
			}
			r, due := early[next]
			if !due {
				break
			} else if d.ctx.Err() != nil && !d.spec.Flush {
				return context.Cause(d.ctx)
			}
			err := d.spec.Output(r)
			delete(early, next)
			r.Attachment.Close()
			if count, bytes = count+1, bytes+r.Size(); errors.Is(err, ErrStartNoMore) {
				d.do(d.state.Stop)
			} else if err != nil {
				return err
			}
		}
		d.do(func() { d.state.Consumed(count, bytes) })
	}
}

package engine

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/phx-grid/phx/internal/custody"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// calls is the [cell.Job] of a driver.
type calls struct{ *driver }

// until tries done after each change, until it succeeds or ctx or the job ends. If
// the job has, that is the error.
func (d *driver) until(ctx context.Context, done func() bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var succeeded bool
	err := d.changed.Until(ctx, &d.mu, func() bool {
		if !succeeded && d.ctx.Err() == nil && ctx.Err() == nil {
			if succeeded = done(); succeeded {
				d.changed.Raise()
			}
			d.dispatch()
		}
		return succeeded || d.ctx.Err() != nil
	})
	if succeeded {
		return nil
	}
	return cmp.Or(context.Cause(d.ctx), err)
}

func (c calls) Send(ctx context.Context, to vnode.ID, tag int, data []byte) error {
	return c.Multicast(ctx, only(to), tag, data)
}

func only(id vnode.ID) vnode.Set { return vnode.Of(min(id, 2*vnode.Limit)) } // no set can hold the largest ID

func (c calls) SendFrom(ctx context.Context, to vnode.ID, tag int, data []byte, source io.ReaderAt, offset int64) error {
	return c.send(ctx, func() (bool, error) { return c.state.SendFrom(only(to), tag, data, source, offset) })
}

func (c calls) Multicast(ctx context.Context, to vnode.Set, tag int, data []byte) error {
	return c.send(ctx, func() (bool, error) { return c.state.Send(to, tag, data) })
}

func (c calls) send(ctx context.Context, try func() (sent bool, refusal error)) error {
	var refusal error
	err := c.until(ctx, func() (sent bool) {
		sent, refusal = try()
		return sent || refusal != nil
	})
	return cmp.Or(err, refusal)
}

func (c calls) Recv(ctx context.Context) (msg cell.Message, err error) {
	err = c.until(ctx, func() (ok bool) {
		msg, ok = c.state.Recv()
		return ok
	})
	return msg, err
}

func (c calls) Quiet(ctx context.Context) error {
	var call *custody.Call
	err := c.until(ctx, func() bool {
		if call == nil {
			call = c.state.Quiet()
		}
		return call.Done
	})
	if err != nil {
		return err
	}
	return call.Err
}

func (c calls) Elapsed() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.Elapsed()
}

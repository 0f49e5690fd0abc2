package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// call describes a call of Drive's that may block. With no op, it is a wait of the driver's own.
type call struct {
	op    string
	to    vnode.Set // of a Send
	tag   int
	since time.Time
}

func (c call) describe() inspect.Call {
	view := inspect.Call{Op: c.op, AgeSeconds: time.Since(c.since).Seconds()}
	if !c.to.Empty() {
		view.To, view.Tags = c.to.String(), []int{c.tag}
	}
	return view
}

// until tries done after each change, until it succeeds or ctx or the job ends. If
// the job has, that is the error.
func (d *driver) until(ctx context.Context, c call, done func() bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var succeeded bool
	var blocked *call
	err := d.changed.Until(ctx, &d.mu, func() bool {
		if !succeeded && d.ctx.Err() == nil && ctx.Err() == nil {
			if succeeded = done(); succeeded {
				d.changed.Raise()
			}
			d.dispatch()
		}
		if !succeeded && c.op != "" && blocked == nil {
			blocked = &call{c.op, c.to, c.tag, time.Now()}
			d.blocked = append(d.blocked, blocked)
		}
		return succeeded || d.ctx.Err() != nil
	})
	d.blocked = slices.DeleteFunc(d.blocked, func(other *call) bool { return other == blocked })
	if succeeded {
		return nil
	}
	return cmp.Or(context.Cause(d.ctx), err)
}

func (d *driver) Send(ctx context.Context, to vnode.ID, tag int, data []byte) error {
	return d.Multicast(ctx, only(to), tag, data)
}

func only(id vnode.ID) vnode.Set { return vnode.Of(min(id, 2*vnode.Limit)) } // no set can hold the largest ID

func (d *driver) SendFrom(ctx context.Context, to vnode.ID, tag int, data []byte, source io.ReaderAt, offset int64) error {
	if source == nil || offset < 0 {
		return errors.New("SendFrom needs the source of its data, and an offset that is not negative")
	}
	return d.send(ctx, only(to), tag, data, io.NewSectionReader(source, offset, int64(len(data))))
}

func (d *driver) Multicast(ctx context.Context, to vnode.Set, tag int, data []byte) error {
	return d.send(ctx, to, tag, data, nil)
}

func (d *driver) send(ctx context.Context, to vnode.Set, tag int, data []byte, source *io.SectionReader) error {
	var refusal error
	err := d.until(ctx, call{op: "Send", to: to, tag: tag}, func() (sent bool) {
		sent, refusal = d.state.Send(to, tag, data, source)
		return sent || refusal != nil
	})
	return cmp.Or(err, refusal)
}

func (d *driver) Recv(ctx context.Context) (msg cell.Message, err error) {
	err = d.until(ctx, call{op: "Recv"}, func() (ok bool) {
		msg, ok = d.state.Recv()
		return ok
	})
	return msg, err
}

func (d *driver) Quiet(ctx context.Context) error {
	var quiet *delivery.Call
	err := d.until(ctx, call{op: "Quiet"}, func() bool {
		if quiet == nil {
			quiet = d.state.Quiet()
		}
		return quiet.Done
	})
	if err != nil {
		return err
	}
	return quiet.Err
}

func (d *driver) Elapsed() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.state.Elapsed()
}

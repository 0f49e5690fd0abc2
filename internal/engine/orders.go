package engine

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/vnode"
)

// obey reads the driver's orders. Those that take time run beside it.
func (w *worker) obey(ctx context.Context) error {
	for {
		_, o, err := recvControl[order](ctx, w.space)
		if err != nil {
			return err
		}
		w.mu.Lock()
		switch o.Kind {
		case orderPoll:
			w.poll = max(w.poll, o.No)
			w.notePoll()
		case orderReport:
			w.wave = o.No
			w.reportNow()
		case orderDismiss:
			w.dismissed = true
			w.changed.Raise()
		default:
			w.spawn(func() error { return w.carryOut(ctx, o) })
		}
		w.mu.Unlock()
	}
}

func (w *worker) carryOut(ctx context.Context, o order) (err error) {
	switch o.Kind {
	case orderReserve:
		w.reserve(o.Bytes)
	case orderPlace:
		err = w.place(ctx, o.Cells)
	case orderGive:
		err = w.give(ctx, o.Gifts)
	case orderRetire:
		err = w.retire(ctx)
	default:
		err = fmt.Errorf("unknown order %q", o.Kind)
	}
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.done = o.No
	w.reportNow()
	return nil
}

// reserve sets memory aside, if there is enough. The report tells.
func (w *worker) reserve(bytes int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.memory.set(max(bytes, w.cellBytes+w.mailBytes)) {
		w.reserved = bytes
	}
}

func (w *worker) place(ctx context.Context, ids []vnode.ID) error {
	for _, id := range ids {
		if err := ctx.Err(); err != nil {
			return err
		}
		r, err := newResident(w.layout, id)
		if err != nil {
			return err
		}
		w.mu.Lock()
		w.add(r)
		w.mu.Unlock()
	}
	return w.space.Assume(ctx, vnode.Of(ids...))
}

// retire passes on the last messages of a worker that has no cells left.
func (w *worker) retire(ctx context.Context) error {
	w.stopReceiving()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changed.Until(ctx, &w.mu, func() bool { return w.toCells.bytes+w.toDriver.bytes == 0 })
}

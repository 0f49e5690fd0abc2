package engine

import (
	"context"
	"errors"
	"time"

	"github.com/phx-grid/phx/vnode"
)

// command gives workers their orders, and waits until each has answered or is
// no longer there. Like all that waits, it lets go of d.mu meanwhile.
func (d *driver) command(ctx context.Context, orders map[*member]order, answer func(*member) uint64) error {
	d.orders++
	no := d.orders
	for m, o := range orders {
		o.No = no
		if err := d.send(ctx, m, o); err != nil {
			return err
		}
	}
	return d.changed.Until(ctx, &d.mu, func() bool {
		for m := range orders {
			if answer(m) < no && m.present() {
				return false
			}
		}
		return true
	})
}

func (d *driver) send(ctx context.Context, m *member, o order) error {
	d.mu.Unlock()
	defer d.mu.Lock()
	if err := sendControl(ctx, d.space, m.self, o); !errors.Is(err, vnode.ErrGone) {
		return err
	}
	return nil // watch will see to it
}

// execute is command for orders that are carried out.
func (d *driver) execute(orders map[*member]order) error {
	return d.command(d.ctx, orders, func(m *member) uint64 { return m.Done })
}

// wave has every worker report, and sums up the messages of the whole job.
func (d *driver) wave(ctx context.Context, kind orderKind) (tally, error) {
	orders := map[*member]order{}
	for _, m := range d.crew {
		if m.present() && m.involved {
			orders[m] = order{Kind: kind}
		}
	}
	err := d.command(ctx, orders, func(m *member) uint64 { return m.Wave })
	sum := tally{Sent: d.input.sent}
	for _, m := range d.crew {
		sum = tally{sum.Sent + m.Sent, sum.Handled + m.Handled, sum.Queued + m.Queued}
	}
	return sum, err
}

// pause lets go of d.mu for a while.
func (d *driver) pause(ctx context.Context, span time.Duration) error {
	d.mu.Unlock()
	defer d.mu.Lock()
	select {
	case <-time.After(span):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

package engine

import (
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func TestAHandlerMayRefillItsBuffer(t *testing.T) {
	app := row(3, 0, counting(func(_ *counter, ctx cell.Context, msg cell.Message) error {
		if msg.From != cell.Driver {
			// Cells 1 and 2 share a multicast, and must not see what the other appends.
			cell.Give(ctx, cell.Driver, 0, append(msg.Data, byte('0'+msg.To)))
			return nil
		}
		buf := []byte("a")
		ctx.Send(1, 0, buf)
		buf[0] = 'b'
		ctx.Multicast(vnode.Of(1, 2), 0, buf)
		buf[0] = 'c'
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		r := c.start(cell.Options{}, nil).await()
		must(t, poke(t.Context(), r.job))
		var got [3]string
		for range 3 {
			msg, err := r.job.Recv(t.Context())
			must(t, err)
			got[msg.From] += string(msg.Data)
		}
		if r.finish(); got != [3]string{"", "a1b1", "b2"} {
			t.Errorf("the cells got %q", got)
		}
	})
}

// tagging is an app's wrapper of a Context.
type tagging struct{ cell.Context }

func (c tagging) Send(to vnode.ID, tag int, data []byte)       { c.Context.Send(to, tag+1, data) }
func (c tagging) Multicast(to vnode.Set, tag int, data []byte) { c.Context.Multicast(to, tag+1, data) }

func TestGiveCopiesOnlyThroughAWrapper(t *testing.T) {
	buf := []byte("given")
	app := row(2, 0, counting(func(_ *counter, ctx cell.Context, msg cell.Message) error {
		if msg.From == cell.Driver {
			for _, ctx := range []cell.Context{ctx, tagging{ctx}} {
				cell.Give(ctx, 1, 0, buf)
				cell.GiveAll(ctx, vnode.Of(0, 1), 0, buf)
			}
		} else if copied := &msg.Data[0] != &buf[0]; copied != (msg.Tag == 1) {
			t.Errorf("a message with tag %d: copied is %v", msg.Tag, copied)
		}
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		if tasks := c.start(cell.Options{}, poke).succeeds().Nodes[0].Tasks; tasks != 7 {
			t.Errorf("%d handlers ran, want 7", tasks)
		}
	})
}

package vnode_test

import (
	"context"
	"sync"
	"testing"

	"github.com/phx-grid/phx/vnode"
)

func TestTransferBringsTheStateFirst(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		sender, giver, taker := c.three()
		ids := vnode.Of(1, 2)
		c.ok(giver.Assume(c.ctx, vnode.Range(0, 3)), sender.Send(c.ctx, 1, 0, []byte("mail")), sender.Flush(c.ctx))
		c.fails(giver.Transfer(c.ctx, vnode.Of(2, 3), taker.Self(), 5, nil), vnode.ErrNotHeld)
		state := []byte("state")
		c.ok(giver.Transfer(c.ctx, ids, taker.Self(), 5, state))
		clear(state)
		c.holds(giver, vnode.Of(0))
		c.holds(taker, ids)

		_, err := taker.Recv(c.briefly(), 0)
		c.fails(err, context.DeadlineExceeded)
		if m := c.receives(taker, taker.Self(), "state"); m.From != giver.Self() || m.Tag != 5 || !m.Moved.Equal(ids) {
			t.Errorf("the state came as %+v", m)
		}
		c.receives(taker, 1, "mail")
		c.receivesNothing(giver)
	})
}

func TestTransferThatFailsLeavesAllWithTheGiver(t *testing.T) {
	id := vnode.Of(1)
	// clog makes the taker wait with the next transfer.
	clog := func(c *cluster, giver, taker *vnode.Space) {
		c.ok(giver.Assume(c.ctx, vnode.Of(2)), giver.Transfer(c.ctx, vnode.Of(2), taker.Self(), 0, make([]byte, credit)))
	}
	for name, fail := range map[string]func(c *cluster, giver, taker *vnode.Space){
		"the taker has left": func(c *cluster, giver, taker *vnode.Space) {
			c.ok(taker.Close(c.ctx))
			c.fails(giver.Transfer(c.ctx, id, taker.Self(), 0, nil), vnode.ErrGone)
		},
		"the taker leaves meanwhile": func(c *cluster, giver, taker *vnode.Space) {
			clog(c, giver, taker)
			moved := c.blocks(func() error { return giver.Transfer(c.ctx, id, taker.Self(), 0, nil) })
			c.ok(taker.Close(c.ctx))
			c.fails(<-moved, vnode.ErrGone)
		},
		"the taker crashes first": func(c *cluster, giver, taker *vnode.Space) {
			c.crash("b")
			c.fails(giver.Transfer(c.ctx, id, taker.Self(), 0, nil), vnode.ErrGone)
		},
		"the context ends": func(c *cluster, giver, taker *vnode.Space) {
			clog(c, giver, taker)
			c.fails(giver.Transfer(c.briefly(), id, taker.Self(), 0, nil), context.DeadlineExceeded)
			must(taker.Recv(c.ctx, 0))
			c.receivesNothing(taker)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, c *cluster) {
				giver, taker, sender := c.three()
				c.ok(giver.Assume(c.ctx, id), sender.Send(c.ctx, 1, 0, []byte("mail")), sender.Flush(c.ctx))
				fail(c, giver, taker)
				c.holds(giver, id)
				c.receives(giver, 1, "mail")
				c.receivesNothing(giver)
			})
		})
	}
}

func TestTransferWaitsForTheTakerToReadStates(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		giver, taker := c.two()
		c.ok(giver.Assume(c.ctx, vnode.Of(1, 2)), giver.Transfer(c.ctx, vnode.Of(1), taker.Self(), 0, make([]byte, credit)))
		moved := c.blocks(func() error { return giver.Transfer(c.ctx, vnode.Of(2), taker.Self(), 0, nil) })
		c.fails(taker.Assume(c.ctx, vnode.Of(2)), vnode.ErrHeld)
		must(taker.Recv(c.ctx, 0))
		c.ok(<-moved)
		c.holds(taker, vnode.Of(1, 2))
	})
}

// overtaken starts a transfer that the taker has won, and of which the giver
// hears nothing until the stalled links heal.
func overtaken(ctx context.Context, c *cluster) (taker *vnode.Space, moved <-chan error) {
	_, giver, taker := c.three()
	c.ok(giver.Assume(c.ctx, vnode.Of(1)))
	c.settle()
	c.Stall("a", "b") // the giver's way to the leader
	moved = c.blocks(func() error { return giver.Transfer(ctx, vnode.Of(1), taker.Self(), 0, nil) })
	c.holds(taker, vnode.Of(1))
	return taker, moved
}

func TestTransferCalledOffTooLateSucceeds(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		ctx, cancel := context.WithCancel(c.ctx)
		taker, moved := overtaken(ctx, c)
		cancel()
		c.settle()
		c.Heal("a", "b")
		c.ok(<-moved)
		c.holds(taker, vnode.Of(1))
	})
}

func TestTransferReportsIDsLostWithTheTaker(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		_, moved := overtaken(c.ctx, c)
		c.crash("c")
		c.Heal("a", "b")
		c.fails(<-moved, vnode.ErrLost)
	})
}

func TestTransferEndsWithItsSpace(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		_, moved := overtaken(c.ctx, c)
		c.crash("b")
		c.fails(<-moved, vnode.ErrClosed)
	})
}

// The leader crashes after the transfer has begun, and before it has heard of it.
func TestTransferOutlastsTheLeader(t *testing.T) {
	for role, tc := range map[string]struct {
		giver, taker, holder int // -1 if the IDs are lost
		want                 error
	}{
		"giver":     {0, 1, -1, vnode.ErrClosed},
		"taker":     {1, 0, 1, vnode.ErrGone},
		"bystander": {2, 1, 1, nil},
	} {
		t.Run(role, func(t *testing.T) {
			simulate(t, func(t *testing.T, c *cluster) {
				spaces, id := c.spaces("a", "b", "c", "d"), vnode.Of(1)
				giver, taker, sender := spaces[tc.giver], spaces[tc.taker], spaces[3]
				c.ok(giver.Assume(c.ctx, id))
				c.settle()
				events := c.watch(sender)
				c.between("a", "bcd", c.Stall)
				moved := c.blocks(func() error { return giver.Transfer(c.ctx, id, taker.Self(), 5, []byte("state")) })
				c.crash("a")
				c.fails(<-moved, tc.want)

				lost := c.sees(events, vnode.Failed, "a").IDs
				if lost.Equal(id) != (tc.holder < 0) {
					t.Fatalf("IDs %v were lost", lost)
				}
				holder := spaces[max(tc.holder, 1)]
				c.ok(holder.Assume(c.ctx, lost), sender.Send(c.ctx, 1, 0, []byte("mail")))
				if tc.want == nil {
					c.receives(holder, holder.Self(), "state")
				}
				c.receives(holder, 1, "mail")
				c.holds(holder, id)
				c.receivesNothing(holder)
			})
		})
	}
}

// Small messages overtake bulk, but not the frames that make a state readable.
func TestAStateComesBeforeWhatItsGiverSendsAfterTheTransfer(t *testing.T) {
	const tagState, tagNote, tagBulk, bulkID, transfers = 1, 2, 3, 1000, 100
	simulate(t, func(t *testing.T, c *cluster) {
		giver, taker := c.two()
		c.ok(giver.Assume(c.ctx, vnode.Range(0, transfers)), taker.Assume(c.ctx, vnode.Of(bulkID)))
		ctx, stop := context.WithCancel(c.ctx)
		var bulk sync.WaitGroup
		defer bulk.Wait()
		defer stop()
		bulk.Go(func() {
			for data := make([]byte, 300<<10); giver.Send(ctx, bulkID, tagBulk, data) == nil; {
			}
		})
		bulk.Go(func() {
			for err := error(nil); err == nil; {
				_, err = taker.Recv(ctx, tagBulk)
			}
		})
		for id := range vnode.ID(transfers) {
			c.ok(giver.Transfer(c.ctx, vnode.Of(id), taker.Self(), tagState, nil), giver.Send(c.ctx, taker.Self(), tagNote, nil))
			for _, want := range []int{tagState, tagNote} {
				if m := must(taker.RecvMatch(c.ctx, vnode.Match{Tags: []int{tagState, tagNote}})); m.Tag != want {
					t.Fatalf("in transfer %d, tag %d came in place of %d", id, m.Tag, want)
				}
			}
		}
	})
}

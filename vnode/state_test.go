package vnode_test

import (
	"context"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode"
)

const tagState = 5

// unread returns three processes. The second has been given ids by the first and
// has not read their state, nor the message that waits for each.
func (c *cluster) unread(ids vnode.Set) (giver, taker, third *vnode.Space) {
	giver, taker, third = c.three()
	c.ok(giver.Assume(c.ctx, ids), third.Multicast(c.ctx, ids, 0, []byte("mail")))
	c.ok(giver.Transfer(c.ctx, ids, taker.Self(), tagState, []byte("state")))
	return giver, taker, third
}

// getsState demands that a state is next, and that the mail has waited for it.
func (c *cluster) getsState(s *vnode.Space, text string, moved, whole vnode.Set) vnode.Message {
	c.t.Helper()
	_, err := s.RecvMatch(c.briefly(), vnode.Match{To: moved})
	c.fails(err, context.DeadlineExceeded)
	m := c.receives(s, s.Self(), text)
	if !m.Moved.Equal(moved) || !m.Whole.Equal(whole) {
		c.t.Fatalf("the state came with %v of %v, want %v of %v", m.Moved, m.Whole, moved, whole)
	}
	clear(m.Data)
	return m
}

func TestUnreadStateGoesToTheNextHolder(t *testing.T) {
	id := vnode.Of(1)
	for name, letGo := range map[string]func(c *cluster, taker *vnode.Space){
		"release": func(c *cluster, taker *vnode.Space) { c.ok(taker.Release(c.ctx, id)) },
		"close":   func(c *cluster, taker *vnode.Space) { c.ok(taker.Close(c.ctx)) },
		"leave":   func(c *cluster, _ *vnode.Space) { c.ok(c.leave(c.ctx, "b")) },
		"release and leave": func(c *cluster, taker *vnode.Space) {
			c.ok(taker.Release(c.ctx, id), c.leave(c.ctx, "b"), c.leave(c.ctx, "a"))
		},
		"release twice": func(c *cluster, taker *vnode.Space) {
			c.ok(taker.Release(c.ctx, id), taker.Assume(c.ctx, id), taker.Release(c.ctx, id))
			c.receivesNothing(taker)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, c *cluster) {
				giver, taker, next := c.unread(id)
				letGo(c, taker)
				c.receivesNothing(next)
				c.ok(next.Assume(c.ctx, id))
				if m := c.getsState(next, "state", id, id); m.From != giver.Self() || m.Tag != tagState {
					t.Errorf("the state came as %+v", m)
				}
				c.receives(next, 1, "mail")
				c.receivesNothing(next)
			})
		})
	}
}

func TestUnreadStateComesBeforeANewerOne(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		id := vnode.Of(1)
		_, taker, next := c.unread(id)
		c.ok(taker.Transfer(c.ctx, id, next.Self(), tagState+1, []byte("newer")))
		c.receivesNothing(taker)
		_, err := next.Recv(c.briefly(), tagState+1)
		c.fails(err, context.DeadlineExceeded)
		c.getsState(next, "state", id, id)
		c.getsState(next, "newer", id, id)
		c.receives(next, 1, "mail")
	})
}

func TestIDsThatGoSeparateWaysEachHaveTheState(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		ids := vnode.Of(1, 2, 3)
		giver, taker, third := c.unread(ids)
		c.ok(taker.Transfer(c.ctx, vnode.Of(2), third.Self(), tagState, []byte("newer")), taker.Release(c.ctx, vnode.Of(3)))
		c.getsState(taker, "state", vnode.Of(1), ids)
		c.getsState(third, "state", vnode.Of(2), ids)
		c.getsState(third, "newer", vnode.Of(2), vnode.Of(2))
		c.ok(giver.Assume(c.ctx, vnode.Of(3, 4)))
		c.getsState(giver, "state", vnode.Of(3), ids)
		for id, s := range map[vnode.ID]*vnode.Space{1: taker, 2: third, 3: giver} {
			c.receives(s, id, "mail")
			c.receivesNothing(s)
		}
	})
}

func TestStatesThatCannotBeReadHoldUpNoTransfer(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b := c.two()
		one, two, large := vnode.Of(1), vnode.Of(2), make([]byte, credit)
		c.ok(a.Assume(c.ctx, one), b.Assume(c.ctx, two))
		c.ok(a.Transfer(c.ctx, one, b.Self(), 0, large), b.Transfer(c.ctx, two, a.Self(), 0, large))
		back := c.blocks(func() error { return a.Transfer(c.ctx, two, b.Self(), 0, nil) })
		c.ok(b.Transfer(c.ctx, one, a.Self(), 0, nil), <-back)
		c.ok(a.Release(c.ctx, one), b.Transfer(c.ctx, two, a.Self(), 0, nil))
	})
}

// keptOnB makes a cluster of a, b and c, with c cut off. The space's processes have
// left, and b keeps a state for ID 1 and two messages for each of IDs 1 and 2.
func (c *cluster) keptOnB() {
	c.Mesh("a", "b", "c")
	c.part("ab", "c")
	giver, taker := c.open("b"), c.open("a")
	c.ok(giver.Assume(c.ctx, vnode.Of(1)), giver.Transfer(c.ctx, vnode.Of(1), taker.Self(), tagState, []byte("state")))
	c.ok(sendNumbers(c.ctx, giver, 1, 2), sendNumbers(c.ctx, giver, 2, 2), giver.Close(c.ctx), c.leave(c.ctx, "a"))
}

func (c *cluster) getsWhatWasKept(s *vnode.Space) {
	c.t.Helper()
	c.ok(s.Assume(c.ctx, vnode.Of(1, 2)))
	c.getsState(s, "state", vnode.Of(1), vnode.Of(1))
	c.ok(streams{}.receive(c.ctx, s, 4))
	c.receivesNothing(s)
}

func TestUnreadStateOutlivesTheLastProcess(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		c.keptOnB()
		c.getsWhatWasKept(c.open("b"))
	})
}

func TestWhatIsKeptReachesTheSideThatStays(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		c.keptOnB()
		s := c.open("c")
		c.Heal("b", "c")
		c.Converge()
		time.Sleep(15 * time.Second) // simulated
		c.ok(c.leave(c.ctx, "b"))
		c.getsWhatWasKept(s)
	})
}

func TestStateThatIsTooLateToComeFirstIsReported(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.keptOnB()
		s := c.open("c")
		c.ok(s.Assume(c.ctx, vnode.Of(1, 2)))
		events := c.watch(s)
		c.Heal("b", "c")
		if e := c.sees(events, vnode.Undelivered, ""); !e.IDs.Equal(vnode.Of(1)) {
			t.Errorf("saw %+v", e)
		}
		c.ok(streams{}.receive(c.ctx, s, 4))
		c.receivesNothing(s)
	})
}

func TestStateOfAnIDThatWasUsedMeanwhileIsReported(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.keptOnB()
		s := c.open("c")
		c.ok(s.Assume(c.ctx, vnode.Of(1)), s.Release(c.ctx, vnode.Of(1)))
		events := c.watch(s)
		c.Heal("b", "c")
		if e := c.sees(events, vnode.Undelivered, ""); !e.IDs.Equal(vnode.Of(1)) {
			t.Errorf("saw %+v", e)
		}
		c.ok(s.Assume(c.ctx, vnode.Of(1, 2)), streams{}.receive(c.ctx, s, 4))
		c.receivesNothing(s)
	})
}

// The sender founded its side, and so had the address that s has on the other.
func TestSenderOnAnotherSideIsGone(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.keptOnB()
		s := c.open("c")
		c.Heal("b", "c")
		c.Converge()
		time.Sleep(15 * time.Second) // simulated
		c.ok(s.Assume(c.ctx, vnode.Of(1, 2)))
		state, mail := must(s.Recv(c.ctx, tagState)), must(s.Recv(c.ctx, 0))
		if state.From != mail.From {
			t.Errorf("one sender is both %d and %d", state.From, mail.From)
		}
		c.fails(s.Send(c.ctx, mail.From, 0, nil), vnode.ErrGone)
		c.fails(s.Transfer(c.ctx, vnode.Of(2), mail.From, 0, nil), vnode.ErrGone)
	})
}

func TestStateLostInACrashIsReported(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		id := vnode.Of(1)
		_, taker, next := c.unread(id)
		events := c.watch(next)
		c.ok(taker.Release(c.ctx, id))
		c.crash("b")
		c.ok(next.Assume(c.ctx, id))
		c.sees(events, vnode.Failed, "b")
		if e := c.sees(events, vnode.Undelivered, ""); !e.IDs.Equal(id) {
			t.Errorf("saw %+v", e)
		}
	})
}

func TestLastNodeSaysThatAStateIsLost(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b := c.two()
		c.ok(a.Assume(c.ctx, vnode.Of(1)), a.Transfer(c.ctx, vnode.Of(1), b.Self(), 0, nil), c.leave(c.ctx, "a"))
		c.fails(c.leave(c.ctx, "b"), vnode.ErrUndelivered)
	})
}

package vnode_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/phx-grid/phx/vnode"
)

func TestAssumeAndReleaseAreAllOrNothing(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		c.ok(a.Assume(c.ctx, vnode.Range(0, 10)), a.Assume(c.ctx, vnode.Set{}), b.Release(c.ctx, vnode.Set{}))
		err := b.Assume(c.ctx, vnode.Range(9, 20))
		if c.fails(err, vnode.ErrHeld); !strings.Contains(err.Error(), "{9}: already held by the process on a") {
			t.Errorf("the error does not say who holds what: %v", err)
		}
		c.fails(a.Assume(c.ctx, vnode.Of(0)), vnode.ErrHeld)
		c.fails(a.Release(c.ctx, vnode.Range(5, 11)), vnode.ErrNotHeld)
		c.fails(a.Release(c.ctx, vnode.Of(a.Self())), vnode.ErrNotHeld)
		c.holds(a, vnode.Range(0, 10))
		c.holds(b, vnode.Set{})

		c.ok(a.Release(c.ctx, vnode.Range(5, 10)), b.Assume(c.ctx, vnode.Range(9, 20)))
		c.holds(a, vnode.Range(0, 5))
		c.holds(b, vnode.Range(9, 20))
	})
}

func TestOneOfManyGetsAnID(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		spaces := c.spaces("a", "b", "c", "d")
		for id := range vnode.ID(50) {
			errs := make([]error, len(spaces))
			var wg sync.WaitGroup
			for i, s := range spaces {
				wg.Go(func() { errs[i] = s.Assume(c.ctx, vnode.Of(id)) })
			}
			wg.Wait()
			won := slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, vnode.ErrHeld) })
			if len(won) != 1 || won[0] != nil {
				t.Fatalf("beside ErrHeld, the calls for ID %d returned %v", id, won)
			}
		}
	})
}

func TestContextEndsDuringAClaim(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b := c.two()
		c.ok(b.Assume(c.ctx, vnode.Of(1)), a.Send(c.ctx, 2, 0, []byte("waits")))
		c.Stall("a", "b")
		c.fails(b.Assume(c.briefly(), vnode.Of(2)), context.DeadlineExceeded)
		c.fails(b.Release(c.briefly(), vnode.Of(1)), context.DeadlineExceeded)
		c.Heal("a", "b")
		c.receivesNothing(b)
		c.holds(b, vnode.Set{})
		c.ok(a.Assume(c.ctx, vnode.Of(1, 2)))
		c.receives(a, 2, "waits")
	})
}

func TestHugeRanges(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		const n = 1 << 40
		low, high := vnode.Range(0, n).Split(n / 2)
		c.ok(a.Assume(c.ctx, vnode.Range(0, n)), b.Multicast(c.ctx, vnode.Range(0, n), 0, []byte("all")))
		c.receives(a, 0, "all")
		c.ok(a.Transfer(c.ctx, high, b.Self(), 1, nil))
		c.holds(a, low)
		c.receives(b, b.Self(), "")
		c.receives(b, n/2, "all")
		if m := must(b.RecvMatch(c.ctx, vnode.Match{To: vnode.Of(n - 1)})); m.To != n-1 {
			t.Errorf("received %+v", m)
		}
		c.receives(a, 1, "all")
	})
}

func TestReleaseHandsOnWhatIsUnread(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		sender, first, second := c.three()
		id, got := vnode.Of(1), streams{}
		c.ok(first.Assume(c.ctx, id), sendNumbers(c.ctx, sender, 1, 1000), sendNumbers(c.ctx, first, 1, 1000))
		c.ok(sender.Flush(c.ctx), got.receive(c.ctx, first, 300), first.Release(c.ctx, id))
		c.receivesNothing(first)
		c.ok(second.Assume(c.ctx, id), got.receive(c.ctx, second, 1700))
		c.receivesNothing(second)
	})
}

func TestHolder(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		_, b, asker := c.three()
		if p, ok := asker.Holder(1); ok {
			t.Errorf("%+v holds an ID that nobody assumed", p)
		}
		c.ok(b.Assume(c.ctx, vnode.Of(1)), b.Send(c.ctx, asker.Self(), 0, nil))
		c.receives(asker, asker.Self(), "")
		for _, id := range []vnode.ID{1, b.Self()} {
			if p, ok := asker.Holder(id); !ok || p != (vnode.Process{Self: b.Self(), Name: "b"}) {
				t.Errorf("Holder(%d) = %+v, %v", id, p, ok)
			}
		}
	})
}

func TestCloseAndOpenAgain(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		if twin := c.open("a"); twin.Self() != a.Self() || twin.Close(c.ctx) != nil {
			t.Fatal("the same name opened another process")
		}
		c.ok(a.Assume(c.ctx, vnode.Of(1)), b.Send(c.ctx, 1, 0, []byte("unread")))
		c.ok(a.Send(c.ctx, 9, 1, make([]byte, credit)))
		waiting := []<-chan error{
			c.blocks(func() error { return a.Send(c.ctx, 9, 1, nil) }),
			c.blocks(func() error { return a.Flush(c.ctx) }),
			c.blocks(func() error {
				_, err := a.Recv(c.ctx, 5)
				return err
			}),
		}
		c.ok(a.Close(c.ctx), a.Close(c.ctx))
		for _, result := range waiting {
			c.fails(<-result, vnode.ErrClosed)
		}
		c.isClosed(a)

		again := c.open("a")
		if again.Self() <= b.Self() {
			t.Errorf("the new process has address %d, and an older one %d", again.Self(), b.Self())
		}
		c.ok(again.Assume(c.ctx, vnode.Of(1)))
		c.receives(again, 1, "unread")
	})
}

func (c *cluster) isClosed(s *vnode.Space) {
	c.t.Helper()
	c.allFail(s, vnode.ErrClosed)
}

func (c *cluster) allFail(s *vnode.Space, want error) {
	c.t.Helper()
	for _, call := range calls(s, s.Self()+1) {
		c.fails(call(c.ctx), want)
	}
	_, _, err := s.TryRecv(vnode.Match{})
	c.fails(err, want)
	c.holds(s, vnode.Set{})
}

func TestCloseThatRunsOutOfTimeCountsAsAFailure(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b := c.two()
		events := c.watch(a)
		c.Stall("a", "b")
		c.fails(b.Close(c.briefly()), context.DeadlineExceeded)
		c.isClosed(b)
		c.Heal("a", "b")
		c.sees(events, vnode.Leaving, "b")
		c.sees(events, vnode.Failed, "b")
	})
}

func TestNamesAreSeparateSpaces(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b := c.two()
		other := (*vnode.Space)(must(c.nodes["b"].host.Open("other")))
		c.ok(b.Assume(c.ctx, vnode.Of(1)), other.Assume(c.ctx, vnode.Of(1)), a.Send(c.ctx, 1, 0, nil))
		c.receivesNothing(other)
		c.receives(b, 1, "")
	})
}

// The nodes join through different seeds and open at once, before gossip has
// told them of each other.
func TestConcurrentOpensMeetInOneSpace(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		const nodes, names = 6, 5
		seeds := c.Mesh("a", "b")
		var opened [names][nodes][2]*vnode.Space
		var wg sync.WaitGroup
		for i := range nodes {
			c.Start(fmt.Sprint(i), seeds[i%2])
		}
		for name := range names {
			for i := range nodes {
				for twin := range 2 {
					wg.Go(func() {
						opened[name][i][twin] = (*vnode.Space)(must(c.nodes[fmt.Sprint(i)].host.Open(fmt.Sprint(name))))
					})
				}
			}
		}
		wg.Wait()
		c.settle()
		for name, spaces := range opened {
			for i, twins := range spaces {
				if twins[0].Self() != twins[1].Self() || len(twins[0].Processes()) != nodes {
					t.Errorf("node %d opened space %d as %d and %d, with %v", i, name, twins[0].Self(), twins[1].Self(), twins[0].Processes())
				}
			}
		}
	})
}

// Each round's process may be the space's last, while others are on their way in.
func TestMessagesOutliveProcessesThatComeAndGo(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		names := []string{"a", "b", "c"}
		const rounds, each = 25, 3
		c.Mesh(names...)
		var wg sync.WaitGroup
		for _, name := range names {
			wg.Go(func() {
				for round := range rounds {
					s := c.open(name)
					if err := errors.Join(sendNumbers(c.ctx, s, vnode.ID(round), each), s.Close(c.ctx)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		last := c.open("a")
		c.ok(last.Assume(c.ctx, vnode.Range(0, rounds)), streams{}.receive(c.ctx, last, len(names)*rounds*each))
		c.receivesNothing(last)
	})
}

// everyOther returns n intervals of one ID each.
func everyOther(from vnode.ID, n int) vnode.Set {
	ids := make([]vnode.ID, n)
	for i := range ids {
		ids[i] = from + 2*vnode.ID(i)
	}
	return vnode.Of(ids...)
}

func TestSpaceFullOfClaims(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		const perCall, limit = 1 << 16, 1 << 20
		c.Mesh("a", "b")
		a, block := c.open("a"), vnode.Range(0, 10)
		c.ok(a.Assume(c.ctx, block))
		for n := 2; n < limit; n += perCall { // the process's address counts too
			c.ok(a.Assume(c.ctx, everyOther(vnode.ID(10*n), min(perCall, limit-n))))
		}
		b := c.open("b")
		for _, err := range []error{b.Assume(c.ctx, vnode.Of(15)), a.Release(c.ctx, vnode.Of(5)), a.Transfer(c.ctx, vnode.Of(5), b.Self(), 0, nil)} {
			if err == nil || !strings.Contains(err.Error(), "more than 1048576 intervals") {
				t.Errorf("got %v, want a refusal", err)
			}
		}
		c.ok(a.Release(c.ctx, block.Union(vnode.Of(20))), b.Assume(c.ctx, vnode.Of(15)))
	})
}

func TestNodeFullOfSpaces(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		first, host := c.spaces("a")[0], c.nodes["a"].host
		for i := range 1023 {
			must(host.Open(fmt.Sprint(i)))
		}
		if _, err := host.Open("more"); err == nil || !strings.Contains(err.Error(), "1024 spaces") {
			t.Errorf("got %v, want a refusal", err)
		}
		c.ok(first.Close(c.ctx))
		must(host.Open("more"))
	})
}

func TestCloseEndsOnlyItsOwnHandle(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		first, other := c.two()
		second, events := c.open("a"), c.watch(other)
		c.ok(first.Assume(c.ctx, vnode.Range(1, 4)), first.Transfer(c.ctx, vnode.Of(3), other.Self(), 0, make([]byte, credit)))
		c.ok(first.Send(c.ctx, 9, 0, make([]byte, credit)))
		recv := func(s *vnode.Space) <-chan error {
			return c.blocks(func() error {
				_, err := s.Recv(c.ctx, 5)
				return err
			})
		}
		goesOn, watched := recv(second), c.watch(first)
		ending := []<-chan error{
			recv(first),
			c.blocks(func() error { return first.Send(c.ctx, 9, 0, nil) }),
			c.blocks(func() error { return first.Flush(c.ctx) }),
			c.blocks(func() error { return first.Transfer(c.ctx, vnode.Of(2), other.Self(), 0, nil) }),
		}
		c.ok(first.Send(c.ctx, 1, 0, []byte("mail")), first.Close(c.ctx), first.Close(c.ctx))
		for _, result := range ending {
			c.fails(<-result, vnode.ErrClosed)
		}
		if e, open := <-watched; open || c.ctx.Err() != nil {
			t.Fatalf("the watch went on, with %+v", e)
		}
		c.isClosed(first)

		c.holds(second, vnode.Of(1, 2))
		c.receives(second, 1, "mail")
		c.ok(other.Send(c.ctx, 2, 5, nil), <-goesOn, second.Close(c.ctx))
		c.sees(events, vnode.Leaving, "a")
		c.sees(events, vnode.Left, "a")
	})
}

func TestOpenThatRacesWithACloseGivesAWorkingHandle(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.Mesh("a")
		var wg sync.WaitGroup
		for tag := range 4 {
			wg.Go(func() {
				for range 50 {
					s := c.open("a")
					if err := s.Send(c.ctx, s.Self(), tag, nil); err != nil {
						t.Error(err)
					}
					must(s.Recv(c.ctx, tag))
					if err := s.Close(c.ctx); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
	})
}

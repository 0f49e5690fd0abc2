package vnode_test

import (
	"context"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/phx-grid/phx/vnode"
)

func TestSendAndRecv(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		c.ok(b.Assume(c.ctx, vnode.Of(7)))
		for _, from := range []*vnode.Space{a, b} {
			for _, to := range []vnode.ID{7, b.Self()} {
				data := []byte("hello")
				c.ok(from.Send(c.ctx, to, 3, data))
				clear(data)
				if m := c.receives(b, to, "hello"); m.From != from.Self() || m.Tag != 3 || !m.Moved.Empty() {
					t.Errorf("received %+v", m)
				}
			}
		}
		c.ok(a.Send(c.ctx, 7, math.MaxInt, nil))
		c.receives(b, 7, "")
		c.receivesNothing(a)
	})
}

// The copy of a large message is put off, but not beyond the call.
func TestALargeMessagesBufferIsTheCallersAgainAfterSend(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b := c.two()
		want := strings.Repeat("large", 300_000)
		for _, to := range []vnode.ID{a.Self(), b.Self(), 7} {
			data := []byte(want)
			c.ok(a.Send(c.ctx, to, 0, data))
			clear(data)
		}
		c.ok(b.Assume(c.ctx, vnode.Of(7)))
		c.receives(a, a.Self(), want)
		c.receives(b, b.Self(), want)
		c.receives(b, 7, want)
	})
}

func TestBadArguments(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		c.ok(a.Assume(c.ctx, vnode.Of(1)))
		_, recvErr := a.Recv(c.ctx, -2)
		_, _, tryErr := a.TryRecv(vnode.Match{Tags: []int{0, -2}})
		_, noName := c.nodes["a"].host.Open("")
		_, longName := c.nodes["a"].host.Open(strings.Repeat("x", 256))
		scattered := everyOther(0, 1<<16+1)
		for i, tc := range []struct {
			err  error
			want string
		}{
			{a.Send(c.ctx, 1, vnode.AnyTag, nil), "send: tag -1 is negative"},
			{a.Send(c.ctx, 1, 0, make([]byte, vnode.MaxMessage+1)), "too many for one message"},
			{a.Send(c.ctx, math.MaxUint64, 0, nil), "out of range"},
			{a.Multicast(c.ctx, vnode.Of(1, 2*vnode.Limit), 0, nil), "out of range"},
			{a.Assume(c.ctx, vnode.Of(2, vnode.Limit)), "out of range"},
			{a.Transfer(c.ctx, vnode.Of(1), 5, 0, nil), "5 is a plain ID"},
			{a.Transfer(c.ctx, vnode.Of(1), a.Self(), 0, nil), "the taker is this process"},
			{a.Transfer(c.ctx, vnode.Of(1), math.MaxUint64, 0, nil), "out of range"},
			{a.Transfer(c.ctx, vnode.Of(1), b.Self(), -1, nil), "negative"},
			{a.Assume(c.ctx, scattered), "65537 intervals, and the limit for one call is 65536"},
			{a.Release(c.ctx, scattered), "65537 intervals"},
			{a.Multicast(c.ctx, scattered, 0, nil), "65537 intervals"},
			{a.Transfer(c.ctx, scattered, b.Self(), 0, nil), "65537 intervals"},
			{recvErr, "tag -2 is negative"},
			{tryErr, "tag -2 is negative"},
			{noName, "1 to 255 bytes"},
			{longName, "1 to 255 bytes"},
		} {
			if tc.err == nil || !strings.Contains(tc.err.Error(), tc.want) {
				t.Errorf("call %d: got %v, want %q", i, tc.err, tc.want)
			}
		}
		c.holds(a, vnode.Of(1))
		c.receivesNothing(a)
	})
}

func TestEndedContextChangesNothing(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b := c.two()
		c.ok(a.Assume(c.ctx, vnode.Of(1)), a.Send(c.ctx, 1, 0, []byte("kept")))
		ctx, cancel := context.WithCancel(c.ctx)
		cancel()
		for _, call := range calls(a, b.Self()) {
			c.fails(call(ctx), context.Canceled)
		}
		c.holds(a, vnode.Of(1))
		c.receives(a, 1, "kept")
		c.receivesNothing(a)
	})
}

// calls lists each call that takes a context, for a process that holds ID 1.
func calls(s *vnode.Space, taker vnode.ID) []func(context.Context) error {
	return []func(context.Context) error{
		func(ctx context.Context) error { return s.Assume(ctx, vnode.Of(2)) },
		func(ctx context.Context) error { return s.Release(ctx, vnode.Of(1)) },
		func(ctx context.Context) error { return s.Transfer(ctx, vnode.Of(1), taker, 0, nil) },
		func(ctx context.Context) error { return s.Send(ctx, 1, 0, nil) },
		func(ctx context.Context) error { return s.Multicast(ctx, vnode.Of(1), 0, nil) },
		s.Flush,
		func(ctx context.Context) error {
			_, err := s.Recv(ctx, vnode.AnyTag)
			return err
		},
		func(ctx context.Context) (err error) {
			for _, err = range s.Watch(ctx) {
				break
			}
			return err
		},
	}
}

func TestMulticast(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b, late := c.three()
		c.ok(a.Assume(c.ctx, vnode.Of(0)), b.Assume(c.ctx, vnode.Range(1, 4)))
		c.ok(
			a.Send(c.ctx, 2, 0, []byte("before")),
			a.Multicast(c.ctx, vnode.Range(0, 5), 1, []byte("all")),
			a.Send(c.ctx, 3, 0, []byte("after")),
			a.Multicast(c.ctx, vnode.Set{}, 0, []byte("none")),
		)
		c.receives(a, 0, "all")
		c.receives(b, 2, "before")
		if m, n := c.receives(b, 1, "all"), c.receives(b, 2, "all"); &m.Data[0] != &n.Data[0] {
			t.Error("one process got the bytes twice")
		}
		// What is left of it follows the IDs.
		c.ok(b.Release(c.ctx, vnode.Range(2, 4)), late.Assume(c.ctx, vnode.Range(2, 4)))
		c.receives(late, 3, "all")
		c.receives(late, 3, "after")
		c.ok(late.Assume(c.ctx, vnode.Of(4)))
		c.receives(late, 4, "all")
		for _, s := range []*vnode.Space{a, b, late} {
			c.receivesNothing(s)
		}
	})
}

func TestTwoRanksShareAProcess(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		c.ok(a.Assume(c.ctx, vnode.Of(0, 1)), b.Assume(c.ctx, vnode.Of(2, 3)))
		c.fails(a.SendAs(c.ctx, 2, 3, 0, nil), vnode.ErrNotHeld)
		c.fails(a.MulticastAs(c.ctx, b.Self(), vnode.Of(3), 0, nil), vnode.ErrNotHeld)
		c.ok(
			a.SendAs(c.ctx, 0, 2, 10, nil), a.SendAs(c.ctx, 0, 3, 11, nil), a.SendAs(c.ctx, 0, 3, 12, nil),
			a.MulticastAs(c.ctx, 1, vnode.Of(2, 3), 13, nil), a.Flush(c.ctx),
		)
		for _, tc := range []struct {
			match    vnode.Match
			from, to vnode.ID
			tag      int // 0 for no message
		}{
			{match: vnode.Match{Tags: []int{9}}},
			{match: vnode.Match{Tags: []int{10}, To: vnode.Of(3)}},
			{vnode.Match{From: vnode.Of(1), To: vnode.Of(3)}, 1, 3, 13},
			{vnode.Match{Tags: []int{13, 12}}, 0, 3, 12},
			{vnode.Match{Tags: []int{9, vnode.AnyTag}, To: vnode.Of(3)}, 0, 3, 11},
			{vnode.Match{From: vnode.Of(1)}, 1, 2, 13},
			{vnode.Match{}, 0, 2, 10},
			{},
		} {
			m, ok, err := b.TryRecv(tc.match)
			if err != nil || ok != (tc.tag != 0) || m.From != tc.from || m.To != tc.to || m.Tag != tc.tag {
				t.Fatalf("%+v: got %+v, %v, %v", tc, m, ok, err)
			}
		}

		waiting := c.blocks(func() error {
			_, err := b.RecvMatch(c.ctx, vnode.Match{From: vnode.Of(1)})
			return err
		})
		c.ok(a.SendAs(c.ctx, 0, 2, 0, []byte("other")), a.SendAs(c.ctx, 1, 2, 0, nil))
		c.ok(<-waiting)
		c.receives(b, 2, "other")
	})
}

func TestFullTagBlocksOnlyItself(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b, other := c.three()
		c.ok(b.Assume(c.ctx, vnode.Of(1)), other.Assume(c.ctx, vnode.Of(2)))
		c.settle()
		c.ok(a.Send(c.ctx, 1, 0, make([]byte, credit+1))) // too large, so it goes alone
		c.fails(a.Send(c.briefly(), 1, 0, []byte("refused")), context.DeadlineExceeded)
		c.fails(a.Multicast(c.briefly(), vnode.Of(1, 2), 0, []byte("refused")), context.DeadlineExceeded)
		blocked := c.blocks(func() error { return a.Send(c.ctx, 1, 0, []byte("late")) })

		c.ok(
			a.Send(c.ctx, 1, 1, []byte("other tag")), a.Send(c.ctx, b.Self(), 0, []byte("own address")),
			a.Send(c.ctx, 2, 0, []byte("other process")), a.Send(c.ctx, 3, 0, []byte("nobody")),
		)
		c.receives(other, 2, "other process")
		must(b.Recv(c.ctx, 0))
		c.ok(<-blocked)
		c.receives(b, 1, "other tag")
		c.receives(b, b.Self(), "own address")
		c.receives(b, 1, "late")
		c.receivesNothing(b)
	})
}

func TestSenderBlockedOnAnUnheldIDGoesOnOnceItIsRead(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b := c.two()
		const n = credit / 200 // each costs more than that
		blocked := c.blocks(func() error { return sendNumbers(c.ctx, a, 1, n) })
		c.ok(b.Assume(c.ctx, vnode.Of(1)), streams{}.receive(c.ctx, b, n), <-blocked)
	})
}

func TestSendToAProcessThatHasGone(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		events := c.watch(a)
		c.ok(a.Send(c.ctx, b.Self(), 0, nil), a.Send(c.ctx, b.Self(), 0, make([]byte, credit)))
		blocked := c.blocks(func() error { return a.Send(c.ctx, b.Self(), 0, nil) })
		c.ok(b.Close(c.ctx))
		c.fails(<-blocked, vnode.ErrGone)
		c.fails(a.Multicast(c.ctx, vnode.Of(a.Self(), b.Self()), 0, nil), vnode.ErrGone)
		c.receivesNothing(a)
		c.sees(events, vnode.Leaving, "b")
		c.sees(events, vnode.Left, "b")
		if e := c.sees(events, vnode.Undelivered, ""); e.Messages != 2 || !e.IDs.Equal(vnode.Of(b.Self())) {
			t.Errorf("saw %+v", e)
		}
	})
}

func TestFlush(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b := c.two()
		c.ok(a.Flush(c.ctx), a.Send(c.ctx, 1, 0, nil))
		c.fails(a.Flush(c.briefly()), context.DeadlineExceeded)
		flushed := c.blocks(func() error { return a.Flush(c.ctx) })
		c.ok(a.Send(c.ctx, 2, 0, nil)) // too late to be waited for
		c.ok(b.Assume(c.ctx, vnode.Of(1)), <-flushed)
		c.receives(b, 1, "")

		c.crash("b")
		c.ok(a.Send(c.ctx, 1, 0, nil))
		c.fails(a.Flush(c.ctx), vnode.ErrUndelivered)
	})
}

func TestConcurrentReceiversGetEachMessageOnce(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		const workers, each = 8, 200
		var wg sync.WaitGroup
		var seen sync.Map
		for w := range vnode.ID(workers) {
			wg.Go(func() {
				if err := sendNumbers(c.ctx, a, w, each); err != nil {
					t.Error(err)
				}
			})
			wg.Go(func() {
				for range each {
					m := must(b.Recv(c.ctx, 0))
					if _, twice := seen.LoadOrStore(string(append(m.Data, byte(m.To))), true); twice {
						t.Errorf("received %+v twice", m)
					}
				}
			})
		}
		c.ok(b.Assume(c.ctx, vnode.Range(0, workers)))
		wg.Wait()
		c.receivesNothing(b)
	})
}

func TestMatchThatCameOutEmptySelectsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b, leaver := c.three()
		events := c.watch(a)
		c.ok(leaver.Close(c.ctx), b.Assume(c.ctx, vnode.Of(1)), sendNumbers(c.ctx, a, 1, 2), a.Flush(c.ctx))
		var zero, decoded vnode.Set
		c.ok(decoded.UnmarshalBinary(must(zero.MarshalBinary())))
		low, _ := vnode.Of(1).Split(0)
		_, rest := vnode.Of(1).Split(1)
		lowOfZero, restOfZero := zero.Split(1)
		matches := map[string]vnode.Match{"no tags": {Tags: []int{}}}
		for name, none := range map[string]vnode.Set{
			"Range": vnode.Range(5, 5), "Of": vnode.Of(), "decoded": decoded,
			"Intersect": vnode.Of(1).Intersect(vnode.Of(2)), "Subtract": vnode.Of(1).Subtract(vnode.Of(1)),
			"low": low, "rest": rest, "low of zero": lowOfZero, "rest of zero": restOfZero,
			"Union of zero": zero.Union(zero), "Subtract from zero": zero.Subtract(zero),
			"Held": a.Held(), "Held when closed": leaver.Held(),
			"Event.IDs": (<-events).IDs, "Message.Moved": must(b.Recv(c.ctx, 0)).Moved,
		} {
			if !none.Empty() || !none.Equal(zero) {
				t.Errorf("%s is %v", name, none)
			}
			matches["from "+name], matches["to "+name] = vnode.Match{From: none}, vnode.Match{To: none}
		}
		for name, match := range matches {
			if m, ok, err := b.TryRecv(match); ok || err != nil {
				t.Fatalf("%s: received %+v, error %v", name, m, err)
			}
			_, err := b.RecvMatch(c.briefly(), match)
			c.fails(err, context.DeadlineExceeded)
		}
		must(b.RecvMatch(c.ctx, vnode.Match{}))
	})
}

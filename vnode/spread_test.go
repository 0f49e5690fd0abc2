package vnode_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
)

const counters = 12

// serveCounters keeps a byte for each ID, and answers a message with the next value. It
// returns where Serve's result goes.
func (c *cluster) serveCounters(s *vnode.Space, adjust ...func(*vnode.Spread)) <-chan error {
	values := map[vnode.ID]byte{}
	sp := vnode.Spread{
		IDs: vnode.Range(0, counters), Batch: 2,
		Pack: func(ids vnode.Set) (state []byte, _ error) {
			for id := range ids.All() {
				state = append(state, values[id])
				delete(values, id)
			}
			return state, nil
		},
		Unpack: func(ids vnode.Set, state []byte) error {
			if len(state) > 2 {
				return fmt.Errorf("a batch has the IDs %v", ids)
			}
			for id := range ids.All() {
				if state != nil {
					values[id], state = state[0], state[1:]
				}
			}
			return nil
		},
	}
	for _, f := range adjust {
		f(&sp)
	}
	ctx, result := c.ctx, make(chan error, 1)
	go func() {
		result <- s.Serve(ctx, sp, func(m vnode.Message) error {
			values[m.To]++
			return s.Send(ctx, m.From, 0, []byte{values[m.To]})
		})
	}()
	c.settle()
	return result
}

func (c *cluster) increment(client *vnode.Space) {
	c.t.Helper()
	c.ok(client.Multicast(c.ctx, vnode.Range(0, counters), 0, nil))
}

func (c *cluster) countersAre(client *vnode.Space, want byte) {
	c.t.Helper()
	for range counters {
		c.receives(client, client.Self(), string(want))
	}
}

func TestServeSharesIDsEquallyAmongThoseWhoServe(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		s := c.spaces("client", "a", "b", "c", "d")
		client, holders := s[0], s[1:]
		check := func(round int, holders []*vnode.Space) {
			c.increment(client)
			c.countersAre(client, byte(round))
			c.holds(client, vnode.Of())
			for _, h := range holders {
				if h.Held().Len() != uint64(counters/len(holders)) {
					t.Fatalf("one of %d holders has %v", len(holders), h.Held())
				}
			}
		}
		var results []<-chan error
		for i, h := range holders {
			results = append(results, c.serveCounters(h))
			check(i+1, holders[:i+1])
		}
		c.ok(c.leave(c.ctx, "a"), <-results[0], holders[1].Leave(c.ctx), <-results[1])
		c.settle()
		check(5, holders[2:])
	})
}

func TestServeKeepsTheStateWhileNoHolderStays(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		s := c.spaces("a", "b", "client", "late")
		client, results := s[2], []<-chan error{c.serveCounters(s[0]), c.serveCounters(s[1])}
		c.increment(client)
		c.countersAre(client, 1)
		var leaving sync.WaitGroup
		for i, name := range []string{"a", "b"} {
			leaving.Go(func() {
				if err := errors.Join(c.leave(c.ctx, name), <-results[i]); err != nil {
					t.Error(err)
				}
			})
		}
		leaving.Wait()
		c.increment(client)
		c.receivesNothing(client)
		c.serveCounters(s[3])
		c.countersAre(client, 2)
	})
}

// Otherwise the last leavers would pass all of the state from one to the next.
func TestALeaverThatHasDrainedTakesNoIDs(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		s := c.spaces("a", "b", "client")
		one := func(sp *vnode.Spread) {
			sp.IDs, sp.Drain = vnode.Of(0), func(context.Context) error { return nil }
		}
		first := c.serveCounters(s[0], one, func(sp *vnode.Spread) {
			sp.Drain = func(context.Context) error { c.settle(); return nil } // so b has drained before the ID is free
		})
		second := c.serveCounters(s[1], one, func(sp *vnode.Spread) {
			sp.Unpack = func(ids vnode.Set, _ []byte) error { return fmt.Errorf("the leaver has taken %v", ids) }
		})
		left := make(chan error, 1)
		for event, err := range s[1].Watch(c.ctx) { // holds up b's leave until a has gone
			if c.ok(err); event.Kind == vnode.Snapshot {
				go func() { left <- s[1].Leave(c.ctx) }()
				continue
			}
			c.settle()
			c.ok(s[0].Leave(c.ctx), <-first)
			c.settle()
			break
		}
		c.ok(<-second, <-left)
	})
}

// The IDs must not pass for new ones, although the next holder never saw the crash.
func TestServeTellsLostIDsFromNewOnes(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, client := c.two()
		c.serveCounters(a)
		c.crash("a")
		clustertest.Eventually(t, "the crash is noticed", func() bool { return len(client.Processes()) == 1 })
		c.Start("late", c.nodes["b"].Node)
		lost := make(chan vnode.Set, 1)
		c.serveCounters(c.open("late"), func(sp *vnode.Spread) {
			sp.Unpack = func(ids vnode.Set, _ []byte) error { t.Errorf("%v came as new", ids); return nil }
			sp.Lost = func(ids vnode.Set) error { lost <- ids; return nil }
		})
		if ids := <-lost; !ids.Equal(vnode.Range(0, counters)) {
			t.Errorf("%v are lost", ids)
		}
	})
}

func TestServeRefusesAJoinerThatDisagrees(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		s := c.spaces("a", "client", "b", "c")
		c.serveCounters(s[0])
		for i, adjust := range []func(*vnode.Spread){
			func(sp *vnode.Spread) { sp.IDs = vnode.Range(0, 20) },
			func(sp *vnode.Spread) { sp.Layout = "words" },
		} {
			if err := <-c.serveCounters(s[2+i], adjust); err == nil || !strings.Contains(err.Error(), "but the one on a has IDs [0,12)") {
				t.Errorf("got %v", err)
			}
			c.holds(s[2+i], vnode.Of())
		}
		c.holds(s[0], vnode.Range(0, counters))
		c.increment(s[1])
		c.countersAre(s[1], 1)
	})
}

func TestServeReportsWhyItEnds(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		for _, adjust := range []func(*vnode.Spread){
			func(sp *vnode.Spread) { sp.Pack = nil },
			func(sp *vnode.Spread) { sp.IDs = vnode.Of() },
			func(sp *vnode.Spread) { sp.IDs = vnode.Of(vnode.Limit) },
		} {
			if err := <-c.serveCounters(a, adjust); err == nil || !strings.Contains(err.Error(), "must") {
				t.Errorf("got %v", err)
			}
		}
		result := c.serveCounters(a)
		if err := <-c.serveCounters(a); err == nil || !strings.Contains(err.Error(), "only once") {
			t.Errorf("got %v", err)
		}
		c.ok(a.Close(c.ctx)) // with no hand-over
		c.fails(<-result, vnode.ErrClosed)
		if err := <-c.serveCounters(b); err == nil || !strings.Contains(err.Error(), "the state of IDs {[0,12)} has gone") {
			t.Errorf("got %v", err)
		}
	})
}

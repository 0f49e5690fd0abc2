package vnode_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode"
)

func TestWatchOpensWithASnapshotAndEndsWithAnError(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		want := []vnode.Process{{Self: a.Self(), Name: "a"}, {Self: b.Self(), Name: "b"}}
		if a.Self() < vnode.Limit || a.Self() >= b.Self() || !slices.Equal(a.Processes(), want) {
			t.Fatalf("the processes are %+v", a.Processes())
		}
		watch := func(ctx context.Context) (err error) {
			var e vnode.Event
			for e, err = range b.Watch(ctx) {
				if err == nil && (e.Kind != vnode.Snapshot || !slices.Equal(e.Processes, want)) && e.Process.Name != "b" {
					t.Errorf("saw %+v", e)
				}
			}
			return err
		}
		c.fails(watch(c.briefly()), context.DeadlineExceeded)
		ended := c.blocks(func() error { return watch(c.ctx) })
		c.ok(b.Close(c.ctx))
		c.fails(<-ended, vnode.ErrClosed)
	})
}

func TestAllSeeTheSameEvents(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		watchers := []<-chan vnode.Event{c.watch(a), c.watch(b)}
		c.Start("c", c.nodes["a"].Node)
		c.Start("d", c.nodes["b"].Node)
		c.ok(c.open("c").Assume(c.ctx, vnode.Of(3)), c.open("d").Assume(c.ctx, vnode.Of(4)), c.leave(c.ctx, "c"))
		c.crash("d")
		for _, events := range watchers {
			for _, want := range []string{"joined c {} 3", "joined d {} 4", "leaving c {} 4", "left c {3} 3", "failed d {4} 2"} {
				e := <-events
				if got := fmt.Sprint(e.Kind, " ", e.Process.Name, " ", e.IDs, " ", len(e.Processes)); got != want {
					t.Fatalf("saw %q, want %q", got, want)
				}
			}
		}
	})
}

// handOver is an app that gives its IDs to a process that stays when its node leaves.
func handOver(ctx context.Context, s *vnode.Space) error {
	for e, err := range s.Watch(ctx) {
		if err != nil {
			return err
		}
		if e.Kind != vnode.Leaving || e.Process.Self != s.Self() {
			continue
		}
		for _, p := range e.Processes {
			if p.Leaving {
				continue
			}
			if err := s.Transfer(ctx, s.Held(), p.Self, 1, nil); !errors.Is(err, vnode.ErrGone) {
				return err
			}
		}
	}
	return errors.New("the watch ended without an error")
}

func TestLeaveWaitsForTheWatcher(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		founder, b := c.two()
		c.ok(founder.Assume(c.ctx, vnode.Of(1)))
		own, others := c.watch(founder), c.watch(b)
		left := c.blocks(func() error { return c.leave(c.ctx, "a") })
		c.sees(own, vnode.Leaving, "a")
		c.sees(others, vnode.Leaving, "a")

		_, err := c.nodes["a"].host.Open("another")
		c.fails(err, vnode.ErrClosed)
		c.ok(b.Assume(c.ctx, vnode.Of(2)))
		c.fails(b.Transfer(c.ctx, vnode.Of(2), founder.Self(), 0, nil), vnode.ErrGone)

		c.ok(founder.Transfer(c.ctx, vnode.Of(1), b.Self(), 0, nil), <-left)
		if e := c.sees(others, vnode.Left, "a"); !e.IDs.Empty() {
			t.Errorf("the leaver gave up %v", e.IDs)
		}
		c.isClosed(founder)
		c.ok(b.Release(c.ctx, vnode.Of(1, 2)))
	})
}

func TestLeaveWaitsForTheBodyOfTheLoop(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b := c.two()
		watched := c.blocks(func() error {
			for e := range b.Watch(c.ctx) {
				if e.Kind == vnode.Leaving {
					c.settle()
					return b.Send(c.ctx, a.Self(), 0, []byte("goodbye"))
				}
			}
			return nil
		})
		c.ok(c.leave(c.ctx, "b"), <-watched)
		c.receives(a, a.Self(), "goodbye")
	})
}

func TestLeaveGivesUpOnAnAppThatKeepsItsIDs(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.two()
		c.ok(b.Assume(c.ctx, vnode.Of(1)), a.Send(c.ctx, 1, 0, []byte("unread")))
		c.watch(b)
		events := c.watch(a)
		ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
		defer cancel()
		c.ok(c.leave(ctx, "b"))
		c.sees(events, vnode.Leaving, "b")
		if e := c.sees(events, vnode.Left, "b"); !e.IDs.Equal(vnode.Of(1)) {
			t.Errorf("saw %+v", e)
		}
		c.ok(a.Assume(c.ctx, vnode.Of(1)))
		c.receives(a, 1, "unread")
	})
}

func TestMessagesOutliveTheirSender(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		sender, holder, late := c.three()
		c.ok(holder.Assume(c.ctx, vnode.Of(1)), sendNumbers(c.ctx, sender, 1, 100), sendNumbers(c.ctx, sender, 2, 100))
		got := streams{}
		c.ok(c.leave(c.ctx, "a"), got.receive(c.ctx, holder, 40), c.leave(c.ctx, "b"))
		c.ok(late.Assume(c.ctx, vnode.Of(1, 2)), got.receive(c.ctx, late, 160))
		c.receivesNothing(late)
	})
}

func TestMessagesOutliveTheSpacesOnlyProcess(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.Mesh("a", "b")
		c.ok(sendNumbers(c.ctx, c.open("a"), 1, 100), c.leave(c.ctx, "a"))
		c.Start("c", c.nodes["b"].Node)
		c.ok(c.leave(c.ctx, "b")) // which never opened the space
		s := c.open("c")
		if len(s.Processes()) != 1 {
			t.Errorf("the processes are %+v", s.Processes())
		}
		c.ok(s.Assume(c.ctx, vnode.Of(1)), streams{}.receive(c.ctx, s, 100))
	})
}

func TestLastNodeSaysWhatItGivesUp(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		c.ok(c.spaces("a")[0].Send(c.ctx, 1, 0, nil))
		c.fails(c.leave(c.ctx, "a"), vnode.ErrUndelivered)
	})
}

func TestAllButOneLeaveAtOnce(t *testing.T) {
	names := []string{"a", "b", "c", "d", "e", "f"}
	const each = 20
	for _, tc := range []struct {
		name, stays string
		opens       bool // whether that node is in the space meanwhile
	}{{"the founder stays", "a", true}, {"the youngest stays", "f", true}, {"an outsider stays", "f", false}} {
		t.Run(tc.name, func(t *testing.T) {
			simulate(t, func(t *testing.T, c *cluster) {
				c.Mesh(names...)
				var leavers []string
				var wg sync.WaitGroup
				for i, name := range names {
					if name == tc.stays {
						if tc.opens {
							c.open(name)
						}
						continue
					}
					s := c.open(name)
					leavers = append(leavers, name)
					c.ok(s.Assume(c.ctx, vnode.Of(vnode.ID(i))))
					for to := range vnode.ID(10) {
						c.ok(sendNumbers(c.ctx, s, to, each))
					}
					if tc.opens {
						wg.Go(func() {
							if err := handOver(c.ctx, s); err != nil {
								t.Error(err)
							}
						})
					}
				}
				c.settle()
				for _, name := range leavers {
					wg.Go(func() {
						if err := c.leave(c.ctx, name); err != nil {
							t.Error(err)
						}
					})
				}
				wg.Wait()

				s := c.open(tc.stays)
				for opened := (vnode.Set{}); !opened.Equal(s.Held()); {
					opened = opened.Union(must(s.Recv(c.ctx, 1)).Moved)
				}
				if tc.opens && s.Held().Len() != uint64(len(leavers)) {
					t.Errorf("the last process was handed %v", s.Held())
				}
				c.ok(s.Assume(c.ctx, vnode.Range(0, 10).Subtract(s.Held())), streams{}.receive(c.ctx, s, len(leavers)*10*each))
				c.receivesNothing(s)
			})
		})
	}
}

func TestCrashedHolder(t *testing.T) {
	for victim, role := range []string{"the leader", "its successor"} {
		t.Run(role, func(t *testing.T) {
			simulate(t, func(t *testing.T, c *cluster) {
				names := []string{"a", "b", "c"}
				spaces := c.spaces(names...)
				holder, heir, sender := spaces[victim], spaces[1-victim], spaces[2]
				events := c.watch(sender)
				c.ok(holder.Assume(c.ctx, vnode.Of(1)), holder.Send(c.ctx, heir.Self(), 0, []byte("last words")), holder.Flush(c.ctx))
				c.ok(sender.Send(c.ctx, 1, 0, make([]byte, credit)), sender.Flush(c.ctx))
				blocked := c.blocks(func() error { return sender.Send(c.ctx, 1, 0, []byte("next")) })

				c.crash(names[victim])
				c.isClosed(holder)
				c.ok(sender.Assume(c.ctx, vnode.Of(2)), <-blocked)
				if e := c.sees(events, vnode.Failed, names[victim]); !e.IDs.Equal(vnode.Of(1)) {
					t.Errorf("saw %+v", e)
				}
				if e := c.sees(events, vnode.Undelivered, ""); e.Messages != 1 || !e.IDs.Equal(vnode.Of(1)) {
					t.Errorf("saw %+v", e)
				}
				c.ok(heir.Assume(c.ctx, vnode.Of(1)))
				c.receives(heir, heir.Self(), "last words")
				c.receives(heir, 1, "next")
				c.receivesNothing(heir)
			})
		})
	}
}

func TestOpenOutlastsACrashedMember(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.Mesh("a", "b", "c")
		c.open("a")
		b := c.open("b")
		c.crash("a")
		s := c.open("c")
		if got := s.Processes(); len(got) != 2 || got[0].Self != b.Self() {
			t.Errorf("the processes are %+v", got)
		}
	})
}

func TestStreamsSurviveBrokenLinks(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		sender, giver, taker := c.three()
		const moves, each = 20, 50
		c.ok(giver.Assume(c.ctx, vnode.Of(1)), sendNumbers(c.ctx, sender, 1, moves*each))
		got := streams{}
		for i := range moves {
			c.ok(got.receive(c.ctx, giver, each))
			if i%5 == 0 {
				c.Break("a", "b")
				c.Break("b", "c")
			}
			c.ok(giver.Transfer(c.ctx, vnode.Of(1), taker.Self(), 1, nil))
			must(taker.Recv(c.ctx, 1))
			giver, taker = taker, giver
		}
		c.receivesNothing(giver)
	})
}

func TestLeaveSaysWhatItWaitsFor(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, _, leaver := c.three()
		waitsFor := func(want string) {
			t.Helper()
			c.settle()
			if got := c.nodes["c"].host.Waiting(); !slices.Equal(got, []string{want + ` (space "test")`}) {
				t.Fatalf("the leave waits for %q, want %q", got, want)
			}
		}
		c.ok(leaver.Assume(c.ctx, vnode.Of(1, 2)), leaver.Send(c.ctx, a.Self()+1, 0, nil))
		through := make(chan struct{})
		watched := c.blocks(func() error {
			for e := range leaver.Watch(c.ctx) {
				if e.Kind == vnode.Leaving {
					<-through
				}
			}
			return nil
		})
		ctx, cancel := context.WithTimeout(c.ctx, time.Second)
		defer cancel()
		left := c.blocks(func() error { return c.leave(ctx, "c") })
		waitsFor("the app to hand over 2 IDs")
		c.ok(leaver.Release(c.ctx, vnode.Of(1, 2)))
		waitsFor("a watcher to get through its events")
		c.between("b", "ac", c.Stall)
		close(through)
		waitsFor("other processes to take over 1 unread message")
		if err := <-left; err == nil || !strings.Contains(err.Error(), "gave up waiting for other processes to take over 1 unread message") {
			t.Errorf("the leave ended with: %v", err)
		}
		c.ok(<-watched)
	})
}

func TestCloseReportsMessagesLostWithTheirHeir(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		_, heir, leaver := c.three()
		c.ok(heir.Assume(c.ctx, vnode.Of(1)), leaver.Send(c.ctx, 1, 0, nil), leaver.Flush(c.ctx))
		c.between("b", "ac", c.Stall)
		closed := c.blocks(func() error { return leaver.Close(c.ctx) })
		c.crash("b")
		c.fails(<-closed, vnode.ErrUndelivered)
	})
}

package vnode_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
)

// In these tests a side is a string of its nodes' names.

func (c *cluster) between(side, other string, do func(a, b string)) {
	for _, a := range side {
		for _, b := range other {
			do(string(a), string(b))
		}
	}
}

// part cuts the sides off from each other, and waits until each has noticed.
func (c *cluster) part(sides ...string) {
	for i, side := range sides {
		c.between(side, strings.Join(sides[:i], ""), c.Cut)
	}
	for _, side := range sides {
		for name := range strings.SplitSeq(side, "") {
			clustertest.Eventually(c.t, name+" has given the other sides up", func() bool {
				return len(c.nodes[name].Members.Members()) == len(side)
			})
		}
	}
	c.settle()
}

func (c *cluster) spacesOf(names string) map[rune]*vnode.Space {
	spaces := map[rune]*vnode.Space{}
	for i, s := range c.spaces(strings.Split(names, "")...) {
		spaces[rune(names[i])] = s
	}
	return spaces
}

// evicted waits until a process is evicted.
func (c *cluster) evicted(s *vnode.Space) {
	c.t.Helper()
	_, err := s.Recv(c.ctx, 99)
	c.fails(err, vnode.ErrEvicted)
}

// areOneSpace demands that the processes, and no others, are one working space.
func (c *cluster) areOneSpace(spaces map[rune]*vnode.Space) {
	c.t.Helper()
	c.Converge()
	time.Sleep(15 * time.Second) // simulated, and longer than anything is held back
	for name, s := range spaces {
		if got := s.Processes(); len(got) != len(spaces) {
			c.t.Fatalf("%c has the processes %+v", name, got)
		}
		for _, other := range spaces {
			c.ok(s.Send(c.ctx, other.Self(), 0, []byte("hello")))
			c.receives(other, other.Self(), "hello")
		}
	}
}

func TestSmallerSideIsEvicted(t *testing.T) {
	for _, tc := range []struct{ larger, smaller string }{{"abc", "de"}, {"cde", "ab"}, {"bcde", "a"}} {
		t.Run(tc.smaller, func(t *testing.T) {
			simulate(t, func(t *testing.T, c *cluster) {
				spaces := c.spacesOf("abcde")
				winner, loser := spaces[rune(tc.larger[0])], spaces[rune(tc.smaller[0])]
				c.ok(loser.Assume(c.ctx, vnode.Of(1)))
				c.settle()
				events := c.watch(winner)
				c.part(tc.larger, tc.smaller)

				var lost vnode.Set
				for range tc.smaller {
					e := <-events
					if lost = lost.Union(e.IDs); e.Kind != vnode.Failed {
						t.Fatalf("saw %+v", e)
					}
				}
				c.ok(winner.Assume(c.ctx, lost), loser.Send(c.ctx, 2, 0, make([]byte, credit)))
				blocked := []<-chan error{
					c.blocks(func() error { return loser.Send(c.ctx, 2, 0, nil) }),
					c.blocks(func() error { return loser.Flush(c.ctx) }),
					c.blocks(func() (err error) {
						for _, err = range loser.Watch(c.ctx) { // only its end matters
						}
						return err
					}),
				}

				c.between(tc.larger, tc.smaller, c.Heal)
				for _, call := range blocked {
					c.fails(<-call, vnode.ErrEvicted)
				}
				for _, name := range tc.smaller {
					c.evicted(spaces[name])
					c.allFail(spaces[name], vnode.ErrEvicted)
					spaces[name] = c.open(string(name))
				}
				c.areOneSpace(spaces)
				c.holds(winner, vnode.Of(1))
				c.ok(winner.Assume(c.ctx, vnode.Of(2)))
				c.receivesNothing(winner)
			})
		})
	}
}

func TestLowestIdentityBreaksATie(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		spaces := c.spacesOf("abcd")
		lowest := slices.MinFunc(c.Nodes(), func(a, b *clustertest.Node) int { return a.Net.ID().Compare(b.Net.ID()) })
		c.part("ab", "cd")
		c.between("ab", "cd", c.Heal)
		losers := "ab"
		if strings.Contains(losers, lowest.Name) {
			losers = "cd"
		}
		for _, name := range losers {
			c.evicted(spaces[name])
			delete(spaces, name)
		}
		c.areOneSpace(spaces)
	})
}

func TestThreeSidesHealPairByPair(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		spaces := c.spacesOf("abcdefg")
		c.part("a", "bc", "defg")
		c.between("a", "bc", c.Heal)
		c.evicted(spaces['a'])
		spaces['a'] = c.open("a")
		c.between("abc", "defg", c.Heal)
		for _, name := range "abc" {
			c.evicted(spaces[name])
			spaces[name] = c.open(string(name))
		}
		c.areOneSpace(spaces)
	})
}

// Each app opens the space again whenever it is evicted, also while sides remain.
func TestAppsThatOpenAgainEndInOneSpace(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		const names = "abcdefgh"
		spaces := c.spacesOf(names)
		c.part(strings.Split(names, "")...)
		var apps sync.WaitGroup
		var mu sync.Mutex
		for _, name := range names {
			apps.Go(func() {
				for {
					s := c.open(string(name))
					var e vnode.Event
					var err error
					for e, err = range s.Watch(c.ctx) {
						if len(e.Processes) == len(names) {
							mu.Lock()
							defer mu.Unlock()
							spaces[name] = s
							return
						}
					}
					if !errors.Is(err, vnode.ErrEvicted) {
						t.Errorf("%c: %v", name, err)
						return
					}
				}
			})
		}
		c.between(names, names, c.Heal)
		apps.Wait()
		c.areOneSpace(spaces)
	})
}

func TestSpaceFoundedTwice(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		c.Mesh("a", "b", "c")
		first := c.open("a")
		c.part("a", "bc")
		spaces := map[rune]*vnode.Space{'b': c.open("b"), 'c': c.open("c")}
		c.between("a", "bc", c.Heal)
		c.evicted(first)
		c.areOneSpace(spaces)
	})
}

func TestMailHolderGivesWayToAnApp(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		c.Mesh("a", "b", "c")
		c.part("ab", "c")
		c.ok(c.open("a").Send(c.ctx, 1, 0, nil), c.leave(c.ctx, "a"))
		spaces := map[rune]*vnode.Space{'c': c.open("c")}
		c.Heal("b", "c")
		c.areOneSpace(spaces)
		spaces['b'] = c.open("b")
		c.areOneSpace(spaces)
	})
}

func TestLeaverThatIsEvictedSaysSo(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		spaces := c.spacesOf("abc")
		c.ok(spaces['a'].Assume(c.ctx, vnode.Of(1)))
		c.part("a", "bc")
		c.watch(spaces['a']) // which never hands over
		left := c.blocks(func() error { return c.leave(c.ctx, "a") })
		c.between("a", "bc", c.Heal)
		c.fails(<-left, vnode.ErrEvicted)
	})
}

// The two leaders have no link, and nodes see each other return at different times.
func TestOneLinkHealsAPartition(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		spaces := c.spacesOf("abcde")
		c.part("abc", "de")
		c.Heal("c", "e")
		for _, name := range "de" {
			c.evicted(spaces[name])
			spaces[name] = c.open(string(name))
		}
		c.areOneSpace(spaces)
	})
}

package discovery_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

// eventLog records, for every node of a cluster, the changes and the messages that it
// received, in order.
type eventLog struct {
	mu      sync.Mutex
	entries map[*clustertest.Node]map[peer.ID][]string
}

func logEvents(c *clustertest.Cluster) *eventLog {
	d := &eventLog{entries: map[*clustertest.Node]map[peer.ID][]string{}}
	c.Setup = func(n *clustertest.Node) {
		n.Members.Subscribe(func(m discovery.Member) { d.note(n, m.ID, m.State.String()) })
		n.Net.Handle(routing.ChannelSpace, routing.Handler{Receive: func(from peer.ID, head, _ []byte) { d.note(n, from, string(head)) }})
	}
	return d
}

func (d *eventLog) note(n *clustertest.Node, about peer.ID, what string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.entries[n] == nil {
		d.entries[n] = map[peer.ID][]string{}
	}
	d.entries[n][about] = append(d.entries[n][about], what)
}

func (d *eventLog) read(n *clustertest.Node, about peer.ID) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.entries[n][about], " ")
}

// expect waits until n's entries about another node end as want does.
func (d *eventLog) expect(t *testing.T, n *clustertest.Node, about peer.ID, want string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("%s has noted %q", n.Name, d.read(n, about))
		}
	}()
	clustertest.Eventually(t, fmt.Sprintf("%s notes %q", n.Name, want), func() bool { return strings.HasSuffix(d.read(n, about), want) })
}

func (d *eventLog) expectNoFailure(t *testing.T) {
	t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	for n, entries := range d.entries {
		for id, notes := range entries {
			if slices.Contains(notes, "failed") {
				t.Errorf("%s noted of %s: %v", n.Name, id.Short(), notes)
			}
		}
	}
}

func say(from, to *clustertest.Node, word string) {
	from.Net.Send(to.Net.ID(), routing.ChannelSpace, []byte(word), nil)
}

func leaveAtOnce(t *testing.T, nodes []*clustertest.Node) {
	var wg sync.WaitGroup
	for _, n := range nodes {
		wg.Go(func() {
			if err := n.Leave(); err != nil {
				t.Errorf("%s leaves: %v", n.Name, err)
			}
		})
	}
	wg.Wait()
}

func TestAJoinerAndItsSeedKnowEachOtherAtOnce(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		chain := c.Chain("a", "b", "c")
		c.Cut("d", "a")
		c.Cut("d", "b")
		c.Workers = 3
		joiner := c.Start("d", chain[2])

		if got := len(joiner.Members.Members()); got != 4 {
			t.Errorf("the joiner knows %d members, want 4", got)
		}
		if !slices.ContainsFunc(chain[2].Members.Members(), func(m discovery.Member) bool {
			return m.Name == "d" && m.Workers == 3 && slices.Equal(m.Addrs, []string{joiner.Net.Addr()})
		}) {
			t.Errorf("the seed knows only %v", chain[2].Members.Members())
		}
		say(joiner, chain[0], "hello")
		if err := joiner.Net.Flush(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := d.read(chain[0], joiner.Net.ID()); !strings.Contains(got, "hello") {
			t.Errorf("the far end noted %q", got)
		}
		if route, _ := joiner.Net.Route(chain[0].Net.ID()); route.Hops != 3 || route.Link != "relay" {
			t.Errorf("the route to the far end is %+v", route)
		}
	})
}

func TestASmallClusterBecomesAFullMeshAndStaysQuiet(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		nodes := c.Mesh("a", "b", "c", "d", "e")
		time.Sleep(time.Minute)
		for _, n := range nodes {
			for _, other := range nodes {
				if route, _ := n.Net.Route(other.Net.ID()); other != n && route.Hops != 1 {
					t.Errorf("%s reaches %s by %+v", n.Name, other.Name, route)
				}
				if got := d.read(n, other.Net.ID()); got != "alive" {
					t.Errorf("%s noted %q of %s", n.Name, got, other.Name)
				}
			}
		}
	})
}

func TestAllButOneLeaveAtOnce(t *testing.T) {
	names := strings.Fields("a b c d e f g h")
	for shape, start := range map[string]func(*clustertest.Cluster, ...string) []*clustertest.Node{
		"mesh": (*clustertest.Cluster).Mesh, "chain": (*clustertest.Cluster).Chain,
	} {
		t.Run(shape, func(t *testing.T) {
			clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
				d := logEvents(c)
				nodes := start(c, names...)
				leavers, stayer := nodes[:7], nodes[7]
				for _, n := range leavers {
					n.Members.SetLeaving()
					d.expect(t, stayer, n.Net.ID(), "leaving")
					say(n, stayer, "bye")
				}
				began := time.Now()
				leaveAtOnce(t, leavers)
				if took := time.Since(began); took > time.Second {
					t.Errorf("the leaves waited %v for timers", took)
				}
				time.Sleep(time.Minute)
				for _, n := range leavers {
					d.expect(t, stayer, n.Net.ID(), "alive leaving bye left")
				}
				d.expectNoFailure(t)
			})
		})
	}
}

func TestEveryNodeIsReplacedInTurn(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		nodes := c.Mesh("a", "b", "c")
		for i := range 8 {
			gone := nodes[0]
			leaveAtOnce(t, nodes[:1])
			began := time.Now()
			joiner := c.Start(fmt.Sprint("new", i), nodes[1+i%2])
			if took := time.Since(began); took >= time.Second {
				t.Errorf("the join waited %v", took)
			}
			nodes = append(nodes[1:], joiner)
			c.Converge()
			if got := d.read(joiner, gone.Net.ID()); got != "" {
				t.Errorf("the joiner noted %q of a node that had left", got)
			}
			say(joiner, gone, "too late")
			d.expect(t, joiner, gone.Net.ID(), "left")
		}
		time.Sleep(time.Minute)
		c.Converge()
		d.expectNoFailure(t)
	})
}

func TestACrashIsReportedEverywhere(t *testing.T) {
	for name, tc := range map[string]struct {
		crash  func(*clustertest.Cluster, *clustertest.Node)
		within time.Duration
	}{
		"killed": {func(_ *clustertest.Cluster, n *clustertest.Node) { n.Kill() }, 5 * time.Second},
		"silent": {func(c *clustertest.Cluster, _ *clustertest.Node) { c.Stall("c", "d") }, 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
				d := logEvents(c)
				nodes := c.Chain("a", "b", "c", "d")
				began := time.Now()
				tc.crash(c, nodes[3])
				say(nodes[0], nodes[3], "lost")
				if err := nodes[0].Net.Flush(t.Context()); err != nil {
					t.Errorf("flush: %v", err)
				}
				for _, n := range nodes[:3] {
					d.expect(t, n, nodes[3].Net.ID(), "alive suspect failed")
				}
				if took := time.Since(began); took > tc.within {
					t.Errorf("it took %v of simulated time, want at most %v", took, tc.within)
				}
			})
		})
	}
}

func TestAShortOutageEvictsNobody(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		nodes := c.Chain("a", "b", "c")
		for i, outage := range []func(a, b string){c.Stall, c.Cut} {
			outage("b", "c")
			word := fmt.Sprint("word", i)
			say(nodes[0], nodes[2], word)
			time.Sleep(3 * time.Second)
			c.Heal("b", "c")
			time.Sleep(time.Minute)
			if got := d.read(nodes[2], nodes[0].Net.ID()); strings.Count(got, word) != 1 {
				t.Errorf("c noted %q", got)
			}
		}
		d.expectNoFailure(t)
	})
}

func TestAPartitionHealsAndItsLossesAreReported(t *testing.T) {
	for _, length := range []time.Duration{6 * time.Second, 20 * time.Second, 5 * time.Minute} {
		t.Run(length.String(), func(t *testing.T) {
			clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
				d := logEvents(c)
				nodes := c.Chain("a", "b", "c", "d")
				first, last := nodes[0], nodes[3]
				c.Cut("b", "c")
				say(first, last, "lost")
				time.Sleep(length)
				c.Heal("b", "c")
				c.Converge()
				say(first, last, "again")
				d.expect(t, last, first.Net.ID(), "alive suspect failed alive again")
				d.expect(t, first, last.Net.ID(), "alive suspect failed alive")
			})
		})
	}
}

func TestANodeLearnsThatItWasGivenUp(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		nodes := c.Mesh("a", "b")
		a, b := nodes[0], nodes[1]
		a.Net.Sever(b.Net.ID())
		say(a, b, "held")
		a.Net.Admit(b.Net.ID())
		say(a, b, "again")
		d.expect(t, b, a.Net.ID(), "alive failed alive held again")
		say(b, a, "reply")
		d.expect(t, a, b.Net.ID(), "alive reply")
	})
}

func TestAnUnknownAddresseeIsReportedFailed(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		a, nobody := c.Start("a", nil), peer.ID{1}
		a.Net.Send(nobody, routing.ChannelSpace, nil, nil)
		time.Sleep(time.Minute)
		if got := d.read(a, nobody); got != "failed" {
			t.Errorf("a noted %q", got)
		}
	})
}

func TestALeaveThatCannotFlushSaysNoGoodbye(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		nodes := c.Chain("a", "b", "c")
		c.Stall("b", "c")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := nodes[0].Members.Leave(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Leave: %v", err)
		}
		nodes[0].Kill()
		d.expect(t, nodes[1], nodes[0].Net.ID(), "leaving failed")
	})
}

func TestJoinSkipsSeedsThatDoNotWork(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		a, b, mute := c.Start("a", nil), c.Start("b", nil), c.Start("mute", nil)
		c.Stall("b", "mute")
		began := time.Now()
		if err := b.Members.Join(t.Context(), []string{"127.0.0.1:1", mute.Net.Addr(), b.Net.Addr(), a.Net.Addr()}); err != nil {
			t.Fatal(err)
		}
		if got, took := len(b.Members.Members()), time.Since(began); got != 2 || took > time.Second {
			t.Errorf("b knows %d members after %v", got, took)
		}
	})
}

func TestACanceledSubscriberHearsNoMore(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		a := c.Start("a", nil)
		var names []string
		cancel := a.Members.Subscribe(func(m discovery.Member) { names = append(names, m.Name) })
		c.Start("b", a)
		cancel()
		c.Start("c", a)
		if !slices.Equal(names, []string{"a", "b"}) {
			t.Errorf("it heard of %v", names)
		}
	})
}

// This one runs in real time, so that joins, dials and goodbyes overlap.
func TestNodesThatHaveJustJoinedLeaveAtOnce(t *testing.T) {
	c := clustertest.New(t)
	d := logEvents(c)
	c.Start("stayer", nil)
	var leavers []*clustertest.Node
	for i := range 7 {
		leavers = append(leavers, c.Start(fmt.Sprint("leaver", i), c.Nodes()[i/2]))
	}
	leaveAtOnce(t, leavers)
	c.Converge()
	d.expectNoFailure(t)
}

func TestAJoinerNeverTakesALeaverForStaying(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		nodes := c.Chain("a", "b", "leaver")
		leaver := nodes[2]
		leaver.Members.SetLeaving()
		d.expect(t, nodes[0], leaver.Net.ID(), "leaving")
		c.Cut("far", "leaver")
		for name, seed := range map[string]*clustertest.Node{"far": nodes[0], "near": leaver} {
			joiner := c.Start(name, seed)
			c.Converge()
			if notes := d.read(joiner, leaver.Net.ID()); notes != "leaving" {
				t.Errorf("%s has noted %q", name, notes)
			}
		}
	})
}

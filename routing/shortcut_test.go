package routing_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing/peer"
)

func numbered(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func hops(from, to *clustertest.Node) int {
	route, _ := from.Net.Route(to.Net.ID())
	return route.Hops
}

// pass lets simulated time go by.
func pass(d time.Duration) { time.Sleep(d) }

func distantFrom(t *testing.T, from *clustertest.Node, nodes []*clustertest.Node) *clustertest.Node {
	i := slices.IndexFunc(nodes, func(n *clustertest.Node) bool { return hops(from, n) > 1 })
	if i < 0 {
		t.Fatalf("%s has a link to everybody", from.Name)
	}
	return nodes[i]
}

func TestShortcutsOpenForTrafficAndCloseWhenIdle(t *testing.T) {
	simulate(t, func(t *testing.T, c *clustertest.Cluster, s *streams) {
		nodes := c.Mesh(numbered("n", 30)...)
		pass(2 * time.Minute)
		for _, n := range nodes {
			if all, backbone := n.Net.Links(); all != backbone || all < 4 || all > 16 {
				t.Errorf("with nothing but gossip, %s has %d links, %d in the backbone", n.Name, all, backbone)
			}
		}
		a := nodes[len(nodes)-1]
		b := distantFrom(t, a, nodes)

		s.send(a.Net, b.Net, 1) // the first body is a large one
		s.finish(a.Net)
		pass(10 * time.Second)
		if hops(a, b) != 1 || hops(b, a) != 1 {
			t.Fatalf("after traffic the two are %d and %d hops apart", hops(a, b), hops(b, a))
		}
		pass(2 * time.Minute)
		if hops(a, b) < 2 {
			t.Errorf("the idle shortcut is still there, or the route is gone: %d hops", hops(a, b))
		}

		for range 100 {
			s.send(a.Net, b.Net, 3)
			pass(time.Second)
		}
		s.finish(a.Net)
		if hops(a, b) != 1 {
			t.Errorf("a trickle of messages takes %d hops", hops(a, b))
		}
	})
}

func TestANodeThatCannotBeDialledDialsBack(t *testing.T) {
	simulate(t, func(t *testing.T, c *clustertest.Cluster, s *streams) {
		nodes := c.Mesh(numbered("n", 30)...)
		c.Wall("walled")
		walled := c.Start("walled", nodes[0])
		pass(time.Minute)
		open := distantFrom(t, walled, nodes)

		s.send(open.Net, walled.Net, 100)
		s.finish(open.Net)
		pass(10 * time.Second)
		if hops(open, walled) != 1 {
			t.Errorf("the path has %d hops", hops(open, walled))
		}
	})
}

// The ends of a chain can both reach a bridge, but only since the backbone has
// given up on that.
func TestTwoThatCanReachAThirdTalkThroughIt(t *testing.T) {
	simulate(t, func(t *testing.T, c *clustertest.Cluster, s *streams) {
		chain := c.Chain(numbered("n", 12)...)
		a, bridge, b := chain[0], chain[5], chain[11]
		pass(10 * time.Minute)
		if _, err := a.Net.Ping(t.Context(), bridge.Net.ID()); err != nil {
			t.Fatal(err)
		}
		c.Heal(a.Name, bridge.Name)
		c.Heal(b.Name, bridge.Name)
		// A dial that has just failed, as that one or any of the backbone's, counts for so long.
		pass(5 * time.Second)

		path, err := a.Net.Ping(t.Context(), b.Net.ID())
		if want := []peer.ID{a.Net.ID(), bridge.Net.ID(), b.Net.ID()}; err != nil || !slices.Equal(path.Nodes, want) || path.Link != "relay" {
			t.Fatalf("the path is %+v (%v), want %v", path, err, want)
		}

		// The stream outlives the far half of that path, and then the near half.
		for _, end := range []*clustertest.Node{b, a} {
			s.send(a.Net, b.Net, 500)
			c.Cut(end.Name, bridge.Name)
			s.send(a.Net, b.Net, 500)
			s.finish(a.Net)
		}
		clustertest.Eventually(t, "the path is the chain again", func() bool { return hops(a, b) == len(chain)-1 })
	})
}

func TestPingNeedsARoute(t *testing.T) {
	simulate(t, func(t *testing.T, c *clustertest.Cluster, _ *streams) {
		a := c.Start("a", nil)
		if path, err := a.Net.Ping(t.Context(), a.Net.ID()); err != nil || len(path.Nodes) != 1 {
			t.Errorf("the path to itself is %+v (%v)", path, err)
		}
		if _, err := a.Net.Ping(t.Context(), peer.ID{1}); err == nil || err.Error() != "there is no route to the node" {
			t.Errorf("a ping to nobody: %v", err)
		}
	})
}

package control

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
)

var crowd = flag.Int("crowd", 24, "the nodes of the cluster that is polled")

// serveAll gives each of the cluster's nodes a server, which it returns by name.
func serveAll(t *testing.T, c *clustertest.Cluster, parts ...Inspector) map[string]*Server {
	servers := map[string]*Server{}
	c.Setup = func(n *clustertest.Node) {
		s := serve(n.Net, n.Members, &fakeJobs{}, func() {})
		s.HandleInspect(parts...)
		servers[n.Name] = s
		t.Cleanup(func() {
			n.Kill()
			s.Close()
		})
	}
	return servers
}

func shortcuts(t *testing.T, c inspect.Cluster) (ends int) {
	for _, n := range c.Nodes {
		if n.Snapshot == nil {
			t.Fatalf("%s is silent", n.Name)
		}
		for _, l := range n.Snapshot.Links {
			if !l.Backbone {
				ends++
			}
		}
	}
	return ends
}

func TestPollingOpensNoShortcutAndKeepsNoneOpen(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		servers := serveAll(t, c)
		var names []string
		for i := range *crowd {
			names = append(names, fmt.Sprint("n", i))
		}
		nodes := c.Mesh(names...)
		seed := nodes[len(nodes)-1]
		poll := func() inspect.Cluster {
			cluster, err := servers[seed.Name].Inspect(t.Context(), inspect.Query{})
			check(t, err)
			return cluster
		}
		far := slices.IndexFunc(nodes, func(n *clustertest.Node) bool {
			route, _ := seed.Net.Route(n.Net.ID())
			return route.Hops > 1
		})
		if far < 0 {
			t.Fatal("the seed has a link to every node already")
		}
		_, err := seed.Net.Ping(t.Context(), nodes[far].Net.ID())
		if check(t, err); shortcuts(t, poll()) == 0 {
			t.Fatal("the shortcut of a ping does not show")
		}
		for range 40 { // well beyond the life of an idle link
			time.Sleep(2 * time.Second)
			poll()
		}
		if last := poll(); shortcuts(t, last) > 0 || len(last.Relays) > 0 {
			t.Errorf("polling has left %d ends of shortcuts, and the relays %v", shortcuts(t, last), last.Relays)
		}
	})
}

func TestRelaysAreTracedAndSilenceIsPartial(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		servers := serveAll(t, c)
		nodes := c.Chain("a", "b", "c", "d")
		id := func(i int) string { return nodes[i].Net.ID().String() }
		look := func() inspect.Cluster {
			cluster, err := servers["b"].Inspect(t.Context(), inspect.Query{Timeout: time.Second})
			check(t, err)
			return cluster
		}
		clustertest.Eventually(t, "no pair flows", func() bool { time.Sleep(time.Second); return len(look().Relays) == 0 })
		nodes[0].Net.Send(nodes[3].Net.ID(), routing.ChannelSpace, nil, make([]byte, 1000))
		check(t, nodes[0].Net.Flush(t.Context()))
		began := time.Now()
		relays := look().Relays
		if len(relays) != 1 || relays[0].From != id(0) || relays[0].To != id(3) || !slices.Equal(relays[0].Via, []string{id(1), id(2)}) {
			t.Errorf("the relays are %v, want those from a to d", relays)
		}
		if time.Since(began) > 0 {
			t.Errorf("a gathering waited %v, though all had answered", time.Since(began))
		}

		c.Stall("c", "d")
		var silent []string
		for _, n := range look().Nodes {
			if n.Snapshot == nil {
				silent = append(silent, n.Name)
			}
		}
		if took := time.Since(began); !slices.Equal(silent, []string{"d"}) || took != time.Second {
			t.Errorf("after %v, %v are silent; want d, after a second", took, silent)
		}
	})
}

func TestStacksThatOutgrowADatagramAreCutShort(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		servers := serveAll(t, c, func(_ context.Context, q inspect.Query, s *inspect.Snapshot) {
			var b strings.Builder
			for q.Stacks != "" && b.Len() < 2<<20 {
				b.WriteString(rand.Text() + "\n\n")
			}
			s.Stacks += b.String()
		})
		c.Mesh("a", "b")
		cluster, err := servers["a"].Inspect(t.Context(), inspect.Query{Stacks: "b"})
		check(t, err)
		if s := cluster.Nodes[1].Snapshot; s == nil || !strings.HasPrefix(s.Stacks, "goroutine ") || !strings.HasSuffix(s.Stacks, "left out)\n") {
			t.Error("b has not answered with the first of its stacks")
		}
		if cluster.Nodes[0].Snapshot.Stacks != "" {
			t.Error("a has answered with stacks that were not asked for")
		}
		if _, err := servers["a"].Inspect(t.Context(), inspect.Query{Stacks: "z"}); err == nil || !strings.Contains(err.Error(), `"z"`) {
			t.Errorf("the stacks of nobody: %v", err)
		}
	})
}

// Package clustertest starts clusters on a network in memory, for tests.
//
// A node is a real overlay and membership, with real TLS. Tests can run in real
// time with [New], or in the simulated time of testing/synctest with [Run].
package clustertest

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/sim/memnet"
	"github.com/phx-grid/phx/routing"
)

// Token is that of every cluster.
const Token = "the token of the tests"

// waitLimit bounds every wait.
const waitLimit = time.Minute

// Cluster is the nodes of one test. Its network's hosts have the nodes' names,
// so c.Cut("a", "b") parts two nodes, also before they exist.
type Cluster struct {
	*memnet.Network
	// Setup, if set, is called with each node before its overlay starts. It is the
	// place to set handlers and to build the layers above.
	Setup func(*Node)
	// Workers is what new nodes advertise. It begins as 1.
	Workers int
	// Traits are those of new nodes.
	Traits discovery.Traits

	t     testing.TB
	mu    sync.Mutex
	nodes []*Node
}

// Node is a member. It is closed at the end of the test.
type Node struct {
	Name    string
	Net     *routing.Overlay
	Members *discovery.Membership
	// Logger writes to the test's log if PHX_TEST_LOG is set.
	Logger *slog.Logger

	cluster *Cluster
}

// New returns a cluster with no nodes, whose hosts can all reach each other.
func New(t testing.TB) *Cluster { return &Cluster{Network: memnet.New(), Workers: 1, t: t} }

// Run calls f in a synctest bubble, where timeouts take no time.
func Run(t *testing.T, f func(*testing.T, *Cluster)) {
	defer guardTimers()()
	synctest.Test(t, func(t *testing.T) { f(t, New(t)) })
}

// Start starts a node and joins it through seed. With nil it founds a cluster.
func (c *Cluster) Start(name string, seed *Node) *Node {
	c.t.Helper()
	n := &Node{Name: name, cluster: c, Logger: slog.New(slog.DiscardHandler)}
	if os.Getenv("PHX_TEST_LOG") != "" {
		n.Logger = slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: slog.LevelDebug})).With("node", name)
	}
	var err error
	if n.Net, err = routing.New(routing.Config{Token: Token, Network: c.Host(name), Logger: n.Logger}); err != nil {
		c.t.Fatal(err)
	}
	if n.Members, err = discovery.New(n.Net, discovery.Config{Name: name, Workers: c.Workers, Traits: c.Traits, Logger: n.Logger}); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(n.Kill)
	c.mu.Lock()
	c.nodes = append(c.nodes, n)
	c.mu.Unlock()

	if c.Setup != nil {
		c.Setup(n)
	}
	n.Net.Start()
	if seed != nil {
		if err := n.Members.Join(c.t.Context(), []string{seed.Net.Addr()}); err != nil {
			c.t.Fatalf("%s joins through %s: %v", name, seed.Name, err)
		}
	}
	return n
}

// Mesh starts nodes that join through the first, and waits until all know all.
func (c *Cluster) Mesh(names ...string) []*Node {
	c.t.Helper()
	nodes := []*Node{c.Start(names[0], nil)}
	for _, name := range names[1:] {
		nodes = append(nodes, c.Start(name, nodes[0]))
	}
	c.Converge()
	return nodes
}

// Chain starts nodes of which each can connect only to those beside it, and waits
// until all know all.
func (c *Cluster) Chain(names ...string) []*Node {
	c.t.Helper()
	nodes := []*Node{c.Start(names[0], nil)}
	for i, name := range names[1:] {
		for _, earlier := range names[:i] {
			c.Cut(earlier, name)
		}
		nodes = append(nodes, c.Start(name, nodes[i]))
	}
	c.Converge()
	return nodes
}

// Nodes returns the nodes that are running, the oldest first.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

// Converge waits until each running node has just the running nodes as members,
// and a route to each.
func (c *Cluster) Converge() {
	c.t.Helper()
	Eventually(c.t, "all nodes know each other", func() bool {
		nodes := c.Nodes()
		for _, n := range nodes {
			members := n.Members.Members()
			for _, other := range nodes {
				_, routed := n.Net.Route(other.Net.ID())
				known := slices.ContainsFunc(members, func(m discovery.Member) bool {
					return m.ID == other.Net.ID() && m.State != discovery.Suspect
				})
				if !routed || !known || len(members) != len(nodes) {
					return false
				}
			}
		}
		return true
	})
}

// Leave says goodbye and closes the node.
func (n *Node) Leave() error {
	defer n.Kill()
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	return n.Members.Leave(ctx)
}

// Kill closes the node without a goodbye.
func (n *Node) Kill() {
	n.Members.Close()
	n.Net.Close()
	c := n.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = slices.DeleteFunc(c.nodes, func(other *Node) bool { return other == n })
}

// Eventually waits until a condition holds, and fails the test after a minute.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(waitLimit); !holds(); <-poll.C {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain until %s", waitLimit, what)
		}
	}
}

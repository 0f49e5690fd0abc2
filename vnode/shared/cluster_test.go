package shared

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/internal/space"
	"github.com/phx-grid/phx/vnode"
)

var seeds = flag.Uint64("seeds", 6, "how many seeds to try")

// cluster is nodes on a network in memory, in simulated time.
type cluster struct {
	*clustertest.Cluster
	t     *testing.T
	ctx   context.Context // ends only when a test hangs
	nodes []*node
}

type node struct {
	*clustertest.Node
	host *space.Manager
}

// simulate calls f with so many nodes, whose names are their numbers.
func simulate(t *testing.T, nodes int, f func(*testing.T, *cluster)) {
	clustertest.Run(t, func(t *testing.T, inner *clustertest.Cluster) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		c := &cluster{Cluster: inner, t: t, ctx: ctx}
		c.Setup = func(n *clustertest.Node) {
			host := space.NewManager(n.Net, n.Members, n.Logger)
			c.nodes = append(c.nodes, &node{n, host})
			t.Cleanup(host.Close)
		}
		var names []string
		for i := range nodes {
			names = append(names, fmt.Sprint(i))
		}
		c.Mesh(names...)
		f(t, c)
	})
}

func (c *cluster) space(node int) *vnode.Space {
	s, err := c.nodes[node].host.Open("test")
	if err != nil {
		panic(err)
	}
	return (*vnode.Space)(s)
}

// open opens the array on nodes, and waits until the pages have stopped moving.
func (c *cluster) open(opts Options, nodes ...int) (arrays []*Array[int64]) {
	c.t.Helper()
	for _, n := range nodes {
		a, err := Open[int64](c.ctx, c.space(n), opts)
		c.ok(err)
		arrays = append(arrays, a)
	}
	c.settle()
	return arrays
}

// settle returns when all that can happen without a timeout has.
func (*cluster) settle() { time.Sleep(50 * time.Millisecond) }

// leave does what phoenix.Node.Leave does.
func (c *cluster) leave(node int) error {
	n := c.nodes[node]
	defer c.crash(node)
	n.Members.SetLeaving()
	if err := n.host.Leave(c.ctx); err != nil {
		return err
	}
	return n.Members.Leave(c.ctx)
}

func (c *cluster) crash(node int) {
	c.nodes[node].Kill()
	c.nodes[node].host.Close()
}

func (c *cluster) ok(errs ...error) {
	c.t.Helper()
	if err := errors.Join(errs...); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) set(a *Array[int64], i int, value int64) {
	c.t.Helper()
	c.ok(a.Write(c.ctx, i, []int64{value}))
}

func (c *cluster) get(a *Array[int64], i int) (int64, error) {
	var value [1]int64
	err := a.Read(c.ctx, i, value[:])
	return value[0], err
}

func (c *cluster) reads(a *Array[int64], i int, want int64) {
	c.t.Helper()
	if got, err := c.get(a, i); got != want || err != nil {
		c.t.Fatalf("element %d is %d, error %v; want %d", i, got, err, want)
	}
}

// homeOf returns the first elements of the pages whose home a is.
func homeOf(a *Array[int64]) (firsts []int) {
	for page := range a.p.space.Held().All() {
		firsts = append(firsts, int(page)*a.PageLen())
	}
	return firsts
}

func faults(a *Array[int64]) uint64 {
	a.p.mu.Lock()
	defer a.p.mu.Unlock()
	return a.p.cache.serial
}

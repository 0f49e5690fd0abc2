package vnode_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/internal/space"
	"github.com/phx-grid/phx/vnode"
)

// credit is what a sender may have unread at one process under one tag.
const credit = 8 << 20

// cluster is nodes on a network in memory, in simulated time. Its test fails if
// a goroutine outlives the nodes.
type cluster struct {
	*clustertest.Cluster
	t *testing.T
	// ctx ends only when a test hangs.
	ctx   context.Context
	nodes map[string]*node
}

type node struct {
	*clustertest.Node
	host *space.Manager
}

func simulate(t *testing.T, f func(*testing.T, *cluster)) {
	t.Parallel()
	clustertest.Run(t, func(t *testing.T, inner *clustertest.Cluster) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		c := &cluster{inner, t, ctx, map[string]*node{}}
		c.Setup = func(n *clustertest.Node) {
			c.nodes[n.Name] = &node{n, space.NewManager(n.Net, n.Members, n.Logger)}
			t.Cleanup(c.nodes[n.Name].host.Close)
		}
		f(t, c)
	})
}

// spaces starts a node for each name, and returns their processes of one space,
// the oldest first, once each knows all.
func (c *cluster) spaces(names ...string) (spaces []*vnode.Space) {
	c.Mesh(names...)
	for _, name := range names {
		spaces = append(spaces, c.open(name))
	}
	c.settle()
	return spaces
}

func (c *cluster) two() (a, b *vnode.Space) {
	s := c.spaces("a", "b")
	return s[0], s[1]
}

func (c *cluster) three() (a, b, d *vnode.Space) {
	s := c.spaces("a", "b", "c")
	return s[0], s[1], s[2]
}

func (c *cluster) open(name string) *vnode.Space {
	return (*vnode.Space)(must(c.nodes[name].host.Open("test")))
}

// leave does what phoenix.Node.Leave does.
func (c *cluster) leave(ctx context.Context, name string) error {
	n := c.nodes[name]
	defer c.crash(name)
	n.Members.SetLeaving()
	if err := n.host.Leave(ctx); err != nil {
		return err
	}
	return n.Members.Leave(ctx)
}

// crash takes the network away first, so that the others hear nothing.
func (c *cluster) crash(name string) {
	c.nodes[name].Kill()
	c.nodes[name].host.Close()
}

// settle returns when all that can happen without a timeout has: simulated time
// passes only while every goroutine waits.
func (*cluster) settle() { time.Sleep(50 * time.Millisecond) }

// briefly returns a context for a call that is expected to block.
func (c *cluster) briefly() context.Context {
	ctx, cancel := context.WithTimeout(c.ctx, 100*time.Millisecond)
	c.t.Cleanup(cancel)
	return ctx
}

// blocks starts a call, demands that it waits, and returns where its result goes.
func (c *cluster) blocks(call func() error) <-chan error {
	c.t.Helper()
	result := make(chan error, 1)
	go func() { result <- call() }()
	if c.settle(); len(result) > 0 {
		c.t.Fatalf("the call did not wait, and returned %v", <-result)
	}
	return result
}

func (c *cluster) ok(errs ...error) {
	c.t.Helper()
	if err := errors.Join(errs...); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) fails(err, want error) {
	c.t.Helper()
	if !errors.Is(err, want) {
		c.t.Fatalf("got error %v, want %v", err, want)
	}
}

func (c *cluster) holds(s *vnode.Space, want vnode.Set) {
	c.t.Helper()
	if !s.Held().Equal(want) {
		c.t.Fatalf("the process holds %v, want %v", s.Held(), want)
	}
}

// receives demands that the next message has that destination and text.
func (c *cluster) receives(s *vnode.Space, to vnode.ID, text string) vnode.Message {
	c.t.Helper()
	m, err := s.Recv(c.ctx, vnode.AnyTag)
	if err != nil || m.To != to || string(m.Data) != text {
		c.t.Fatalf("received %.20q for %d, error %v; want %q for %d", m.Data, m.To, err, text, to)
	}
	return m
}

func (c *cluster) receivesNothing(s *vnode.Space) {
	c.t.Helper()
	c.settle()
	if m, ok, err := s.TryRecv(vnode.Match{}); ok || err != nil {
		c.t.Fatalf("received %.20q for %d, error %v; want nothing", m.Data, m.To, err)
	}
}

// watch returns the events of s that follow the snapshot.
func (c *cluster) watch(s *vnode.Space) <-chan vnode.Event {
	events := make(chan vnode.Event, 100)
	go func() {
		defer close(events)
		for e, err := range s.Watch(c.ctx) {
			if err == nil {
				events <- e
			}
		}
	}()
	<-events
	return events
}

func (c *cluster) sees(events <-chan vnode.Event, kind vnode.EventKind, name string) vnode.Event {
	c.t.Helper()
	e := <-events
	if e.Kind != kind || e.Process.Name != name {
		c.t.Fatalf("saw %+v, want %v of %q", e, kind, name)
	}
	return e
}

// sendNumbers sends the numbers from 0 up to n.
func sendNumbers(ctx context.Context, s *vnode.Space, to vnode.ID, n uint64) error {
	for i := range n {
		if err := s.Send(ctx, to, 0, binary.AppendUvarint(nil, i)); err != nil {
			return err
		}
	}
	return nil
}

// streams checks what sendNumbers sent. It has the next number by sender and
// destination.
type streams map[[2]vnode.ID]uint64

func (next streams) receive(ctx context.Context, s *vnode.Space, count int) error {
	for range count {
		m, err := s.Recv(ctx, 0)
		if err != nil {
			return fmt.Errorf("with the streams at %v: %w", next, err)
		}
		stream := [2]vnode.ID{m.From, m.To}
		if n, _ := binary.Uvarint(m.Data); n != next[stream] {
			return fmt.Errorf("stream %v: got number %d, want %d", stream, n, next[stream])
		}
		next[stream]++
	}
	return nil
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

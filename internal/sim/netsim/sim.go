// Package netsim is a discrete-event simulator for the routing table and the
// backbone policy. It runs the real ones, and stands in for the overlay around
// them: dials, delays, timers and the member list. A seed replays a run exactly.
package netsim

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

const (
	flushDelay  = 10 * time.Millisecond
	busyTick    = 100 * time.Millisecond
	idleTick    = time.Second
	dialTimeout = 4 * time.Second // a forbidden dial is dropped, not refused
	idleLink    = 5 * time.Second
)

// Config describes a run.
type Config struct {
	Shape Shape
	Seed  uint64
	// Delay is the longest one-way delay. Each pair has its own, from a tenth of
	// this up. The default is 5 ms.
	Delay time.Duration
	// Handshake is the most that a dial takes beyond its two round trips.
	Handshake time.Duration
}

// Stats counts what all nodes together have done.
type Stats struct {
	Messages int // of the routing tables
	Entries  int // updates and requests in them
	Dials    int
	// Joined and Dropped count the ends of backbone links.
	Joined, Dropped int
	// Splits counts links that were given up with no other path between their ends.
	Splits int
}

// Sim is a cluster on a simulated network.
type Sim struct {
	Stats
	Clock
	cfg   Config
	rng   *rand.Rand
	nodes []*node

	// nextHop[dest][node] mirrors the tables, for the search for loops.
	nextHop  [][]int32
	loop     error
	underWay int // messages and flushes
}

const noHop = -1

// New returns a network on which only the founder has joined.
func New(cfg Config) *Sim {
	s := newWorld(cfg)
	for i := range cfg.Shape.Nodes {
		s.nodes = append(s.nodes, newNode(s, i))
		s.nextHop = append(s.nextHop, slices.Repeat([]int32{noHop}, cfg.Shape.Nodes))
	}
	s.nodes[0].start()
	return s
}

func newWorld(cfg Config) *Sim {
	if cfg.Delay == 0 {
		cfg.Delay = 5 * time.Millisecond
	}
	return &Sim{cfg: cfg, rng: rand.New(rand.NewPCG(cfg.Seed, 1))}
}

// identity is random but for its index, so that the lowest is any node's.
func (s *Sim) identity(index int) (id peer.ID) {
	binary.BigEndian.PutUint64(id[:], s.rng.Uint64())
	binary.BigEndian.PutUint32(id[8:], uint32(index))
	binary.BigEndian.PutUint32(id[12:], s.rng.Uint32())
	return id
}

func indexOf(id peer.ID) int { return int(binary.BigEndian.Uint32(id[8:])) }

func (s *Sim) delay(a, b int) time.Duration {
	draw := rand.NewPCG(s.cfg.Seed, uint64(min(a, b))<<32|uint64(max(a, b))).Uint64()
	return s.cfg.Delay/10 + time.Duration(draw%uint64(s.cfg.Delay*9/10))
}

func (s *Sim) upTo(d time.Duration) time.Duration { return time.Duration(s.rng.Int64N(int64(d) + 1)) }

// Join starts the nodes from first up to but not including end, in order and evenly
// over a time. Each joins through its seeds.
func (s *Sim) Join(first, end int, over time.Duration) {
	for _, n := range s.nodes[first:end] {
		n.start()
		for _, seed := range s.cfg.Shape.Seeds(n.index) {
			n.join(s.nodes[seed])
		}
		s.Run(over / time.Duration(end-first))
	}
}

// Kill ends a node without a goodbye.
func (s *Sim) Kill(node int) {
	s.nodes[node].alive = false
	s.breakForbidden()
}

// Partition puts each node on a side. Links between sides break, and dials fail.
func (s *Sim) Partition(side func(node int) int) {
	for _, n := range s.nodes {
		n.side = side(n.index)
	}
	s.breakForbidden()
}

// Heal ends a partition.
func (s *Sim) Heal() { s.Partition(func(int) int { return 0 }) }

// Break closes the link between two nodes, if there is one. They may dial again.
func (s *Sim) Break(a, b int) {
	if e := s.nodes[a].end(b); e != nil {
		e.close()
	}
}

// Neighbours returns those with whom a node shares a backbone link, by the view of
// both ends.
func (s *Sim) Neighbours(node int) (neighbours []int) {
	for _, e := range s.nodes[node].ends {
		if e.inBackbone() {
			neighbours = append(neighbours, e.far.node.index)
		}
	}
	return neighbours
}

// Hops returns the length of a route, or 0 if there is none.
func (s *Sim) Hops(from, to int) int {
	route, _ := s.nodes[from].table.Lookup(s.nodes[to].id)
	return route.Hops
}

func (s *Sim) permits(from, to *node) bool {
	return from.alive && to.alive && from.side == to.side && s.cfg.Shape.Permits(from.index, to.index)
}

func (s *Sim) breakForbidden() {
	for _, n := range s.nodes {
		for _, e := range n.ends {
			if !s.permits(n, e.far.node) && !s.permits(e.far.node, n) {
				e.close()
			}
		}
	}
}

package netsim

import (
	"fmt"
	"time"
)

// PlainDSDV starts a cluster as [Sim.Join] would, but with a link between every
// permitted pair and with DSDV as published, and returns the entries that it sends
// until all routes are shortest. A new link gets the whole table, and every change
// goes to every neighbour.
//
// The count errs in plain DSDV's favour: changes are gathered as the tuned table's
// are, a node's links all come up at once, and there are no periodic updates, so no
// sequence number ever rises and the fewest hops decide.
func PlainDSDV(cfg Config, over time.Duration) (entries int, err error) {
	s, size := newWorld(cfg), cfg.Shape.Nodes
	nodes, g := make([]*plainNode, size), make(graph, size)
	for i := range nodes {
		n := &plainNode{sim: s, index: i, hops: map[int]int{i: 0}, changed: map[int]bool{}}
		nodes[i] = n
		for _, other := range nodes[:i] {
			if j := other.index; cfg.Shape.Permits(i, j) || cfg.Shape.Permits(j, i) {
				g[i], g[j] = append(g[i], j), append(g[j], i)
				n.linkUp(other)
				other.linkUp(n)
			}
		}
		s.Run(over / time.Duration(size))
	}
	for len(s.events) > 0 {
		s.Run(time.Second)
	}
	for dest := range nodes {
		for from, want := range search(g, dest) {
			if got := nodes[from].hops[dest]; got != max(want, 0) {
				return 0, fmt.Errorf("plain DSDV has %d hops from %d to %d, but a search finds %d", got, from, dest, want)
			}
		}
	}
	return s.Entries, nil
}

type plainNode struct {
	sim      *Sim
	index    int
	hops     map[int]int
	changed  map[int]bool
	flushing bool

	neighbours []*plainNode
	informed   int // how many of them have had the whole table
}

type plainEntry struct{ dest, hops int }

func (n *plainNode) linkUp(other *plainNode) {
	n.neighbours = append(n.neighbours, other)
	n.flushSoon()
}

func (n *plainNode) receive(entries []plainEntry) {
	for _, e := range entries {
		if hops, known := n.hops[e.dest]; !known || e.hops+1 < hops {
			n.hops[e.dest], n.changed[e.dest] = e.hops+1, true
			n.flushSoon()
		}
	}
}

func (n *plainNode) flushSoon() {
	if !n.flushing {
		n.flushing = true
		n.sim.After(flushDelay, n.flush)
	}
}

func (n *plainNode) flush() {
	var all, changes []plainEntry
	for dest, hops := range n.hops {
		all = append(all, plainEntry{dest, hops})
		if n.changed[dest] {
			changes = append(changes, plainEntry{dest, hops})
		}
	}
	for i, to := range n.neighbours {
		entries := changes
		if i >= n.informed {
			entries = all
		}
		if len(entries) > 0 {
			n.sim.Entries += len(entries)
			n.sim.After(n.sim.delay(n.index, to.index), func() { to.receive(entries) })
		}
	}
	clear(n.changed)
	n.flushing, n.informed = false, len(n.neighbours)
}

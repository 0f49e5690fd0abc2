package sim

import (
	"maps"
	"time"

	"github.com/phx-grid/phx/routing"
)

// plainNode runs DSDV as published, to compare the tuned table with. It has a link
// to every node that it may, which first gets the whole table and then every change.
//
// The comparison errs in plain DSDV's favour: changes are gathered as the tuned table's
// are, a node's links all come up at once, and there are no periodic updates, so no
// sequence number ever rises and the fewest hops decide.
type plainNode struct {
	world         *world
	index         int
	hops, changed map[int]int // by destination
	flushDue      bool

	neighbours []*plainNode
	informed   int // how many of them have had the whole table
}

// runPlainDSDV starts nodes evenly over a time, and runs them until they are quiet.
func (w *world) runPlainDSDV(over time.Duration) (nodes []*plainNode) {
	for i := range w.size {
		n := &plainNode{world: w, index: i, hops: map[int]int{i: 0}, changed: map[int]int{}}
		for j, other := range nodes {
			if w.shape(i, j, w.size) || w.shape(j, i, w.size) {
				n.neighbours, other.neighbours = append(n.neighbours, other), append(other.neighbours, n)
				n.flushSoon()
				other.flushSoon()
			}
		}
		nodes = append(nodes, n)
		w.pass(over / time.Duration(w.size))
	}
	for w.events.Len() > 0 {
		w.pass(time.Second)
	}
	return nodes
}

func (n *plainNode) receive(entries map[int]int) {
	for dest, hops := range entries {
		if old, known := n.hops[dest]; !known || hops+1 < old {
			n.hops[dest], n.changed[dest] = hops+1, hops+1
			n.flushSoon()
		}
	}
}

func (n *plainNode) flushSoon() {
	if !n.flushDue {
		n.flushDue = true
		n.world.after(routing.RouteDelay, n.flush)
	}
}

func (n *plainNode) flush() {
	w, entries := n.world, n.changed
	for i, to := range n.neighbours {
		if i == n.informed {
			entries = maps.Clone(n.hops)
		}
		sent := entries
		w.stats.entries += len(sent)
		w.after(w.delay(n.index, to.index), func() { to.receive(sent) })
	}
	n.changed, n.flushDue, n.informed = map[int]int{}, false, len(n.neighbours)
}

// Package routing is a node's DSDV routing table, tuned much as Babel (RFC 8966)
// is. It is a pure state machine, with no socket, clock or goroutine.
//
// The owner reports links, messages and the time. It sends each neighbour what
// [Table.Flush] returns, reliably and in order for as long as the link lasts.
// The later it flushes, the more changes fold into one.
//
// Routes have no loop at any moment, and once all tables are quiet they have the
// fewest hops.
package routing

import (
	"iter"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/peer"
)

// forgetAfter is how long a destination outlives its last offer. What keeps its
// routes free of loops must outlast every update that is still under way.
const forgetAfter = 3 * time.Minute

// Route is the way to a destination.
type Route struct {
	NextHop peer.ID
	Hops    int
	// RTT is the sum of the links' round-trip times, as last advertised.
	RTT time.Duration
}

// Table is one node's routes. It is not safe for concurrent use. The same calls
// always give the same results.
type Table struct {
	self       *destination
	dests      map[peer.ID]*destination
	neighbours []*neighbour
	now        time.Duration

	starved []*destination // those that wait for a new sequence number
	changed []peer.ID

	raiseWanted bool
	nextRaise   time.Duration
	nextSweep   time.Duration
}

// distance is a node's claim about a destination. The zero value claims nothing.
type distance struct {
	seq  uint64 // starts at 1; only the destination raises it
	hops int
	rtt  time.Duration
}

func (d distance) valid() bool { return d.seq != 0 }

// beats orders distances as the feasibility condition does.
func (d distance) beats(other distance) bool {
	return d.seq > other.seq || d.seq == other.seq && d.hops < other.hops
}

type destination struct {
	id    peer.ID
	via   *neighbour // nil without a route, and for the node itself
	route distance
	// bound is the best route that this node has ever had. An offer that beats
	// it cannot have been derived from this node's, so it leads into no loop.
	bound distance

	asked      uint64 // the last sequence number requested
	askAgain   time.Duration
	lastActive time.Duration

	starved, changed bool // whether it is in the table's list of that name
}

type neighbour struct {
	id       peer.ID
	rtt      time.Duration
	entries  map[*destination]entry
	dirty    []*destination
	requests []Request
}

// entry is what has been said on one link about one destination.
type entry struct {
	heard, told distance
	dirty       bool
}

// New returns the table of a node that has no links.
func New(self peer.ID) *Table {
	d := &destination{id: self, route: distance{seq: 1}}
	return &Table{self: d, dests: map[peer.ID]*destination{self: d}}
}

// Lookup returns the route to another node.
func (t *Table) Lookup(id peer.ID) (Route, bool) {
	d := t.dests[id]
	if d == nil || d.via == nil {
		return Route{}, false
	}
	return Route{NextHop: d.via.id, Hops: d.route.hops, RTT: d.route.rtt}, true
}

// Reachable yields the other nodes that there is a route to, in no fixed order.
func (t *Table) Reachable() iter.Seq[peer.ID] {
	return func(yield func(peer.ID) bool) {
		for id, d := range t.dests {
			if d.via != nil && !yield(id) {
				return
			}
		}
	}
}

// Changed returns the destinations whose next hop has changed since the last
// call, including those that gained or lost their route.
func (t *Table) Changed() []peer.ID {
	changed := t.changed
	t.changed = nil
	for _, id := range changed {
		t.dests[id].changed = false
	}
	return changed
}

// LinkUp adds a neighbour, which is due the whole table. It replaces an earlier
// link to the same node.
func (t *Table) LinkUp(id peer.ID) {
	t.LinkDown(id)
	n := &neighbour{id: id, entries: map[*destination]entry{}}
	t.neighbours = append(t.neighbours, n)
	for _, d := range t.sorted() {
		if d.route.valid() {
			n.touch(d)
		}
	}
}

// LinkDown removes a neighbour. Its routes fail over at once.
func (t *Table) LinkDown(id peer.ID) {
	n := t.neighbour(id)
	if n == nil {
		return
	}
	t.neighbours = slices.DeleteFunc(t.neighbours, func(other *neighbour) bool { return other == n })
	for _, d := range t.sorted() {
		if n.entries[d].heard.valid() {
			t.choose(d)
		}
	}
}

// SetRTT records a link's round-trip time. It decides between routes with equal
// hops when they are next compared, and causes no update by itself.
func (t *Table) SetRTT(id peer.ID, rtt time.Duration) {
	if n := t.neighbour(id); n != nil {
		n.rtt = rtt
	}
}

// Tick tells the table the time since any fixed moment. Call it about ten times
// a second.
func (t *Table) Tick(now time.Duration) {
	t.now = now
	t.raise()

	starved := t.starved
	t.starved = nil
	for _, d := range starved {
		d.starved = false
		t.choose(d)
	}

	if now >= t.nextSweep {
		t.nextSweep = now + forgetAfter
		t.sweep()
	}
}

func (t *Table) sweep() {
	for id, d := range t.dests {
		inUse := func(n *neighbour) bool { return n.entries[d] != entry{} }
		if d.route.valid() || d.changed || t.now-d.lastActive < forgetAfter || slices.ContainsFunc(t.neighbours, inUse) {
			continue
		}
		delete(t.dests, id)
	}
}

func (t *Table) neighbour(id peer.ID) *neighbour {
	for _, n := range t.neighbours {
		if n.id == id {
			return n
		}
	}
	return nil
}

// sorted returns the destinations in an order that a simulation can replay.
func (t *Table) sorted() []*destination {
	all := make([]*destination, 0, len(t.dests))
	for _, d := range t.dests {
		all = append(all, d)
	}
	slices.SortFunc(all, func(a, b *destination) int { return a.id.Compare(b.id) })
	return all
}

// Busy reports whether [Table.Tick] has something to do soon. If not, once a second
// is enough.
func (t *Table) Busy() bool { return t.raiseWanted || len(t.starved) > 0 }

// Package dsdv is where routes are chosen. It is a node's routing table in the
// destination-sequenced distance-vector protocol, tuned much as Babel (RFC 8966) is.
// It is a pure state machine, with no socket, clock or goroutine.
//
// The caller reports links, messages and the time. It sends each neighbour what
// [Table.Flush] returns, reliably and in order for as long as the link lasts.
// The later it flushes, the more changes fold into one.
//
// Routes have no loop at any moment, and once all tables are quiet they have the
// fewest hops.
package dsdv

import (
	"iter"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/peer"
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
	slots      []*destination // the same by slot, with nil in those that are free
	free       []int32
	neighbours []*neighbour
	now        time.Duration

	starved []*destination // those that wait for a new sequence number
	changed []peer.ID

	raiseWanted bool
	nextRaise   time.Duration
	askedUntil  time.Duration // until when the latest request holds back others
	nextSweep   time.Duration
}

// distance is a node's claim about a destination. The zero value claims nothing.
type distance struct {
	seq  uint64 // starts at 1; only the destination raises it
	hops int32
	rtt  micros
}

// micros is a round-trip time, small because there is one for each destination on
// each link.
type micros int32

// maxRTT keeps the sum of two within micros.
const maxRTT = 1000 * time.Second

func toMicros(d time.Duration) micros { return micros(min(max(d, 0), maxRTT) / time.Microsecond) }

func (m micros) duration() time.Duration { return time.Duration(m) * time.Microsecond }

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

	slot             int32 // its place in each neighbour's entries
	starved, changed bool  // whether it is in the table's list of that name
}

type neighbour struct {
	id      peer.ID
	rtt     micros
	entries []entry // by the destination's slot
	queued  []queue // likewise
	dirty   []int32 // the slots in which anything is queued
}

// entry is what has been said on one link about one destination.
type entry struct{ heard, told distance }

// queue is a set of things to send about one destination.
type queue uint8

const (
	queuedUpdate queue = 1 << iota
	queuedRequest
)

// New returns the table of a node that has no links.
func New(self peer.ID) *Table {
	t := &Table{dests: map[peer.ID]*destination{}}
	t.self = t.add(self)
	t.self.route.seq = 1
	return t
}

func (t *Table) add(id peer.ID) *destination {
	d := &destination{id: id}
	if last := len(t.free) - 1; last >= 0 {
		d.slot, t.free = t.free[last], t.free[:last]
	} else {
		d.slot, t.slots = int32(len(t.slots)), append(t.slots, nil)
		for _, n := range t.neighbours {
			n.entries, n.queued = append(n.entries, entry{}), append(n.queued, 0)
		}
	}
	t.dests[id], t.slots[d.slot] = d, d
	return d
}

// Len returns the number of other nodes that have a route, or have lately had one.
func (t *Table) Len() int { return len(t.dests) - 1 }

// Lookup returns the route to another node.
func (t *Table) Lookup(id peer.ID) (Route, bool) {
	d := t.dests[id]
	if d == nil || d.via == nil {
		return Route{}, false
	}
	return Route{NextHop: d.via.id, Hops: int(d.route.hops), RTT: d.route.rtt.duration()}, true
}

// Offer returns the hops from a neighbour to dest, if it has told them. Its route
// may have become shorter since, but not longer.
func (t *Table) Offer(from, dest peer.ID) (hops int, ok bool) {
	n, d := t.neighbour(from), t.dests[dest]
	if n == nil || d == nil {
		return 0, false
	}
	heard := n.entries[d.slot].heard
	return int(heard.hops), heard.valid()
}

// Reachable yields the other nodes that there is a route to, in no fixed order.
func (t *Table) Reachable() iter.Seq[peer.ID] {
	return func(yield func(peer.ID) bool) {
		for _, d := range t.slots {
			if d != nil && d.via != nil && !yield(d.id) {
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
	n := &neighbour{id: id, entries: make([]entry, len(t.slots)), queued: make([]queue, len(t.slots))}
	t.neighbours = append(t.neighbours, n)
	for _, d := range t.slots {
		if d != nil {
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
	for slot, e := range n.entries {
		if e.heard.valid() {
			t.choose(t.slots[slot])
		}
	}
}

// SetRTT records a link's round-trip time. It decides between routes with equal
// hops when they are next compared, and causes no update by itself.
func (t *Table) SetRTT(id peer.ID, rtt time.Duration) {
	if n := t.neighbour(id); n != nil {
		n.rtt = toMicros(rtt)
	}
}

// Tick tells the table the time since any fixed moment. Call it about ten times
// a second while [Table.Busy], and otherwise about once a second.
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

// Busy reports whether something waits for the time to pass.
func (t *Table) Busy() bool { return t.raiseWanted || len(t.starved) > 0 || t.now < t.askedUntil }

func (t *Table) sweep() {
	for slot, d := range t.slots {
		if d == nil || d.route.valid() || d.changed || d.starved || t.now-d.lastActive < forgetAfter {
			continue
		}
		inUse := func(n *neighbour) bool { return n.entries[slot] != entry{} || n.queued[slot] != 0 }
		if !slices.ContainsFunc(t.neighbours, inUse) {
			delete(t.dests, d.id)
			t.slots[slot], t.free = nil, append(t.free, d.slot)
		}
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

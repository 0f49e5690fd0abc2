package dsdv

import (
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

// MaxHops is the length of the longest route.
const MaxHops = 1024

// Message is what one table tells a neighbour's.
type Message struct {
	Updates  []Update
	Requests []Request
}

// Update replaces the sender's offer of a route. With Seq 0 it withdraws it.
type Update struct {
	Dest peer.ID
	Seq  uint64
	Hops int
	RTT  time.Duration
}

// Request asks for a route to Dest whose sequence number is at least Seq.
type Request struct {
	Dest peer.ID
	Seq  uint64
}

// Receive handles a message from a neighbour.
func (t *Table) Receive(from peer.ID, m Message) {
	n := t.neighbour(from)
	if n == nil {
		return
	}
	for _, u := range m.Updates {
		t.hear(n, u)
	}
	for _, r := range m.Requests {
		t.serve(r)
	}
}

func (t *Table) hear(n *neighbour, u Update) {
	var offer distance
	if u.Seq != 0 && u.Hops >= 0 && u.Hops < MaxHops {
		offer = distance{u.Seq, int32(u.Hops), toMicros(u.RTT)}
	}
	d := t.dests[u.Dest]
	if d == t.self || d == nil && !offer.valid() {
		return
	}
	if d == nil {
		d = t.add(u.Dest)
	}
	n.entries[d.slot].heard = offer
	t.choose(d)
	n.touch(d) // what it can use depends on what it has
}

// Pending reports whether [Table.Flush] may have something for any neighbour.
func (t *Table) Pending() bool {
	for _, n := range t.neighbours {
		if len(n.dirty) > 0 {
			return true
		}
	}
	return false
}

// Flush returns what a neighbour has yet to be told, as it stands now. ok is
// false if there is nothing.
func (t *Table) Flush(to peer.ID) (m Message, ok bool) {
	n := t.neighbour(to)
	if n == nil {
		return Message{}, false
	}
	for i, slot := range n.dirty {
		d := t.slots[slot]
		if n.queued[slot]&queuedUpdate != 0 && n.due(d) {
			if m.Updates == nil {
				m.Updates = make([]Update, 0, len(n.dirty)-i)
			}
			n.entries[slot].told = d.route
			m.Updates = append(m.Updates, Update{d.id, d.route.seq, int(d.route.hops), d.route.rtt.duration()})
		}
		if n.queued[slot]&queuedRequest != 0 {
			m.Requests = append(m.Requests, Request{d.id, d.asked})
		}
		n.queued[slot] = 0
	}
	n.dirty = n.dirty[:0]
	return m, len(m.Updates) > 0 || len(m.Requests) > 0
}

// due reports whether n must be told of d's route.
//
// A neighbour that is as close to d has no use for an offer, and may be left with
// none, or with one that has since been bettered. But an offer must never claim
// too much: that is what makes each node say so when it is no longer as close.
func (n *neighbour) due(d *destination) bool {
	e := &n.entries[d.slot]
	switch {
	case d.route.seq == e.told.seq && d.route.hops == e.told.hops || d.id == n.id:
		return false
	case !d.route.valid() || e.told.valid() && e.told.hops < d.route.hops:
		return true
	}
	return !e.heard.valid() || e.heard.hops > d.route.hops
}

// touch queues d for the next flush if n must be told of it.
func (n *neighbour) touch(d *destination) {
	if n.due(d) {
		n.enqueue(d, queuedUpdate)
	}
}

func (n *neighbour) enqueue(d *destination, what queue) {
	if n.queued[d.slot] == 0 {
		n.dirty = append(n.dirty, d.slot)
	}
	n.queued[d.slot] |= what
}

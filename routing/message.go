package routing

import (
	"time"

	"github.com/phx-grid/phx/internal/peer"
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
		offer = distance{u.Seq, u.Hops, u.RTT}
	}
	d := t.dests[u.Dest]
	if d == t.self || d == nil && !offer.valid() {
		return
	}
	if d == nil {
		d = &destination{id: u.Dest}
		t.dests[u.Dest] = d
	}
	e := n.entries[d]
	e.heard = offer
	n.store(d, e)
	t.choose(d)
	n.touch(d) // what it can use depends on what it has
}

// Pending reports whether [Table.Flush] may have something for any neighbour.
func (t *Table) Pending() bool {
	for _, n := range t.neighbours {
		if len(n.dirty) > 0 || len(n.requests) > 0 {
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
	for _, d := range n.dirty {
		e := n.entries[d]
		e.dirty = false
		if offer, differs := n.due(d, e); differs {
			e.told = offer
			m.Updates = append(m.Updates, Update{d.id, offer.seq, offer.hops, offer.rtt})
		}
		n.store(d, e)
	}
	m.Requests = n.requests
	n.dirty, n.requests = nil, nil
	return m, len(m.Updates) > 0 || len(m.Requests) > 0
}

// due returns the offer that n should hold, and whether it holds another.
//
// A neighbour that is as close to d has no use for an offer, and says so when
// that changes. Between equals an offer once made is kept up all the same: if
// both withdrew, each would take the other to be in need, for ever.
func (n *neighbour) due(d *destination, e entry) (offer distance, differs bool) {
	closer := e.heard.valid() && e.heard.hops < d.route.hops
	equal := e.heard.valid() && e.heard.hops == d.route.hops
	if useless := d.id == n.id || closer || equal && !e.told.valid(); !useless {
		offer = d.route
	}
	return offer, offer.seq != e.told.seq || offer.hops != e.told.hops
}

// touch queues d for the next flush if n's picture of it is out of date.
func (n *neighbour) touch(d *destination) {
	e := n.entries[d]
	if _, differs := n.due(d, e); differs && !e.dirty {
		e.dirty = true
		n.entries[d] = e
		n.dirty = append(n.dirty, d)
	}
}

func (n *neighbour) store(d *destination, e entry) {
	if e == (entry{}) {
		delete(n.entries, d)
	} else {
		n.entries[d] = e
	}
}

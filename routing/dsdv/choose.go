package dsdv

import "time"

const (
	// raiseInterval is the least time between two sequence numbers of one node.
	// Each travels through the whole network, and answers all requests so far.
	raiseInterval = 200 * time.Millisecond
	// requestInterval is the time after which an unanswered request is repeated.
	requestInterval = 300 * time.Millisecond
	// rttMargin is the least gain for which a route of equal hops is taken.
	rttMargin micros = 2000
)

// candidate is the route that a neighbour's offer would give.
type candidate struct {
	via *neighbour
	distance
}

func (c candidate) shorter(other candidate) bool {
	return other.via == nil || c.hops < other.hops || c.hops == other.hops && c.rtt < other.rtt
}

// worthLeaving is the hysteresis: a change of path makes flows send again.
func (c candidate) worthLeaving(to candidate) bool {
	return to.hops < c.hops || to.rtt+rttMargin < c.rtt-c.rtt/4
}

// choose selects d's route from the offers at hand. Freshness makes an offer
// feasible but never preferable, or every new number would make routes flap.
func (t *Table) choose(d *destination) {
	var best, current, barred candidate
	for _, n := range t.neighbours {
		offer := n.entries[d.slot].heard
		if !offer.valid() {
			continue
		}
		c := candidate{n, distance{offer.seq, offer.hops + 1, offer.rtt + n.rtt}}
		if !offer.beats(d.bound) {
			if c.shorter(barred) {
				barred = c
			}
			continue
		}
		if n == d.via {
			current = c
		}
		if c.shorter(best) {
			best = c
		}
	}
	if current.via != nil && !current.worthLeaving(best) {
		best = current
	}
	t.install(d, best)

	if barred.via != nil && (best.via == nil || barred.hops < best.hops) {
		// An offer that only lags behind needs the present number, not a new one.
		t.request(d, barred.via, max(d.bound.seq, barred.seq+1))
		if !d.starved {
			d.starved = true
			t.starved = append(t.starved, d)
		}
	}
}

func (t *Table) install(d *destination, c candidate) {
	d.lastActive = t.now
	if c.via != d.via && !d.changed {
		d.changed = true
		t.changed = append(t.changed, d.id)
	}
	news := c.seq != d.route.seq || c.hops != d.route.hops
	d.via, d.route = c.via, c.distance
	if d.route.beats(d.bound) {
		d.bound = d.route
	}
	if news {
		t.announce(d)
	}
}

func (t *Table) announce(d *destination) {
	for _, n := range t.neighbours {
		n.touch(d)
	}
}

// request asks n for a route to d with at least the number seq, unless such a
// request, this node's or another's, has just gone out.
func (t *Table) request(d *destination, n *neighbour, seq uint64) {
	if seq <= d.asked && t.now < d.askAgain {
		return
	}
	d.asked, d.askAgain = seq, t.now+requestInterval
	t.askedUntil = d.askAgain
	n.enqueue(d, queuedRequest)
}

// serve handles a neighbour's request. One that this node could answer needs
// nothing: every new number is passed on, so the answer is on its way.
func (t *Table) serve(r Request) {
	d := t.dests[r.Dest]
	switch {
	case d == nil || d.route.seq >= r.Seq:
	case d == t.self:
		t.raiseWanted = true
		t.raise()
	case d.via != nil:
		t.request(d, d.via, r.Seq)
	}
}

func (t *Table) raise() {
	if t.raiseWanted && t.now >= t.nextRaise {
		t.raiseWanted, t.nextRaise = false, t.now+raiseInterval
		t.self.route.seq++
		t.announce(t.self)
	}
}

package backbone

import (
	"slices"
	"time"
)

const (
	// abandonAfter is how long a member without a route is dialled.
	abandonAfter = time.Hour
	// After longLost it is most likely dead. Where machines come and go those add
	// up, so they take turns, with maxLongDials at a time.
	longLost     = 2 * time.Minute
	maxLongDials = 2

	// A route is often missing only because it is on its way. It is given routeGrace
	// to come, and up to reconnectTime for as long as other routes keep coming.
	routeGrace = 500 * time.Millisecond
	// isolatedWait is how long a node without any backbone link waits for its
	// dials before it urges a peer that is full.
	isolatedWait = 200 * time.Millisecond
	// fullWait is how long a full node leaves it to the other end to propose.
	fullWait = 5 * time.Second

	// Members that this node has never had a link to are dialled every quickSearch for
	// reconnectTime after they have lost their routes, and then every slowSearch.
	quickSearch = 100 * time.Millisecond
	slowSearch  = time.Second
	// maxSearches leaves some of maxDials to likelier members.
	maxSearches = 8
	// searchPause follows a dial that got through. Either that link brings the
	// missing routes, or they were only late and more handshakes would delay them.
	searchPause = 2 * time.Second
)

// redialling is the dialling of members that have no route.
type redialling struct {
	failed int // dials since one got through
	next   time.Duration
	met    tokenBucket
}

// repairing turns links to members that have no route into backbone links.
type repairing struct {
	next  time.Duration
	urges tokenBucket // by the owner's clock, which a stream of joiners does not slow
}

// lose starts the back-off afresh for a member that has lost its route.
func (p *Policy) lose(m *member) {
	m.lostAt, m.absentAt, m.failures, m.nextDial = p.now, p.lastTick, 0, p.now
}

// absentFor reports whether a member has had no route for so long. It goes by the
// owner's clock, as dials to the dead slow the policy's by failing.
func (p *Policy) absentFor(m *member, d time.Duration) bool {
	return p.reached(p.now + m.absentAt + d - p.lastTick)
}

// overdue reports whether a member's route is unlikely to come by itself.
func (p *Policy) overdue(m *member, grace time.Duration) bool {
	return p.reached(min(max(m.lostAt, p.lastGain)+grace, m.lostAt+reconnectTime))
}

// repair proposes one link at a time, because one may bring all the missing routes.
func (p *Policy) repair() {
	due := func(l *link) bool {
		if l.state != plain || l.routed || l.listing == gone {
			return false
		}
		wait := min(isolatedWait<<l.refusals/2, idleTick)
		switch {
		case len(p.members) == 1 && l.refusals > 0: // its seed is about to name others
			return p.reached(l.since + fullWait)
		case p.degree == 0:
			return p.reached(l.since + max(wait, isolatedWait))
		case l.shed:
			wait = reconnectTime
		case p.degree >= fullLinks:
			wait = fullWait
		}
		return p.reached(l.since+wait) && p.overdue(l.member, routeGrace)
	}
	i := slices.IndexFunc(p.links, due)
	if i < 0 || !p.reached(p.repairing.next) {
		return
	}
	p.repairing.next = p.now + routeGrace
	p.reached(p.repairing.next)
	if p.misses >= firewallMisses {
		p.propose(p.links[i], insist)
	} else {
		p.propose(p.links[i], urge)
	}
}

// search dials members that have no route, so that partitions merge.
func (p *Policy) search() {
	r := &p.redialling
	for _, m := range slices.Backward(p.lost) { // dropIfUnused moves only those already seen
		switch {
		case !m.dialable():
		case !m.awaited && p.absentFor(m, abandonAfter):
			m.listing = gone
			p.dropIfUnused(m)
		case m.met && !p.longLost(m) && len(p.dials) < maxDials && p.reached(m.nextDial) && p.missed(m) && p.reached(r.met.next(quickSearch, maxSearches)):
			r.met.spend(p.now, quickSearch)
			p.dial(m, toReconnect)
		}
	}

	p.searchLongLost()

	// Dials in flight start at one and grow only as they fail.
	searches := countFunc(p.dials, func(m *member) bool { return m.dialling == toReconnect && !m.met })
	if len(p.lost) == 0 || len(p.dials) >= maxDials || searches >= min(1+r.failed, maxSearches) || !p.reached(r.next) {
		return
	}
	m := p.best(p.lost, func(m *member) (int, bool) {
		return int(m.failures), !m.met && m.dialable() && p.reached(m.nextDial) && p.overdue(m, routeGrace+p.turn(m))
	})
	if m == nil {
		return
	}
	p.dial(m, toReconnect)
	r.next = p.now + slowSearch
	if p.now-m.lostAt < reconnectTime {
		r.next = p.now + quickSearch
	}
	p.reached(r.next)
}

func (p *Policy) longLost(m *member) bool {
	return m.met && !m.routed && !m.awaited && p.absentFor(m, longLost)
}

func (p *Policy) searchLongLost() {
	if countFunc(p.dials, p.longLost) >= maxLongDials || len(p.dials) >= maxDials {
		return
	}
	m := p.best(p.lost, func(m *member) (int, bool) {
		return int(m.nextDial / time.Second), p.longLost(m) && m.dialable() && p.reached(m.nextDial)
	})
	if m != nil {
		p.dial(m, toReconnect)
	}
}

// missed reports whether a member that was met is worth a dial: at once if the
// link to it has just broken, and otherwise when its route is overdue.
func (p *Policy) missed(m *member) bool { return m.broken || p.overdue(m, routeGrace) }

// turn delays this node's first dial of a member, so that all the nodes that have lost
// their route to it do not dial at the same moment.
func (p *Policy) turn(m *member) time.Duration {
	return p.crowd() * time.Duration(m.id[15]^p.self[15]) / 256
}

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
	// to come, and up to rescueTime for as long as other routes keep coming.
	routeGrace = 500 * time.Millisecond
	// lonePatience is how long a node without any backbone link waits for its
	// dials before it urges a peer that is full.
	lonePatience = 200 * time.Millisecond
	// fullPatience is how long a full node leaves it to the other end to propose.
	fullPatience = 5 * time.Second

	// Strangers are dialled at the quick pace for rescueTime after they have lost
	// their routes, and then at the slow one.
	quickSearch = 100 * time.Millisecond
	slowSearch  = time.Second
	// maxSearches leaves some of maxDials to likelier members.
	maxSearches = 8
	// searchPause follows a dial that got through. Either that link brings the
	// missing routes, or they were only late and more handshakes would delay them.
	searchPause = 2 * time.Second
)

// rescue is the dialling of members that have no route.
type rescue struct {
	failed int // dials since one got through
	next   time.Duration
	met    ration
}

// mending turns links to members that have no route into backbone links.
type mending struct {
	next  time.Duration
	urges ration // by the owner's clock, which a stream of joiners does not slow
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
	return p.reached(min(max(m.lostAt, p.lastGain)+grace, m.lostAt+rescueTime))
}

// mend proposes one link at a time, because one may bring all the missing routes.
func (p *Policy) mend() {
	due := func(l *link) bool {
		if l.state != plain || l.routed || l.standing == gone {
			return false
		}
		wait := min(lonePatience<<l.refusals/2, idleTick)
		switch {
		case len(p.members) == 1 && l.refusals > 0: // its seed is about to name others
			return p.reached(l.since + fullPatience)
		case p.degree == 0:
			return p.reached(l.since + max(wait, lonePatience))
		case l.shed:
			wait = rescueTime
		case p.degree >= fullLinks:
			wait = fullPatience
		}
		return p.reached(l.since+wait) && p.overdue(l.member, routeGrace)
	}
	i := slices.IndexFunc(p.links, due)
	if i < 0 || !p.reached(p.mending.next) {
		return
	}
	p.mending.next = p.now + routeGrace
	p.reached(p.mending.next)
	if p.misses >= walledIn {
		p.propose(p.links[i], insist)
	} else {
		p.propose(p.links[i], urge)
	}
}

// search dials members that have no route, so that partitions merge.
func (p *Policy) search() {
	r := &p.rescue
	for _, m := range slices.Backward(p.lost) { // tidy moves only those already seen
		switch {
		case !m.dialable():
		case p.absentFor(m, abandonAfter):
			m.standing = gone
			p.tidy(m)
		case m.met && !p.longLost(m) && len(p.dials) < maxDials && p.reached(m.nextDial) && p.missed(m) && p.reached(r.met.next(quickSearch, maxSearches)):
			r.met.spend(p.now, quickSearch)
			p.dial(m, toRescue)
		}
	}

	p.searchLongLost()

	// Dials in flight start at one and grow only as they fail.
	if len(p.lost) == 0 || len(p.dials) >= maxDials || p.searches() >= min(1+r.failed, maxSearches) || !p.reached(r.next) {
		return
	}
	m := p.best(p.lost, func(m *member) (int, bool) {
		return int(m.failures), !m.met && m.dialable() && p.reached(m.nextDial) && p.overdue(m, routeGrace+p.turn(m))
	})
	if m == nil {
		return
	}
	p.dial(m, toRescue)
	r.next = p.now + slowSearch
	if p.now-m.lostAt < rescueTime {
		r.next = p.now + quickSearch
	}
	p.reached(r.next)
}

func (p *Policy) longLost(m *member) bool { return m.met && !m.routed && p.absentFor(m, longLost) }

func (p *Policy) searchLongLost() {
	underWay := 0
	for _, m := range p.dials {
		if p.longLost(m) {
			underWay++
		}
	}
	if underWay >= maxLongDials || len(p.dials) >= maxDials {
		return
	}
	m := p.best(p.lost, func(m *member) (int, bool) {
		return int(m.nextDial / time.Second), p.longLost(m) && m.dialable() && p.reached(m.nextDial)
	})
	if m != nil {
		p.dial(m, toRescue)
	}
}

// missed reports whether a member that was met is worth a dial: at once if the
// link to it has just broken, and otherwise when its route is overdue.
func (p *Policy) missed(m *member) bool { return m.broken || p.overdue(m, routeGrace) }

// turn spreads over the crowd's delay the moments at which all nodes first dial
// the same stranger.
func (p *Policy) turn(m *member) time.Duration {
	return p.crowd() * time.Duration(m.id[15]^p.self[15]) / 256
}

func (p *Policy) searches() (n int) {
	for _, m := range p.dials {
		if m.dialling == toRescue && !m.met {
			n++
		}
	}
	return n
}

func (p *Policy) rescued() {
	p.rescue.failed, p.rescue.next = 0, p.now+searchPause
}

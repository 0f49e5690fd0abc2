package backbone

import (
	"time"

	"github.com/phx-grid/phx/routing/dsdv"
)

const (
	// After n tries that gave no backbone link, the next waits for n² times
	// fillPause, so a node that can reach few others soon all but gives up.
	fillPause    = 2 * time.Millisecond
	maxFillPause = time.Minute
	// firewallMisses is the number of misses that suggests a firewall.
	firewallMisses = 3
)

// filling is the search for a node's usual number of links.
type filling struct {
	failedTries int
	next        time.Duration
	near        bool // whether the last try was for the nearest member
}

// small reports whether the cluster is to be a full mesh. Members that have long
// been out of reach do not count.
func (p *Policy) small() bool {
	present := len(p.routed)
	for i := 0; i < len(p.lost) && present <= enoughLinks; i++ {
		if p.now-p.lost[i].lostAt < reconnectTime || p.degree == 0 {
			present++
		}
	}
	return present <= enoughLinks
}

// shortfall is the number of links to look for, besides those under way.
func (p *Policy) shortfall() int {
	if p.degree >= enoughLinks {
		return 0
	}
	dials := countFunc(p.dials, func(m *member) bool { return m.dialling == toFill })
	own := dials + countFunc(p.links, func(l *link) bool { return l.state != plain && l.own })
	all := dials + len(p.links) - p.count(plain)
	if p.small() {
		return enoughLinks - all
	}
	return min(ownLinks-own, enoughLinks-all)
}

func (p *Policy) fill() {
	f := &p.filling
	// In a small cluster the members' own back-offs bound the rate.
	for n := p.shortfall(); n > 0 && len(p.dials) < maxDials && (p.small() || p.reached(f.next)); n-- {
		m := p.candidate()
		if m == nil {
			return
		}
		switch {
		case m.link == nil:
			p.dial(m, toFill)
		case p.needsBackUp():
			p.propose(m.link, backUp)
		default:
			p.propose(m.link, invite)
		}
		if pause := time.Duration(f.failedTries) * time.Duration(f.failedTries) * fillPause; pause >= busyTick {
			f.next = p.now + p.jitter(min(pause, maxFillPause))
		}
	}
}

func (p *Policy) needsBackUp() bool {
	return p.degree == 1 && p.misses >= firewallMisses && p.count(proposed) == 0
}

// candidate draws a member at random, which is what mixes the backbone. A node
// whose dials keep failing tries members that it has had links to, and every other
// time the nearest, which are likely to be on its own side of them.
func (p *Policy) candidate() *member {
	firewalled := p.misses >= firewallMisses
	p.filling.near = firewalled && !p.filling.near
	backUp := p.needsBackUp()
	rank := func(m *member) (int, bool) {
		if l := m.link; l != nil {
			if l.state != plain || m.listing == gone {
				return 0, false
			}
			if backUp && m.routed {
				return -2, true
			}
			if l.refusals > 0 && !p.reached(l.since+maxBackoff) {
				return 0, false
			}
		} else if !m.dialable() || p.longLost(m) || !p.reached(m.nextDial) {
			return 0, false
		}
		rank := int(m.failures) * dsdv.MaxHops
		switch {
		case firewalled && m.met && m.failures <= 1:
			rank = -1
		case p.filling.near:
			route, _ := p.table.Lookup(m.id)
			rank += route.Hops
		}
		return rank, true
	}
	// A member without a route may be dead, so it is the second choice.
	if m := p.best(p.routed, rank); m != nil {
		return m
	}
	return p.best(p.lost, rank)
}

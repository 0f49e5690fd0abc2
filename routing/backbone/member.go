package backbone

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

const (
	// maxDials bounds the dials that the backbone has under way at once.
	maxDials = 16

	// The wait before a member is dialled again grows between these bounds.
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// For reconnectTime after a member has lost its route, the back-off of the nodes that
	// have had a link to it stays under reconnectBackoff, so that a short cut heals before the
	// member is given up.
	reconnectTime    = 10 * time.Second
	reconnectBackoff = 500 * time.Millisecond
	// After that it stays under the member's time without a route, divided by
	// absenceShare. So a member is back within seconds after a cut of a minute.
	absenceShare = 30
	// awaitedBackoff is the most for a member that somebody waits for.
	awaitedBackoff = 2 * time.Second
	// The nodes that never had a link to it are many, and seldom the ones that can reach
	// it. Their waits grow by crowdDelay for each node that is likely to be trying too.
	crowdDelay   = 10 * time.Millisecond
	unmetBackoff = 5 * time.Minute
)

type listing uint8

const (
	unlisted listing = iota // known only by its link
	learnt
	gone // kept only until its link or its dial ends
)

type purpose uint8

const (
	notDialling purpose = iota
	toFill
	toReconnect
)

type member struct {
	id       peer.ID
	link     *link
	lostAt   time.Duration // since when it has had no route
	absentAt time.Duration // the same by the owner's clock; see [Policy.absentFor]
	nextDial time.Duration
	index    int32 // in the list routed or lost
	failures uint8 // dials in a row that added nothing to the backbone
	listing  listing
	dialling purpose
	routed   bool
	met      bool // there has been a link, so there can probably be another
	awaited  bool // see [Policy.Await]
	broken   bool // its last link closed while in the backbone
}

func (m *member) dialable() bool {
	return m.listing == learnt && m.link == nil && m.dialling == notDialling
}

func (p *Policy) member(id peer.ID) *member {
	m := p.members[id]
	if m == nil {
		m = &member{id: id, lostAt: p.now, absentAt: p.lastTick}
		_, m.routed = p.table.Lookup(id)
		p.members[id] = m
		p.enlist(m)
	}
	return m
}

// dropIfUnused drops the record of a node that is no member, once nothing refers to it.
func (p *Policy) dropIfUnused(m *member) {
	if m.listing != learnt && m.link == nil && m.dialling == notDialling {
		p.unlist(m)
		delete(p.members, m.id)
	}
}

func (p *Policy) listOf(m *member) *[]*member {
	if m.routed {
		return &p.routed
	}
	return &p.lost
}

func (p *Policy) enlist(m *member) {
	list := p.listOf(m)
	m.index = int32(len(*list))
	*list = append(*list, m)
}

func (p *Policy) unlist(m *member) {
	list := p.listOf(m)
	end := len(*list) - 1
	last := (*list)[end]
	last.index = m.index
	(*list)[m.index] = last
	*list = slices.Delete(*list, end, end+1)
}

// best returns the member of the lowest rank, or any of several. Those for which
// rank returns false are passed over.
func (p *Policy) best(list []*member, rank func(*member) (int, bool)) (best *member) {
	var lowest, ties int
	for _, m := range list {
		switch r, ok := rank(m); {
		case !ok:
		case best == nil || r < lowest:
			best, lowest, ties = m, r, 1
		case r == lowest:
			if ties++; p.rng.IntN(ties) == 0 {
				best = m
			}
		}
	}
	return best
}

func (p *Policy) dial(m *member, why purpose) {
	m.dialling = why
	p.dials = append(p.dials, m)
	p.actions = append(p.actions, Action{Peer: m.id, Dial: true})
}

func (p *Policy) endDial(m *member) purpose {
	why := m.dialling
	if why != notDialling {
		m.dialling, p.dials = notDialling, without(p.dials, m)
	}
	return why
}

// postpone lengthens a member's back-off.
func (p *Policy) postpone(m *member) {
	first, limit := firstBackoff, maxBackoff
	switch {
	case !m.routed && m.met && p.now-m.lostAt < reconnectTime:
		limit = reconnectBackoff
	case !m.routed && m.met:
		if m.awaited {
			limit = awaitedBackoff
		}
		limit = min(max((p.now-m.lostAt)/absenceShare, 2*reconnectBackoff), limit)
	case !m.met && len(p.members) > enoughLinks:
		first, limit = first+p.crowd(), min(limit+100*p.crowd(), unmetBackoff)
	}
	wait := min(first<<m.failures, limit)
	if wait < limit {
		m.failures++
	}
	m.nextDial = p.now + p.jitter(wait)
}

func (p *Policy) crowd() time.Duration { return time.Duration(len(p.routed)) * crowdDelay }

func without[T comparable](list []T, item T) []T {
	i := slices.Index(list, item)
	return slices.Delete(list, i, i+1)
}

func countFunc[T any](list []T, match func(T) bool) (n int) {
	for _, item := range list {
		if match(item) {
			n++
		}
	}
	return n
}

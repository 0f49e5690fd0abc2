// Package backbone chooses the links that carry routing: few enough for a large
// cluster, well mixed, and connected whenever the network allows it. It is a pure
// state machine, with no socket, clock or goroutine.
//
// Every link starts plain, outside the routing table. Its two ends agree by
// [Message] to add it to the backbone or to take it out, and the policy tells the
// table. The caller writes a link's policy messages before its routing messages,
// reliably and in order, and takes [Policy.Actions] after every call.
package backbone

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/peer"
)

// These bound the number of a node's backbone links.
const (
	// ownLinks is how many the node chooses itself. On average, as many others choose it.
	ownLinks = 4
	// With enoughLinks, whoever chose them, it looks for no more.
	enoughLinks = 8
	// With fullLinks it is full, and refuses nodes that have another way in.
	fullLinks = 12
	// Beyond excessLinks it asks neighbours to release it. That is well above fullLinks,
	// because each closed link sends new sequence numbers through the whole network.
	excessLinks = 16
)

const (
	busyTick = 100 * time.Millisecond
	idleTick = time.Second
	never    = time.Duration(math.MaxInt64)
)

// Action is something for the owner to do: dial Peer, or else send it a message.
type Action struct {
	Peer peer.ID
	Dial bool
	Send Message
}

// Policy is one node's part in the backbone. It is not safe for concurrent use.
// The same calls and the same seed always give the same results.
type Policy struct {
	self    peer.ID
	table   *dsdv.Table
	rng     *rand.Rand
	actions []Action

	members map[peer.ID]*member
	// Lists give a replayable order. Each member is in routed or in lost.
	routed, lost []*member
	links        []*link
	dials        []*member
	degree       int // links in the table

	// now is the policy's own clock; see [Policy.Tick].
	now, lastTick time.Duration
	changed       bool          // something has happened since the last tick
	wake          time.Duration // before which a tick has nothing to do

	lastGain time.Duration // when a route last appeared
	// misses counts members that dials have failed to reach, and halves when one
	// succeeds. It tells a firewall from a slow start.
	misses int

	filling    filling
	redialling redialling
	repairing  repairing
	pruning    pruning
}

// New returns the policy of a node that knows nobody. Nothing else may call the
// table's LinkUp and LinkDown.
func New(self peer.ID, table *dsdv.Table, rng *rand.Rand) *Policy {
	return &Policy{
		self: self, table: table, rng: rng,
		members: map[peer.ID]*member{},
		wake:    never,
		pruning: pruning{root: self},
	}
}

// Learn names a member that may be dialled. Call it again when the member's
// addresses change, which ends its back-off. Dials wait for the next tick, so that
// they are drawn from a whole list and not from its first few names.
func (p *Policy) Learn(id peer.ID) {
	if id == p.self {
		return
	}
	m := p.member(id)
	if m.listing == learnt {
		m.failures, m.nextDial = 0, p.now
	}
	m.listing = learnt
	p.markChanged()
}

// Forget says that a member has left. A link to it lasts until it is closed.
func (p *Policy) Forget(id peer.ID) {
	if m := p.members[id]; m != nil {
		m.listing = gone
		p.dropIfUnused(m)
		p.markChanged()
	}
}

// Await says whether somebody waits for a member's return. If so, it is never taken for
// dead, and its back-off stays short.
func (p *Policy) Await(id peer.ID, awaited bool) {
	if m := p.members[id]; m != nil {
		m.awaited = awaited
	}
}

// LinkUp reports a plain link, whoever dialled it and for whatever reason.
func (p *Policy) LinkUp(id peer.ID) {
	if id == p.self {
		return
	}
	p.LinkDown(id)
	m := p.member(id)
	why := p.endDial(m)
	if why != notDialling {
		p.misses /= 2
	}
	if why == toReconnect {
		p.redialling.failed, p.redialling.next = 0, p.now+searchPause
	}
	m.met = true
	m.link = &link{member: m, since: p.now}
	p.links = append(p.links, m.link)
	if m.listing != gone && (why == toFill || !m.routed && (m.broken || p.shortfall() > 0)) {
		p.propose(m.link, invite)
	}
	p.markChanged()
}

// LinkDown reports that a link has closed.
func (p *Policy) LinkDown(id peer.ID) {
	m := p.members[id]
	if m == nil || m.link == nil {
		return
	}
	l := m.link
	if m.broken = l.inTable(); m.broken {
		p.demote(l)
		m.failures, m.nextDial = 0, p.now
		p.filling.failedTries /= 2
		p.filling.next = p.now
	} else {
		p.postpone(m)
	}
	p.links, m.link = without(p.links, l), nil
	p.dropIfUnused(m)
	p.markChanged()
}

// DialFailed ends a dial that gave no link.
func (p *Policy) DialFailed(id peer.ID) {
	m := p.members[id]
	if m == nil {
		return
	}
	switch p.endDial(m) {
	case notDialling:
		return
	case toFill:
		p.filling.failedTries++
	case toReconnect:
		p.redialling.failed++
	}
	if m.failures == 0 {
		p.misses++
	}
	p.postpone(m)
	p.dropIfUnused(m)
	p.markChanged()
}

// RouteChanged is to be called for each of the table's Changed.
func (p *Policy) RouteChanged(id peer.ID) {
	_, routed := p.table.Lookup(id)
	p.watchRoot(id, routed)
	m := p.members[id]
	if m == nil || m.routed == routed {
		return
	}
	p.unlist(m)
	m.routed = routed
	p.enlist(m)
	if routed {
		p.lastGain, m.broken = p.now, false
	} else {
		p.lose(m)
	}
	p.markChanged()
}

// Tick tells the policy the time since any fixed moment. Call it ten times a second
// while [Policy.Busy], and otherwise about once a second.
func (p *Policy) Tick(now time.Duration) {
	step := now - p.lastTick
	if p.changed {
		// What has happened bears the time of the last tick, which may be long ago
		// on an idle or a starved node. Its waits must not be over before they begin.
		step = min(step, busyTick)
	}
	p.now, p.lastTick, p.changed = p.now+step, now, false
	if p.now < p.wake {
		return
	}
	p.wake = never
	p.fill()
	p.repair()
	p.search()
	p.prune()
}

// Busy reports whether something is due within a second.
func (p *Policy) Busy() bool { return p.wake < p.now+idleTick }

// Rest returns how long there is nothing for a tick to do, unless a call comes.
func (p *Policy) Rest() time.Duration { return p.wake - p.now }

// Actions returns what has become due since the last call. Each dial must end in
// [Policy.LinkUp] or [Policy.DialFailed].
func (p *Policy) Actions() []Action {
	actions := p.actions
	p.actions = nil
	return actions
}

// Wants reports whether a link is in the backbone or may be about to be.
func (p *Policy) Wants(id peer.ID) bool {
	m := p.members[id]
	return m != nil && m.link != nil && (m.link.state != plain || !m.routed && m.listing != gone)
}

// Has reports whether a link is in the backbone.
func (p *Policy) Has(id peer.ID) bool {
	m := p.members[id]
	return m != nil && m.link != nil && m.link.inTable()
}

// Knows reports whether a member has been learnt and not yet forgotten.
func (p *Policy) Knows(id peer.ID) bool {
	m := p.members[id]
	return m != nil && m.listing == learnt
}

func (p *Policy) markChanged() { p.changed, p.wake = true, p.now }

// reached reports whether t has come, and if not, has a tick look again then.
func (p *Policy) reached(t time.Duration) bool {
	if t > p.now {
		p.wake = min(p.wake, t)
	}
	return t <= p.now
}

// jitter returns between half of d and d, to keep nodes out of step.
func (p *Policy) jitter(d time.Duration) time.Duration {
	return d - time.Duration(p.rng.Int64N(int64(d/2)+1))
}

// tokenBucket allows a burst of events and then one an interval.
type tokenBucket struct{ paidUntil time.Duration }

func (r *tokenBucket) next(interval time.Duration, burst int) time.Duration {
	return r.paidUntil - time.Duration(burst-1)*interval
}

func (r *tokenBucket) spend(now, interval time.Duration) {
	r.paidUntil = max(r.paidUntil, now) + interval
}

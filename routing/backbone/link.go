package backbone

import (
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

// Message is what one end of a link tells the other.
type Message byte

// The first four messages propose a backbone link, and are answered by accept or refuse.
const (
	// invite is accepted by a node that is not full.
	invite Message = iota + 1
	// urge says that the sender has no route to the receiver. That may be mere
	// slowness, so a full node accepts only a few a second.
	urge
	// insist is an urge from a node that has tried others and cannot reach them.
	insist
	// backUp is from a node that has tried others and has only one link.
	backUp
	accept
	// refuse answers a proposal or a release: the link stays as it is.
	refuse
	// release asks to make a backbone link plain.
	release
	released
)

// Valid reports whether m is a known kind.
func (m Message) Valid() bool { return invite <= m && m <= released }

const (
	// These limit the rate at which a full node accepts urges. A single joiner is served
	// at once, but many slow ones do not make their seed the hub of a star.
	urgeInterval = 500 * time.Millisecond
	urgeBurst    = 4
)

type linkState uint8

const (
	plain linkState = iota
	proposed
	joined
	releasing
)

type link struct {
	*member
	state    linkState
	own      bool          // this node proposed it, as one of its ownLinks
	shed     bool          // it was released, and routes are expected to be missing for a while
	refusals uint8         // since it last joined or left the backbone
	since    time.Duration // when it came up, or the peer last answered
}

func (l *link) inTable() bool { return l.state == joined || l.state == releasing }

// Receive handles a message from the other end of a link. When two proposals or
// two releases cross, each stands for the answer to the other.
func (p *Policy) Receive(from peer.ID, msg Message) {
	m := p.members[from]
	if m == nil || m.link == nil {
		return
	}
	l := m.link
	proposal := invite <= msg && msg <= backUp
	switch {
	case l.state == plain && proposal:
		if p.admits(m, msg) {
			l.own = false
			p.promote(l)
			p.send(l, accept)
		} else {
			p.send(l, refuse)
		}
	case l.state == proposed && (proposal || msg == accept):
		if l.own {
			p.filling.failedTries /= 2
		}
		p.promote(l)
	case l.state == proposed && msg == refuse:
		if l.own {
			p.filling.failedTries++
		}
		p.refused(l, plain)
	case l.state == joined && msg == release:
		if p.canRelease(l) {
			p.demote(l)
			p.send(l, released)
		} else {
			p.send(l, refuse)
		}
	case l.state == releasing && (msg == release || msg == released):
		p.demote(l)
	case l.state == releasing && msg == refuse:
		p.refused(l, joined)
	}
	p.markChanged()
}

func (p *Policy) admits(m *member, proposal Message) bool {
	room := p.degree+p.count(proposed) < fullLinks
	switch {
	case proposal == invite:
		return room
	case proposal == backUp:
		return true
	case m.routed: // the sender's route is on its way, or ours is about to go
		return false
	case room || proposal == insist:
		return true
	case p.repairing.urges.next(urgeInterval, urgeBurst) <= p.lastTick:
		p.repairing.urges.spend(p.lastTick, urgeInterval)
		return true
	}
	return false
}

func (p *Policy) propose(l *link, proposal Message) {
	l.state, l.own, l.shed = proposed, proposal == invite, false
	p.send(l, proposal)
}

func (p *Policy) refused(l *link, state linkState) {
	const enough = 16 // for every back-off to reach its limit
	l.state, l.since, l.refusals = state, p.now, min(l.refusals+1, enough)
}

func (p *Policy) promote(l *link) {
	l.state, l.since, l.refusals = joined, p.now, 0
	p.degree++
	p.table.LinkUp(l.id)
}

func (p *Policy) demote(l *link) {
	l.state, l.since, l.refusals, l.shed = plain, p.now, 0, true
	p.degree--
	p.table.LinkDown(l.id)
}

func (p *Policy) send(l *link, msg Message) {
	p.actions = append(p.actions, Action{Peer: l.id, Send: msg})
}

func (p *Policy) count(state linkState) int {
	return countFunc(p.links, func(l *link) bool { return l.state == state })
}

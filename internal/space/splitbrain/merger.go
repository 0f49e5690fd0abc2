// Package splitbrain decides which side keeps a space that has been split, or
// founded twice. It is a state machine, with no goroutine, clock or socket.
//
// A side is the processes that share one log, and its leader acts for it through a
// [Merger]. The larger side wins. But sides change while their messages travel, and a
// side may still count processes that have gone on without it, so each could take
// the other for the winner. Hence no side gives way on a comparison alone:
//
//  1. A side announces itself to every node when it gets a new leader, and to each node
//     that joins or returns. So any two sides hear of each other.
//  2. One that finds itself the weaker offers to give way, to one rival at a time.
//  3. The rival checks that its own processes still follow it. It accepts if it is still
//     the stronger and has no offer of its own open. Only then does the weaker dissolve.
//
// A side accepts only before it makes the offer that ends it. So each side that
// dissolves has given way to one that made that offer later or never, and the last
// of any such chain survives.
package splitbrain

import (
	"cmp"
	"slices"

	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/peer"
)

// Strength is how strong a side is.
type Strength struct {
	// Size counts the processes that have an app and are not leaving.
	Size uint64
	// Lowest is the lowest identity among its nodes, which breaks a tie.
	Lowest peer.ID
}

// Measure returns the strength of the side that has these members.
func Measure(members []ownership.Member) Strength {
	s := Strength{Lowest: members[0].Node}
	for _, m := range members {
		if !m.MailHolder && !m.Leaving {
			s.Size++
		}
		if m.Node.Compare(s.Lowest) < 0 {
			s.Lowest = m.Node
		}
	}
	return s
}

type kind byte

const (
	announce kind = iota + 1 // the sender leads a side
	offer                    // the sender gives way, if the receiver accepts
	accept                   // the receiver must dissolve
	decline                  // the receiver may make another offer
)

// Message is what one side tells another.
type Message struct {
	Kind     kind
	Strength Strength // of the sender
}

// Side is what a [Merger] acts through. Its methods must not call the Merger.
type Side interface {
	Strength() Strength
	// Send sends a message. Those to one rival must arrive in order, or else both
	// ends must be told through [Merger.Lost].
	Send(to ownership.Endpoint, msg Message)
	// CheckMembers asks for a call of [Merger.MembersChecked] once each process has
	// answered or is out of the side.
	CheckMembers()
	// Dissolve evicts every process of the side.
	Dissolve()
}

// Merger is a leader's part in merging its side with others.
type Merger struct {
	self ownership.Endpoint
	side Side

	offeredTo *ownership.Endpoint // the rival that has yet to answer our offer
	dissolved bool
	// deferred lists the rivals that were heard from while our offer was open.
	deferred []rival
	// offers lists the rivals whose offers wait for the check of our members.
	offers []rival
}

type rival struct {
	at ownership.Endpoint
	Strength
	declined bool // whether it has declined our offer
}

// NewMerger returns the merger of the leader at self. Its owner must then
// announce it to every node.
func NewMerger(self ownership.Endpoint, side Side) *Merger { return &Merger{self: self, side: side} }

// Announce tells another side of this one. Port 0 stands for any leader on the node.
func (m *Merger) Announce(to ownership.Endpoint) { m.send(to, announce) }

func (m *Merger) send(to ownership.Endpoint, k kind) { m.side.Send(to, Message{k, m.side.Strength()}) }

// Receive takes a message from another side's merger.
func (m *Merger) Receive(from ownership.Endpoint, msg Message) {
	r := rival{from, msg.Strength, msg.Kind == decline}
	answersUs := m.offeredTo != nil && *m.offeredTo == from && !m.dissolved
	switch {
	case from == m.self:
	case msg.Kind == announce:
		m.announced(r)
	case msg.Kind == offer:
		m.offered(r)
	case msg.Kind == accept && answersUs:
		m.dissolved = true
		m.side.Dissolve()
	case msg.Kind == decline && answersUs:
		m.deferred = upsert(m.deferred, r)
		m.endOffer()
	}
}

func (m *Merger) announced(r rival) {
	switch {
	case m.offeredTo != nil:
		m.deferred = upsert(m.deferred, r)
	case m.own().beats(r):
		m.Announce(r.at)
	default:
		m.makeOffer(r.at)
	}
}

func (m *Merger) makeOffer(to ownership.Endpoint) {
	m.offeredTo = &to
	m.send(to, offer)
}

func (m *Merger) offered(r rival) {
	if !m.Checking() {
		m.side.CheckMembers()
	}
	m.offers = upsert(m.offers, r)
}

// upsert adds r to rivals, in place of what was known of it.
func upsert(rivals []rival, r rival) []rival {
	return append(slices.DeleteFunc(rivals, func(old rival) bool { return old.at == r.at }), r)
}

// Checking reports whether the merger waits for a check of the members.
func (m *Merger) Checking() bool { return len(m.offers) > 0 }

// MembersChecked tells the merger that the side's strength can be trusted.
func (m *Merger) MembersChecked() {
	for _, r := range m.offers {
		if m.offeredTo == nil && m.own().beats(r) {
			m.send(r.at, accept)
		} else {
			m.send(r.at, decline)
		}
	}
	m.offers = nil
}

// Close declines the open offers, when the leader ends.
func (m *Merger) Close() {
	for _, r := range m.offers {
		m.side.Send(r.at, Message{Kind: decline})
	}
	m.offers = nil
}

// Lost tells the merger that the endpoints which match are gone, or that messages
// between them and us may have been lost.
func (m *Merger) Lost(match func(ownership.Endpoint) bool) {
	gone := func(r rival) bool { return match(r.at) }
	m.deferred, m.offers = slices.DeleteFunc(m.deferred, gone), slices.DeleteFunc(m.offers, gone)
	if m.offeredTo != nil && match(*m.offeredTo) && !m.dissolved {
		m.endOffer()
	}
}

// endOffer ends our offer, and turns to the rivals that had to wait. It goes straight
// to the strongest, so that many sides do not give way to each other in turn.
func (m *Merger) endOffer() {
	m.offeredTo = nil
	strongest := m.own()
	for _, r := range m.deferred {
		if !r.declined && r.beats(strongest) {
			strongest = r
		}
	}
	if strongest.at != m.self {
		m.makeOffer(strongest.at)
		return
	}
	for _, r := range m.deferred {
		m.Announce(r.at)
	}
	m.deferred = nil
}

func (m *Merger) own() rival { return rival{at: m.self, Strength: m.side.Strength()} }

// beats is a total order: two sides can share their lowest node, but never their leader.
func (r rival) beats(other rival) bool {
	return cmp.Or(
		cmp.Compare(other.Size, r.Size), r.Lowest.Compare(other.Lowest),
		r.at.Node.Compare(other.at.Node), cmp.Compare(r.at.Port, other.at.Port),
	) < 0
}

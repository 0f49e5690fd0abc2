// Package splitbrain decides which side keeps a space that has been split, or
// founded twice. It is a state machine, with no goroutine, clock or socket.
//
// A side is the processes that share one log, and its leader speaks for it.
// The larger side wins. But sides change while their notes travel, and a side
// may still count processes that have gone on without it, so each could take
// the other for the winner. Hence nobody gives way on a comparison alone:
//
//  1. A side hails every node when it gets a new leader, and a node that
//     comes or comes back. So any two sides hear of each other.
//  2. One that finds itself the weaker offers to give way, to one rival at a
//     time. It is then pledged until the answer.
//  3. The rival calls the roll of its own processes. It accepts if it is still
//     the stronger and not pledged itself, and only then the weaker dissolves.
//
// A side accepts only before the pledge that ends it. So each side that
// dissolves has given way to one that was pledged later or never, and the last
// of any such chain survives.
package splitbrain

import (
	"cmp"
	"slices"

	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/peer"
)

// Strength is how strong a side is.
type Strength struct {
	// Size counts the processes that have an app and are not leaving.
	Size uint64
	// Lowest is the lowest identity among its nodes, which breaks a tie.
	Lowest peer.ID
}

// Measure returns the standing of the side that has these members.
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
	hail    kind = iota + 1 // here is a side
	offer                   // it gives way, if the receiver accepts
	accept                  // the receiver must dissolve
	decline                 // the receiver is free again
)

// Message is what one side tells another.
type Message struct {
	kind     kind
	standing Strength
}

// Write appends the note's kind, and its sender's size and lowest identity.
func (n Message) Write(w *wire.Writer) {
	w.Byte(byte(n.kind))
	w.Uint(n.standing.Size)
	w.Peer(n.standing.Lowest)
}

// ReadNote is the inverse of [Message.Write].
func ReadNote(r *wire.Reader) Message {
	n := Message{kind(r.Byte()), Strength{r.Uint(), r.Peer()}}
	if n.kind < hail || n.kind > decline {
		r.Fail()
	}
	return n
}

// Side is what a [Merger] acts through. Its methods must not call the Merger.
type Side interface {
	Strength() Strength
	// Send sends a note. Those to one rival must arrive in order, or else both
	// ends be told through [Merger.Lost].
	Send(to ownership.Endpoint, n Message)
	// CheckMembers asks for a call of [Merger.MembersChecked] once each process has
	// answered or is out of the side.
	CheckMembers()
	// Dissolve evicts every process of the side.
	Dissolve()
}

// Merger is a leader's part in the contests of its side.
type Merger struct {
	self ownership.Endpoint
	side Side

	pledged   *ownership.Endpoint // the rival that has our offer
	dissolved bool
	// putOff lists the rivals that were heard from while we were pledged.
	putOff []rival
	// offers wait for the roll call.
	offers []rival
}

type rival struct {
	at ownership.Endpoint
	Strength
	declined bool // our offer
}

// NewMerger returns the speaker of the leader at self. Its owner must have
// it hail every node.
func NewMerger(self ownership.Endpoint, side Side) *Merger { return &Merger{self: self, side: side} }

// Announce tells of this side. Port 0 stands for any leader on the node.
func (s *Merger) Announce(to ownership.Endpoint) { s.tell(to, hail) }

func (s *Merger) tell(to ownership.Endpoint, k kind) { s.side.Send(to, Message{k, s.side.Strength()}) }

// Receive takes a note from another side's speaker.
func (s *Merger) Receive(from ownership.Endpoint, n Message) {
	r := rival{from, n.standing, n.kind == decline}
	answersUs := s.pledged != nil && *s.pledged == from && !s.dissolved
	switch {
	case from == s.self:
	case n.kind == hail:
		s.hailed(r)
	case n.kind == offer:
		s.offered(r)
	case n.kind == accept && answersUs:
		s.dissolved = true
		s.side.Dissolve()
	case n.kind == decline && answersUs:
		s.putOff = noting(s.putOff, r)
		s.release()
	}
}

func (s *Merger) hailed(r rival) {
	switch {
	case s.pledged != nil:
		s.putOff = noting(s.putOff, r)
	case s.own().beats(r):
		s.Announce(r.at)
	default:
		s.pledge(r.at)
	}
}

func (s *Merger) pledge(to ownership.Endpoint) {
	s.pledged = &to
	s.tell(to, offer)
}

func (s *Merger) offered(r rival) {
	if len(s.offers) == 0 {
		s.side.CheckMembers()
	}
	s.offers = noting(s.offers, r)
}

// noting returns a list that has r in place of what was known of it.
func noting(rivals []rival, r rival) []rival {
	return append(slices.DeleteFunc(rivals, func(old rival) bool { return old.at == r.at }), r)
}

// MembersChecked tells the speaker that the side's standing can be trusted.
func (s *Merger) MembersChecked() {
	for _, r := range s.offers {
		if s.pledged == nil && s.own().beats(r) {
			s.tell(r.at, accept)
		} else {
			s.tell(r.at, decline)
		}
	}
	s.offers = nil
}

// Close frees the rivals that wait for an answer, when the leader ends.
func (s *Merger) Close() {
	for _, r := range s.offers {
		s.side.Send(r.at, Message{kind: decline})
	}
	s.offers = nil
}

// Lost tells the speaker that the endpoints which match are gone, or that notes
// between them and us may have been lost.
func (s *Merger) Lost(match func(ownership.Endpoint) bool) {
	gone := func(r rival) bool { return match(r.at) }
	s.putOff, s.offers = slices.DeleteFunc(s.putOff, gone), slices.DeleteFunc(s.offers, gone)
	if s.pledged != nil && match(*s.pledged) && !s.dissolved {
		s.release()
	}
}

// release ends the pledge, and turns to the rivals that had to wait. Going straight
// to the strongest spares many sides from giving way to each other in turn.
func (s *Merger) release() {
	s.pledged = nil
	strongest := s.own()
	for _, r := range s.putOff {
		if !r.declined && r.beats(strongest) {
			strongest = r
		}
	}
	if strongest.at != s.self {
		s.pledge(strongest.at)
		return
	}
	for _, r := range s.putOff {
		s.Announce(r.at)
	}
	s.putOff = nil
}

func (s *Merger) own() rival { return rival{at: s.self, Strength: s.side.Strength()} }

// beats is a total order: two sides can share their lowest node, and no leader.
func (r rival) beats(other rival) bool {
	return cmp.Or(
		cmp.Compare(other.Size, r.Size), r.Lowest.Compare(other.Lowest),
		r.at.Node.Compare(other.at.Node), cmp.Compare(r.at.Port, other.at.Port),
	) < 0
}

package history

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// maxUnasked is how many new events are sent without asking. More are offered by their
	// fingerprints, as the neighbour is likely to have most. maxBatch bounds those of one push.
	maxUnasked, maxBatch = 16, 128
	// pushPause, times the number of members, is the least time between two pushes of news
	// to a neighbour. So many nodes that join at once share few messages.
	pushPause, maxPushPause = 2 * time.Millisecond, time.Second
	// A push is repeated after firstResend, and then after twice as long each time.
	firstResend, maxResend = 250 * time.Millisecond, 8 * time.Second
	// A child greets its parent every greetEvery, and is forgotten after childFor without that.
	greetEvery, childFor = 30 * time.Second, 100 * time.Second
)

// Message is what neighbours in the tree say to each other. It has one of its fields.
type Message struct {
	Push *Push `cbor:"1,keyasint,omitempty"`
	Ack  *Ack  `cbor:"2,keyasint,omitempty"`
}

// Push carries events, and offers more. A neighbour gets the next only once it has acknowledged it.
type Push struct {
	_      struct{} `cbor:",toarray"`
	Serial uint64
	Events []Aged
	Offer  []fingerprint
	// Whole is set if the sender's copy is whole, and it has now sent or offered all of it.
	Whole bool
	// Child is set if the receiver is the sender's parent, and is to push to it.
	Child bool
}

// Ack answers a [Push].
type Ack struct {
	_      struct{} `cbor:",toarray"`
	Serial uint64
	// Want is the part of the offer that the node lacks.
	Want  []fingerprint
	Child bool // as in a push
}

// neighbour is the node's parent, or one of its children.
type neighbour struct {
	// It has been sent or offered the log up to position, and has asked for wanted.
	position uint64
	wanted   []fingerprint
	// heard has the positions of the entries that came from it, and need not go back.
	heard map[uint64]bool
	// toldWhole and toldChild are the flags of the latest push that it has acknowledged.
	toldWhole, toldChild bool
	childUntil           time.Time

	pushedAt time.Time
	// unacked is the push that awaits its answer, which it has resend for.
	unacked *pending
	resend  time.Duration
}

// pending is what an acknowledgement will confirm.
type pending struct {
	serial, position uint64
	wanted           int // how many of them were sent
	whole, child     bool
}

func (r *Replica) neighbour(id peer.ID) *neighbour {
	if r.neighbours[id] == nil {
		r.neighbours[id] = &neighbour{heard: map[uint64]bool{}}
	}
	return r.neighbours[id]
}

// news returns the entries that the neighbour may not know of.
func (n *neighbour) news(l *log) []*entry {
	for n.heard[n.position+1] {
		n.position++
		delete(n.heard, n.position)
	}
	return slices.DeleteFunc(slices.Clone(l.after(n.position)), func(e *entry) bool { return n.heard[e.position] })
}

func (n *neighbour) lacks(l *log) bool { return len(n.wanted) > 0 || len(n.news(l)) > 0 }

func (r *Replica) pause() time.Duration {
	return min(pushPause*time.Duration(len(r.members)), maxPushPause)
}

// pushTo returns the push that is due to a neighbour, if any.
func (r *Replica) pushTo(next *alarm, n *neighbour, isParent bool) *Push {
	child := isParent && r.wantsCopy(next.now)
	switch {
	case n.unacked != nil:
		if !next.passed(n.pushedAt.Add(n.resend)) {
			return nil
		}
	case len(n.wanted) > 0, child && !n.toldChild, r.whole && !n.toldWhole:
	case n.lacks(r.log):
		if !next.passed(n.pushedAt.Add(r.pause())) {
			return nil
		}
	case !child || !next.passed(n.pushedAt.Add(greetEvery)):
		return nil
	}

	r.pushes++
	batch := n.wanted[:min(len(n.wanted), maxBatch)]
	push := &Push{Serial: r.pushes, Whole: r.whole && len(batch) == len(n.wanted), Child: child}
	for _, f := range batch {
		if e := r.log.byFingerprint[f]; e != nil {
			push.Events = append(push.Events, e.aged(next.now))
		}
	}
	news := n.news(r.log)
	for _, e := range news {
		if len(news) <= maxUnasked {
			push.Events = append(push.Events, e.aged(next.now))
		} else {
			push.Offer = append(push.Offer, e.fingerprint)
		}
	}
	n.unacked = &pending{push.Serial, r.log.last, len(batch), push.Whole, child}
	n.pushedAt, n.resend = next.now, min(max(2*n.resend, firstResend), maxResend)
	next.passed(n.pushedAt.Add(n.resend))
	return push
}

// Receive takes a message from another node.
func (r *Replica) Receive(now time.Time, from peer.ID, m Message) {
	if m.Push != nil {
		if r.self.state == discovery.Leaving && from != r.parent {
			return // it may be gone before it has passed that on, so the sender must turn to another
		}
		r.noteChild(now, from, m.Push.Child)
		r.receivePush(now, from, m.Push)
	} else if n := r.neighbours[from]; m.Ack != nil && n != nil && n.unacked != nil && n.unacked.serial == m.Ack.Serial {
		r.noteChild(now, from, m.Ack.Child)
		n.acknowledged(m.Ack.Want)
	}
}

func (r *Replica) noteChild(now time.Time, id peer.ID, isChild bool) {
	if isChild {
		r.neighbour(id).childUntil = now.Add(childFor)
	} else if n := r.neighbours[id]; n != nil {
		n.childUntil = time.Time{}
	}
}

func (r *Replica) receivePush(now time.Time, from peer.ID, push *Push) {
	n := r.neighbours[from]
	for _, a := range push.Events {
		if !a.Event.valid() {
			continue
		}
		if e := r.add(now, a.dated(now)); e != nil && n != nil {
			n.heard[e.position] = true
		}
	}
	want := slices.DeleteFunc(slices.Clone(push.Offer), func(f fingerprint) bool { return r.log.byFingerprint[f] != nil })
	r.whole = r.whole || push.Whole && len(want) == 0
	ack := &Ack{Serial: push.Serial, Want: want, Child: from == r.parent && r.wantsCopy(now)}
	r.acks = append(r.acks, Outgoing{from, Message{Ack: ack}})
}

func (n *neighbour) acknowledged(want []fingerprint) {
	p := n.unacked
	n.wanted = append(n.wanted[p.wanted:], want[:min(len(want), 2*MaxEvents)]...)
	n.position, n.toldWhole, n.toldChild = max(n.position, p.position), p.whole, p.child
	for position := range n.heard {
		if position <= n.position {
			delete(n.heard, position)
		}
	}
	n.unacked, n.resend = nil, 0
}

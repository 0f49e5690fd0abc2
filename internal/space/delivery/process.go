// Package delivery is the delivery protocol of one process in one space. It is
// a state machine, with no goroutine, clock or socket.
//
// A sender keeps each message in its care until the receiver's app has read it. The
// receiver has only a copy, and then sends a receipt. A claim is the entry of the ownership
// log that gave a process an ID. Four rules deliver each message exactly once and in order:
//
//  1. Every frame is stamped with the sender's position in the space's log, and
//     waits until the receiver has caught up. The receiver keeps a message only
//     if it still holds the ID under the claim that the sender went by.
//  2. A process that loses an ID drops its unread copies.
//  3. A sender that sees an ID change hands holds back its messages for it and
//     sends the old holder a fence, which only asks for an answer. That comes behind
//     all receipts, so what has none by then was not read, and goes to the new
//     holder, in order.
//  4. A leaver hands its unread messages off to the processes that have the
//     copies, and those for IDs that nobody holds to one that stays. Those
//     keep them as their own.
//
// To follow a short message, read send.go, receive.go, posted.go or read.go, and receipts.go.
// A long message, a multicast or one that cannot be sent yet also goes through outbox.go,
// route.go and waiting.go. changes.go has what follows from an entry of the log, fence.go what
// becomes of messages when their ID moves, and exit.go and adopt.go what happens when a process
// leaves. The app state that a Transfer moves with its IDs is sent separately (states.go).
package delivery

import (
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/flow"
)

// Process is one member of a space. It is not safe for concurrent use.
type Process struct {
	log        *ownership.Replica
	self       uint64
	mailHolder bool
	dial       Dialer
	limits     Limits

	outbox    outbox
	inbox     inbox
	posted    posted
	claims    claims
	transfers transfers
	exit      exit

	dissolution dissolution

	peers  map[uint64]*peer
	recent *peer   // the last peer that was looked up
	local  []frame // to ourselves, until this step ends
	// early has the frames that are stamped beyond our position in the log. They have no
	// receipt yet, so their senders' credit bounds them.
	early map[uint64][]earlyFrame // by stamp
	owing bool                    // whether some sender has receipts coming
	news  News
	// eventful is set when anything has happened beyond the sending, receiving and reading of messages.
	eventful bool

	encoder flow.Encoder // for the frames that no sender's log keeps
	// These are scratch space.
	scratch  wire.Writer
	record   flow.Record
	receipts []receipt
}

// peer is what a process knows about its traffic with one member,
// which may be itself.
type peer struct {
	self uint64
	at   ownership.Endpoint
	sending
	receiving
}

// News is what has happened since the owner last asked.
type News struct {
	// Mail, Room and Calls tell who should look again: those who wait to
	// receive, to send, and for a [Call].
	Mail, Room, Calls bool
	// Receipts asks for a call of [Process.SendReceipts] soon.
	Receipts bool
	Events   []Event
	// Admitted lists the joiners that this process was the contact of.
	Admitted []Admission
}

// Admission is the welcome for a joiner; see [Join].
type Admission struct {
	Joiner   ownership.Endpoint
	Snapshot []byte
}

// Call is a request whose outcome comes later.
type Call struct {
	Done bool
	Err  error
	// OnDone, if set, is called as the call ends. It must not call the process.
	OnDone func()
	// An Assume that is granted sets these: its IDs that bring no state, and those that nobody has held before.
	Stateless, Fresh interval.Set
}

// Found starts a space with m as its first process. A mail holder may start with what another has kept.
func Found(m ownership.Member, limits Limits, dial Dialer, kept ...*HeldMail) *Process {
	p, _ := Join(ownership.Found(m), limits, dial, kept...) // that snapshot is valid
	return p
}

// Join starts a process from the snapshot in its [Admission]. kept is as for [Found].
func Join(snapshot []byte, limits Limits, dial Dialer, kept ...*HeldMail) (*Process, error) {
	p := &Process{
		dial:      dial,
		limits:    limits,
		peers:     map[uint64]*peer{},
		early:     map[uint64][]earlyFrame{},
		outbox:    outbox{accounts: map[accountKey]*account{}, waiting: waitlist{byFlushes: map[uint64]int{}}},
		claims:    claims{asked: map[uint64]*claimCall{}, gathering: map[uint64]*claimCall{}},
		transfers: transfers{offers: map[uint64]*offer{}, taking: map[uint64]*offer{}},
	}
	log, err := ownership.NewReplica(snapshot, p.sendLog)
	if err != nil {
		return nil, err
	}
	p.log, p.self = log, log.Self()
	p.mailHolder = log.Member(p.self).MailHolder
	for _, k := range kept {
		if k != nil {
			p.restore(k)
		}
	}
	p.settle()
	return p, nil
}

// Self returns the process's own address.
func (p *Process) Self() uint64 { return p.self }

// Table returns the process's view of the space, which may lag behind.
func (p *Process) Table() *ownership.Table { return &p.log.Table }

// PassedOver is [ownership.Replica.PassedOver], for the simulator's checks.
func (p *Process) PassedOver(self uint64) bool { return p.log.PassedOver(self) }

// News returns what has happened, once.
func (p *Process) News() News {
	news := p.news
	p.TakeMailNews()
	p.news, p.eventful = News{}, false
	return news
}

// HasNews reports whether [Process.News] would have any.
func (p *Process) HasNews() bool {
	n := &p.news
	return p.eventful || n.Mail || n.Room || n.Calls || n.Receipts || len(n.Events) > 0
}

// TakeMailNews takes only the news of mail.
func (p *Process) TakeMailNews() (mail bool) {
	if mail, p.news.Mail = p.news.Mail, false; mail && p.posted.stage == awaiting {
		p.posted.stage = overtaken
	}
	return mail
}

// Routine is a cheaper [Process.News] for the common case, in which there is only news of mail,
// room or receipts, and the process is not leaving. Otherwise ok is false, and it takes nothing.
func (p *Process) Routine() (mail, room, receipts, ok bool) {
	n := &p.news
	if p.eventful || n.Calls || len(n.Events) > 0 || p.exit.phase != open {
		return false, false, false, false
	}
	mail, room, receipts = p.TakeMailNews(), n.Room, n.Receipts
	n.Room, n.Receipts = false, false
	return mail, room, receipts, true
}

// Admit asks the space to take in a joiner. It reports false if this process
// is too far gone to see that through.
func (p *Process) Admit(joiner ownership.Member) bool {
	if p.exit.phase >= sealed {
		return false
	}
	p.log.Submit(ownership.Request{Op: ownership.Join, Joiner: &joiner})
	p.settle()
	return true
}

// Lost tells the process that the members which match are gone, or that frames
// between them and us may have been lost.
func (p *Process) Lost(match func(ownership.Endpoint) bool) {
	for _, m := range p.log.Members() {
		if match(m.Endpoint) {
			p.log.Lost(m.Self)
		}
	}
	p.settle()
}

// settle ends every step: it does all that the step has made possible.
func (p *Process) settle() {
	for p.exit.phase != ended && !p.settled() {
		p.eventful = true
		switch {
		case len(p.local) > 0:
			for i := 0; i < len(p.local); i++ { //nolint:intrange // handling one may queue more
				p.handleOrDistrust(p.local[i], p.peers[p.self].at)
			}
			p.local = slices.Delete(p.local, 0, len(p.local))
		case !p.log.Drained() && p.applyNext():
			p.handleEarly()
		case p.log.Evicted():
			p.evicted()
		case p.log.Frozen():
			// An app can still send, and its messages must not overtake those that wait.
			if appSends := !p.mailHolder && p.exit.phase < closing; (!appSends || !p.dispatch()) && !p.advanceDissolution() {
				return
			}
		case !p.dispatch() && !p.takeOffers() && !p.adoptHandOff() && !p.checkFlushes() && !p.advanceExit():
			return
		}
	}
}

// settled reports whether there is plainly nothing to do, as after most messages.
// It must stay small enough for the compiler to inline.
func (p *Process) settled() bool {
	return p.exit.phase == open && !p.mailHolder && p.log.Drained() && !p.log.Evicted() && !p.log.Frozen() &&
		!p.outbox.stale && !p.outbox.flushStale && !p.transfers.hasOffers() && len(p.local)+len(p.exit.handOffs) == 0
}

// peer returns nil for an address that is no member's.
func (p *Process) peer(self uint64) *peer {
	if p.recent != nil && p.recent.self == self {
		return p.recent
	}
	c := p.peers[self]
	if c == nil {
		m := p.log.Member(self)
		if m == nil {
			return nil
		}
		c = &peer{self: self, at: m.Endpoint}
		if c.unread, c.window = map[uint64]*outgoing{}, p.limits.FirstWindow; self != p.self {
			c.conn = p.dial(c.at)
		}
		p.peers[self] = c
	}
	p.recent = c
	return c
}

// eachPeer goes by age, so that a simulation can be replayed.
func (p *Process) eachPeer(f func(*peer)) {
	for _, m := range p.log.Members() {
		if c := p.peers[m.Self]; c != nil {
			f(c)
		}
	}
}

func (p *Process) finish(call *Call, err error) {
	if !call.Done {
		call.Done, call.Err = true, err
		if p.news.Calls = true; call.OnDone != nil {
			call.OnDone()
		}
	}
}

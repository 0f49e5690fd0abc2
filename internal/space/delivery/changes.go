package delivery

import (
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

func (p *Process) applyNext() bool {
	change, ok := p.log.Next()
	if ok {
		p.apply(change)
	}
	return ok
}

// apply reacts to one entry of the log.
func (p *Process) apply(c ownership.Change) {
	p.followStored(c)
	if c.By == p.self {
		p.requestDecided(c)
	}
	if !c.Granted {
		return
	}
	for _, h := range c.Revoked {
		if h.Holder == p.self {
			p.claimRevoked(h.IDs, c)
		}
		p.recall(h)
	}
	p.dropVoidOffers(c)
	p.outbox.review(changedIDs(c))
	p.news.Room = true
	switch c.Op {
	case ownership.Join:
		p.announce(Joined, c)
	case ownership.Assume, ownership.Take:
		if taker := p.peers[c.By]; taker != nil {
			taker.used, taker.window = 0, p.limits.FirstWindow
		}
	case ownership.BeginLeave:
		p.takerGone(c.Member.Self)
		p.announce(Leaving, c)
	case ownership.Leave:
		p.announce(Left, c)
		p.forgetCopies(c.Member.Self)
		p.memberGone(c.Member.Self, false)
	case ownership.Fail:
		if c.Member.MailHolder { // only it knew what it kept
			p.emit(Event{Kind: Undelivered, IDs: ownership.Claimable})
		}
		p.announce(Failed, c)
		p.memberGone(c.Member.Self, true)
	default:
	}
	if p.exit.phase != ended {
		p.report(losses{c.Lost, c.Lost.Len()})
	}
}

// changedIDs returns the IDs whose messages may have another way to go after an entry.
func changedIDs(c ownership.Change) interval.Set {
	switch c.Op {
	case ownership.Assume, ownership.Retract, ownership.Release, ownership.Take:
		return c.IDs
	default:
		return everyID
	}
}

func (p *Process) memberGone(self uint64, failed bool) {
	if self == p.self {
		p.evicted()
		return
	}
	p.takerGone(self)
	for stamp, frames := range p.early {
		if p.early[stamp] = slices.DeleteFunc(frames, func(f earlyFrame) bool { return f.from == self }); len(p.early[stamp]) == 0 {
			delete(p.early, stamp)
		}
	}
	c := p.peers[self]
	if c == nil {
		return
	}
	p.receiverGone(c, failed)
	p.senderGone(c)
	delete(p.peers, self)
	p.recent = nil
}

// EventKind says what an [Event] tells.
type EventKind int

// The kinds of event. Package vnode exports and describes them.
const (
	Snapshot EventKind = iota + 1
	Joined
	Leaving
	Left
	Failed
	Undelivered
)

// Event is a change that the app may want to know of.
type Event struct {
	Kind    EventKind
	Process ownership.Member
	IDs     interval.Set
	// Messages counts what an Undelivered event gave up.
	Messages uint64
	// Processes is the space after the event, oldest first.
	Processes []ownership.Member
}

// Processes returns the members that have an app, oldest first.
func (p *Process) Processes() []ownership.Member {
	out := make([]ownership.Member, 0, len(p.log.Members()))
	for _, m := range p.log.Members() {
		if !m.MailHolder {
			out = append(out, m)
		}
	}
	return out
}

func (p *Process) announce(kind EventKind, c ownership.Change) {
	if !c.Member.MailHolder {
		p.emit(Event{Kind: kind, Process: c.Member, IDs: c.Freed})
	}
}

func (p *Process) emit(e Event) {
	e.Processes = p.Processes()
	p.news.Events = append(p.news.Events, e)
}

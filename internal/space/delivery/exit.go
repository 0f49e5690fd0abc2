package delivery

import (
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire/buffer"
)

// phase is how far a process has come on its way out.
type phase int

const (
	open       phase = iota
	announced        // the others are told; the app is handing over
	closing          // the app is done; we wait to know which IDs and states we have
	abandoning       // we wait for the log to take our IDs
	handingOff       // the outbox goes to its heirs
	sealed           // nothing is in our care; our last receipts are on their way
	signedOff        // we wait for the log to remove us
	ended
)

// exit is a process's part in leaving: its own, and as the heir of others.
type exit struct {
	phase phase
	err   error
	// stranded is set when messages wait for want of an heir.
	stranded bool
	// handOffs lists the leavers whose messages we are asked to adopt.
	handOffs []*peer
	kept     *HeldMail
}

// Err returns why the app can no longer use the process, or nil.
func (p *Process) Err() error {
	switch {
	case p.exit.phase < closing:
		return nil
	case p.exit.err == ErrEvicted: //nolint:errorlint // set just so, by evicted
		return ErrEvicted
	}
	return ErrClosed
}

// Ended reports whether the process is out of the space, and what went wrong
// on the way.
func (p *Process) Ended() (bool, error) { return p.exit.phase == ended, p.exit.err }

// BeginLeave tells the space that this process is leaving. The app goes on.
func (p *Process) BeginLeave() {
	p.announceLeave()
	p.settle()
}

func (p *Process) announceLeave() {
	if p.exit.phase == open {
		p.exit.phase = announced
		p.log.Submit(ownership.Request{Op: ownership.BeginLeave})
	}
}

// Close ends the app's use of the process, which then releases its IDs, hands
// on its messages and leaves.
func (p *Process) Close() {
	p.close()
	p.settle()
}

func (p *Process) close() {
	if p.announceLeave(); p.exit.phase == announced {
		p.exit.phase = closing
		p.wakeAll()
	}
}

// NeedsMailHolder reports whether the process cannot leave until another joins, since
// it has messages for IDs that nobody holds and every member is leaving.
func (p *Process) NeedsMailHolder() bool { return p.exit.phase == handingOff && p.exit.stranded }

// GiveUpMail gives up the messages that strand the process.
func (p *Process) GiveUpMail() {
	var lost losses
	for _, out := range p.outbox.waiting.take(everyID) {
		if p.outbox.fenced.Overlaps(out.ids) {
			p.outbox.waiting.add(out)
		} else {
			p.giveUp(out, &lost)
		}
	}
	for _, st := range p.allStates() {
		lost.add(st.ids)
	}
	p.dropStates(ownership.Claimable)
	p.exit.stranded = false
	p.exit.err = errors.Join(p.exit.err, fmt.Errorf("%w: nobody holds IDs %v, and no node stays to keep the %d unread for them",
		ErrUndelivered, lost.ids, lost.messages))
	p.settle()
}

// heir returns who gets a leaver's messages for IDs that nobody holds, or nil.
func (p *Process) heir() *peer {
	if p.exit.phase != handingOff {
		return nil
	}
	for _, mailHolder := range []bool{false, true} {
		if m, ok := p.staying(mailHolder); ok {
			return p.peer(m.Self)
		}
	}
	p.exit.stranded = true
	return nil
}

// staying returns the oldest mail holder, or other process, that is not leaving.
func (p *Process) staying(mailHolder bool) (ownership.Member, bool) {
	for _, m := range p.log.Members() {
		if m.MailHolder == mailHolder && !m.Leaving {
			return m, true
		}
	}
	return ownership.Member{}, false
}

// advanceExit takes the next step out, if it is due, and reports whether it did.
func (p *Process) advanceExit() bool {
	switch p.exit.phase {
	case open:
		if !p.mailHolder || p.mailHolderNeeded() {
			return false
		}
		p.close()
	case closing:
		if len(p.claims.asked)+len(p.transfers.taking) > 0 {
			return false
		}
		p.exit.phase = abandoning
		p.log.Submit(ownership.Request{Op: ownership.ReleaseAll, Unread: p.unopened()})
	case handingOff:
		return p.handOff()
	case sealed:
		if p.awaitsFence(func(fence) bool { return true }) {
			return false
		}
		p.exit.phase = signedOff
		p.log.Submit(ownership.Request{Op: ownership.Leave})
	default:
		return false
	}
	return true
}

func (p *Process) mailHolderNeeded() bool {
	if _, relieved := p.staying(false); relieved {
		return false
	}
	return p.outbox.bytes > 0 || !p.transfers.unread.Empty() ||
		slices.ContainsFunc(p.log.Members(), func(m ownership.Member) bool { return m.Leaving })
}

func (p *Process) handOff() (advanced bool) {
	p.eachPeer(func(c *peer) {
		switch {
		case !c.hasUnread():
		case c.self == p.self: // for our own address, which nobody will read
			for _, out := range p.unreadAt(c) {
				p.free(out)
			}
		case c.owesHandOff:
			c.owesHandOff = false
			p.post(c, p.frame(kindHandOff), nil)
		}
	})
	if !p.handOffStates() || p.outbox.bytes > 0 {
		return false
	}
	// Senders will take what has no receipt for unread, as soon as the log
	// says that we left. So the receipts must get there first.
	p.exit.phase = sealed
	p.eachPeer(func(c *peer) {
		if p.sendReceipts(c); c.receipted {
			p.sendFence(c, fence{})
		}
	})
	return true
}

func (p *Process) noteHandOff(c *peer) {
	p.postponeHandOff(c)
	p.exit.handOffs = append(p.exit.handOffs, c)
}

// postponeHandOff voids c's hand-off when more messages come. They may be the
// first of several for one ID, and another hand-off follows the last.
func (p *Process) postponeHandOff(c *peer) {
	if i := slices.Index(p.exit.handOffs, c); i >= 0 {
		p.exit.handOffs = slices.Delete(p.exit.handOffs, i, i+1)
	}
}

// adoptHandOff adopts the oldest hand-off, if there is room. Once sealed we
// adopt none: the leaver sees us leave, and turns elsewhere. Until then a
// leaver always has room, or two full ones could wait for each other.
//
// An app always has room for a mail holder's hand-off. That leave has no deadline,
// so its messages could otherwise wait for ever, even once their IDs are held.
func (p *Process) adoptHandOff() bool {
	if len(p.exit.handOffs) == 0 || p.exit.phase >= sealed {
		return false
	}
	full := p.exit.phase < closing && p.fullAsHeir()
	i := slices.IndexFunc(p.exit.handOffs, func(c *peer) bool {
		return !full || !p.mailHolder && p.log.Member(c.self).MailHolder
	})
	if i < 0 {
		return false
	}
	c := p.exit.handOffs[i]
	p.adopt(c)
	p.sendReceipts(c)
	return true
}

// fullAsHeir leaves out the messages for leavers' own addresses. They may stay
// unread until the leaver has gone, so it must not wait for their room.
func (p *Process) fullAsHeir() bool {
	bytes := p.outbox.bytes
	for key, a := range p.outbox.accounts {
		if m := p.log.Member(key.holder); key.own && m != nil && m.Leaving {
			bytes -= a.bytes
		}
	}
	return bytes >= p.limits.Total
}

// adopt takes into our care all that we have from c. Its unread copies become
// messages from us to ourselves.
func (p *Process) adopt(c *peer) {
	p.postponeHandOff(c)
	me := p.peer(p.self)
	for l := range p.inbox.all {
		if l.sender != c {
			continue
		}
		c.acknowledgeAll(l.message)
		out := p.keep(l.message)
		if out.ids, out.label = slices.Clone(l.ids), slices.Clone(l.label); l.inline {
			out.data = buffer.Clone(l.data)
		}
		p.outbox.charge(out, keyFor(me, l.ids[0].Lo, l.tag))
		p.markSent(out, me)
		l.no, l.sender = out.no, me
	}
	for _, m := range c.deposits {
		c.acknowledgeAll(m)
		p.hold(m)
	}
	c.deposits = nil
}

func (r *receiving) acknowledgeAll(m message) {
	for _, sp := range m.ids {
		r.note(m.no, sp)
	}
}

// senderGone adopts what a failed sender left here. That cannot wait for room,
// and each new sender has credit of its own, so it ends at twice the limit.
func (p *Process) senderGone(c *peer) {
	switch p.postponeHandOff(c); {
	case p.exit.phase >= sealed, p.log.Frozen(): // c may take the messages to another side
	case p.outbox.bytes/2 < p.limits.Total:
		p.adopt(c)
	default:
		var lost losses
		for l := range p.inbox.all {
			if l.sender == c {
				lost.add(l.ids)
				p.inbox.removeIDs(l, l.ids)
			}
		}
		for _, m := range c.deposits {
			lost.add(m.ids)
		}
		p.report(lost)
	}
}

// evicted ends a process that the space has removed, at its wish or not.
func (p *Process) evicted() {
	if p.exit.phase < sealed {
		if p.exit.err = ErrEvicted; p.mailHolder {
			p.salvage()
		}
	}
	p.Abort()
}

// Abort ends the process at once. To the others, it has failed.
func (p *Process) Abort() {
	p.exit.phase = ended
	p.outbox, p.inbox, p.claims, p.transfers = outbox{}, inbox{}, claims{}, transfers{}
	p.peers, p.recent, p.local, p.early, p.exit.handOffs = nil, nil, nil, nil, nil
	p.wakeAll()
}

func (p *Process) wakeAll() { p.news.Mail, p.news.Room, p.news.Calls = true, true, true }

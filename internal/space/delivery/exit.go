package delivery

import (
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/space/ownership"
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

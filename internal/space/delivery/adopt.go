package delivery

import (
	"slices"

	"github.com/phx-grid/phx/routing/buffer"
)

// A process adopts the unread messages of a sender that leaves or fails: it takes its copies
// of them into its own care. A leaver asks for that with a hand-off; see exit.go.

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

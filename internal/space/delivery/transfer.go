package delivery

import (
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// handoff is the transfers that this process takes part in.
//
// The giver stops reading the IDs' mail and sends the taker an offer with the
// state, behind any older ones that it has not read itself. The taker then asks the log to move the claim, so it never holds IDs
// without their state, and one entry decides where they are. The giver calls a
// transfer off by taking the IDs itself: whoever is first in the log wins.
type handoff struct {
	giving []*Transfer
	offers []offer          // not yet asked for
	taking map[uint64]offer // by request number
	states []*state         // unread, oldest first
	// unopened is the IDs of those. Their mail waits.
	unopened  interval.Set
	bytes     int64  // of states that are asked for or unread
	offeredTo uint64 // the last process that a leaver has asked to store them
}

type offer struct {
	op           ownership.Op // Take for a transfer, Store from a leaver, Assume for one that was refused
	giver, stamp uint64
	ids          interval.Set
	states       []state
}

func (o offer) cost() (bytes int64) {
	for _, st := range o.states {
		bytes += st.cost()
	}
	return bytes
}

// Transfer is a call that moves IDs.
type Transfer struct {
	Call
	ids          interval.Set
	taker, stamp uint64
	calledOff    error
}

// Transfer offers ids and their state, which it keeps, to the process taker.
// The taker must be in our log: see [Process.Knows].
func (p *Process) Transfer(ids interval.Set, taker uint64, tag int, data []byte) (*Transfer, error) {
	switch m := p.log.Member(taker); {
	case taker < ownership.Base:
		return nil, fmt.Errorf("the taker must be a process's Self, and %d is a plain ID", taker)
	case taker == p.self:
		return nil, errors.New("the taker is this process")
	case m == nil || m.Leaving || m.MailHolder:
		return nil, errTakerGone
	}
	if err := p.part(ids); err != nil {
		return nil, err
	}
	t := &Transfer{ids: ids, taker: taker, stamp: p.log.Index()}
	p.handoff.giving = append(p.handoff.giving, t)
	c := p.correspondent(taker)
	p.sendStates(c, ids)
	p.sendState(c, &state{from: p.self, tag: tag, data: data, whole: ids, ids: ids})
	p.sendOffer(c, ownership.Take, ids)
	p.settle() // we may have room for other states now
	return t, nil
}

var errTakerGone = fmt.Errorf("the taker is leaving, or that %w", ErrGone)

// Knows reports whether our log has come far enough to tell what became of the
// process with the given address.
func (p *Process) Knows(self uint64) bool {
	return self <= ownership.Base+p.log.Index() || self >= ownership.Foreign
}

// CancelTransfer ends t with the given error and the IDs back here, unless the taker
// has been quicker.
func (p *Process) CancelTransfer(t *Transfer, why error) {
	if t.calledOff != nil || !slices.Contains(p.handoff.giving, t) || p.exit.phase >= closing {
		return
	}
	t.calledOff = why
	p.log.Submit(ownership.Request{Op: ownership.Take, IDs: t.ids, Subject: p.self, Ref: t.stamp})
	p.settle()
}

// transferDecided ends the transfers of IDs that we have just lost or renewed.
func (p *Process) transferDecided(ids interval.Set, c ownership.Change) {
	p.handoff.giving = slices.DeleteFunc(p.handoff.giving, func(t *Transfer) bool {
		switch {
		case !t.ids.Overlaps(ids):
			return false
		case c.Op != ownership.Take:
			p.finish(&t.Call, ErrClosed)
		case c.By == p.self:
			p.finish(&t.Call, t.calledOff)
		default: // the call ends once the taker, too, knows
			p.sendFence(p.correspondent(c.By), fence{transfer: t})
		}
		return true
	})
}

// takerGone ends the transfers to a process that the log will grant nothing
// more. One that is called off waits for that request, which would otherwise
// void the next offer of the same IDs.
func (p *Process) takerGone(taker uint64) {
	p.handoff.giving = slices.DeleteFunc(p.handoff.giving, func(t *Transfer) bool {
		if t.taker != taker || t.calledOff != nil {
			return false
		}
		p.claims.parting = p.claims.parting.Subtract(t.ids)
		p.news.Mail = true
		p.finish(&t.Call, errTakerGone)
		return true
	})
}

func (p *Process) noteOffer(c *correspondent, o offer) {
	switch {
	case (o.op == ownership.Take || o.op == ownership.Store) && !p.void(o):
		p.handoff.offers = append(p.handoff.offers, o)
	case o.op == ownership.Assume:
		for _, f := range c.fences {
			if call := f.assume; call != nil && call.stamp == o.stamp {
				call.states, call.unread = append(call.states, o.states...), call.unread.Union(o.ids)
			}
		}
	}
}

// void reports whether the log would refuse an offer. Such offers are dropped at
// once, so each that waits here has a call waiting for it, and that bounds them.
func (p *Process) void(o offer) bool {
	if o.op == ownership.Store {
		return p.log.Member(o.giver) == nil
	}
	return !p.log.HeldSince(o.ids, o.giver, o.stamp).Covers(o.ids)
}

// takeOffers asks for the next offer, if the app keeps up with reading states.
func (p *Process) takeOffers() bool {
	h := &p.handoff
	i := 0
	if len(h.offers) > 0 && p.exit.phase == open && p.fullOfStates() { // a leaver waits only for the total
		i = slices.IndexFunc(h.offers, func(o offer) bool { return o.op == ownership.Store && h.bytes < p.limits.Total })
	}
	if len(h.offers) == 0 || i < 0 {
		return false
	}
	o := h.offers[i]
	h.offers = slices.Delete(h.offers, i, i+1)
	if p.exit.phase == open { // otherwise the giver will see that we are leaving
		h.bytes += o.cost()
		h.taking[p.log.Submit(ownership.Request{Op: o.op, IDs: o.ids, Subject: o.giver, Ref: o.stamp})] = o
	}
	return true
}

func (p *Process) takeDecided(c ownership.Change) {
	h := &p.handoff
	o, ok := h.taking[c.No]
	if !ok {
		return // a transfer of ours, called off
	}
	delete(h.taking, c.No)
	h.bytes -= o.cost()
	switch p.news.Calls = true; {
	case !c.Granted:
	case c.Op == ownership.Store:
		p.fileStates(o.states, c.Stored[0].IDs)
	default:
		p.claims.owned = p.claims.owned.Union(o.ids)
		p.fileStates(o.states, o.ids)
	}
}

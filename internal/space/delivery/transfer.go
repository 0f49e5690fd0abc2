package delivery

import (
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// transfers is the transfers that this process takes part in.
//
// The giver stops reading the IDs' mail and sends the taker an offer with the
// state, behind any older ones that it has not read itself. The taker then asks the log
// to move the claim, so it never holds IDs without their state, and one entry decides
// where they are. The giver calls a transfer off by taking the IDs itself: whoever is
// first in the log wins.
//
// Everything is kept by ID, so that an entry of the log costs the same however many
// transfers are under way.
type transfers struct {
	giving interval.Map[*Transfer] // until the log has decided
	// The offers that have not been asked for: those of transfers, by serial and
	// by ID, and those of leavers.
	offers  map[uint64]*offer
	offered interval.Map[*offer]
	stores  []*offer
	// The serials of offers lie from firstOffer up to nextOffer.
	firstOffer, nextOffer uint64
	taking                map[uint64]*offer // by request number

	// unread has the states of each ID. The mail of those IDs waits.
	unread interval.Map[*pile]
	serial uint64 // counts the states
	// bytes is the cost of the states that are asked for or unread, and
	// storedBytes of those among them for whose IDs the app holds none.
	bytes, storedBytes int64
	offeredTo          uint64 // the last process that a leaver has asked to store them
}

func (h *transfers) hasOffers() bool { return len(h.offers)+len(h.stores) > 0 }

type offer struct {
	op           ownership.Op // Take for a transfer, Store from a leaver, Assume for one that was refused
	giver, stamp uint64
	ids          interval.Set
	states       []state
	serial       uint64 // by arrival
}

func (o *offer) cost() (bytes int64) {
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

// Transfer offers ids, which must not be empty, and their state, which it keeps, to the
// process taker. The taker must be in our log: see [Process.Knows].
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
	p.transfers.giving.Put(ids, t)
	c := p.peer(taker)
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
	if undecided, _ := p.transfers.giving.At(t.ids[0].Lo); undecided != t || t.calledOff != nil || p.exit.phase >= closing {
		return
	}
	t.calledOff = why
	p.log.Submit(ownership.Request{Op: ownership.Take, IDs: t.ids, Subject: p.self, Ref: t.stamp})
	p.settle()
}

// transferDecided ends the transfers of IDs that we have just lost or renewed.
func (p *Process) transferDecided(ids interval.Set, c ownership.Change) {
	for _, t := range p.transfers.giving.Values(ids) {
		p.transfers.giving.Put(t.ids, nil)
		switch {
		case c.Op != ownership.Take:
			p.finish(&t.Call, ErrClosed)
		case c.By == p.self:
			p.finish(&t.Call, t.calledOff)
		default: // the call ends once the taker, too, knows
			p.sendFence(p.peer(c.By), fence{transfer: t})
		}
	}
}

// takerGone ends the transfers to a process that the log will grant nothing
// more. One that is called off waits for that request, which would otherwise
// void the next offer of the same IDs.
func (p *Process) takerGone(taker uint64) {
	for _, t := range p.transfers.giving.Values(ownership.Claimable) {
		if t.taker == taker && t.calledOff == nil {
			p.transfers.giving.Put(t.ids, nil)
			p.setTenure(t.ids, ours)
			p.news.Mail = true
			p.finish(&t.Call, errTakerGone)
		}
	}
}

func (p *Process) noteOffer(o *offer) {
	switch h := &p.transfers; {
	case o.op == ownership.Assume:
		if call := p.claims.gathering[o.stamp]; call != nil {
			call.states, call.unread = append(call.states, o.states...), call.unread.Union(o.ids)
		}
	case p.void(o):
	case o.op == ownership.Take:
		o.serial, h.offers[h.nextOffer] = h.nextOffer, o
		h.nextOffer++
		h.offered.Put(o.ids, o)
	case o.op == ownership.Store:
		h.stores = append(h.stores, o)
	}
}

// void reports whether the log would refuse an offer. Such offers are dropped at
// once, so each that waits here has a call waiting for it, and that bounds them.
func (p *Process) void(o *offer) bool {
	if o.op == ownership.Store {
		return p.log.Member(o.giver) == nil
	}
	return !p.log.HeldSince(o.ids, o.giver, o.stamp).Covers(o.ids)
}

// dropVoidOffers drops the offers that an entry has made void.
func (p *Process) dropVoidOffers(c ownership.Change) {
	h := &p.transfers
	ended := c.Freed
	for _, former := range c.Revoked {
		ended = ended.Union(former.IDs)
	}
	for _, o := range h.offered.Values(ended) {
		if p.void(o) {
			h.removeOffer(o)
		}
	}
	h.stores = slices.DeleteFunc(h.stores, p.void)
}

func (h *transfers) removeOffer(o *offer) {
	delete(h.offers, o.serial)
	h.offered.Put(o.ids, nil)
}

// takeOffers asks for the next offer, if the app keeps up with reading states.
// Those that it cannot read do not count against the credit, or they would wait
// for ever. A leaver's offer waits only for the total.
func (p *Process) takeOffers() bool {
	h, leaving := &p.transfers, p.exit.phase != open
	var o *offer
	switch {
	case !leaving && h.bytes >= p.limits.Total:
		return false
	case len(h.stores) > 0:
		o = h.stores[0]
		h.stores = slices.Delete(h.stores, 0, 1)
	case len(h.offers) > 0 && (leaving || h.bytes-h.storedBytes < p.limits.Credit):
		for ; o == nil; h.firstOffer++ {
			o = h.offers[h.firstOffer]
		}
		h.removeOffer(o)
	default:
		return false
	}
	if !leaving { // otherwise the giver will see that we are leaving
		h.bytes += o.cost()
		h.taking[p.log.Submit(ownership.Request{Op: o.op, IDs: o.ids, Subject: o.giver, Ref: o.stamp})] = o
	}
	return true
}

func (p *Process) takeDecided(c ownership.Change) {
	h := &p.transfers
	o, ok := h.taking[c.No]
	if !ok {
		return // a transfer of ours, called off
	}
	delete(h.taking, c.No)
	h.bytes -= o.cost()
	switch p.news.Calls = true; {
	case !c.Granted:
	case c.Op == ownership.Store:
		p.keepStates(o.states, c.Stored[0].IDs)
	default:
		p.setTenure(o.ids, ours)
		p.keepStates(o.states, o.ids)
	}
}

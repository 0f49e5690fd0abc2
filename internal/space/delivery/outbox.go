package delivery

import (
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire"
)

// outbox keeps every message that this process answers for, until it is read.
//
// For each ID, the parcels that have been sent come before those that wait, and
// all went to one process. A parcel waits while nobody holds its ID, while a
// fence for the ID is unanswered, or behind its holder's backlog.
type outbox struct {
	parcels  list[parcel] // in the order sent by the app
	serial   uint64
	waiting  int
	bytes    int64
	accounts map[accountKey]*account
	recent   *account // the last that was charged
	track    track
	held     holding // the last that was looked up
	fenced   interval.Set
	// stale is set when a parcel that waits may have become free to go.
	stale bool
	// flushes are the calls that wait for earlier messages to arrive, and flushStale
	// is set when one may be through.
	flushes    []*flush
	flushStale bool
}

// parcel is a message for those of its IDs that share one fate. A multicast
// splits into parcels, which share the data.
type parcel struct {
	message
	order   link[parcel]
	serial  uint64
	shares  *int // counts the parcels that share the data; nil for one
	account *account
	to      *correspondent // nil while it waits
	deposit bool
	// plain is set while one of SendOne has gone to one other process at most.
	plain bool
	span  [1]interval.Span // room for ids
}

// sending is a process's state as the sender to one correspondent.
type sending struct {
	sent    uint64 // the number of the latest message
	arrived uint64 // and of the latest known to be there
	unread  numbered
	fences  []fence
	// window is how much of a backlog goes in one round trip, and used how
	// much of that has gone. Once it is full, all waits for a fence.
	window, used int64
	backlogged   bool
	// owesBequest is set while a leaver has sent messages since its bequest.
	owesBequest bool
}

// Send admits a message, and keeps data. The caller has just seen HasRoom. label is a
// few more bytes, which arrive as [Delivery.Label], so that the caller need not copy data to add them.
func (p *Process) Send(from uint64, ids interval.Set, tag int, label, data []byte) {
	if !ids.Empty() {
		p.route(p.keep(message{from: from, tag: tag, ids: ids, label: label, data: data}), &router{})
		p.settle()
	}
}

// keep puts a message at the end of the outbox, as one that waits.
func (p *Process) keep(m message) *parcel {
	pc := &parcel{message: m}
	p.outbox.add(pc)
	return pc
}

func (o *outbox) add(pc *parcel) {
	o.serial++
	pc.serial = o.serial
	o.parcels.push(&pc.order, pc)
	o.waiting++
	o.bytes += pc.cost()
}

// split takes ids, a proper part of pc's, into a parcel of their own, which waits.
func (o *outbox) split(pc *parcel, ids interval.Set) *parcel {
	if pc.shares == nil {
		pc.shares = new(1)
	}
	*pc.shares++
	part := &parcel{message: pc.message, serial: pc.serial, shares: pc.shares}
	part.ids, pc.ids = ids, pc.ids.Subtract(ids)
	o.parcels.insertAfter(&pc.order, &part.order, part)
	o.waiting++
	if pc.account != nil {
		o.charge(part, pc.account.key)
	}
	return part
}

// detach returns a waiting parcel for ids, which are some or all of pc's.
func (o *outbox) detach(pc *parcel, ids interval.Set) *parcel {
	if !ids.Covers(pc.ids) {
		return o.split(pc, ids)
	}
	if pc.to != nil {
		pc.to.unread.remove(pc)
		pc.to, pc.deposit, pc.plain = nil, false, false
		o.waiting++
	}
	return pc
}

// free forgets a parcel.
func (p *Process) free(pc *parcel) {
	o := &p.outbox
	if pc.to != nil {
		pc.to.unread.remove(pc)
	} else {
		o.waiting--
	}
	o.parcels.remove(&pc.order)
	o.refund(pc)
	if pc.shares != nil {
		*pc.shares--
	}
	if pc.shares == nil || *pc.shares == 0 {
		o.bytes -= pc.cost()
	}
	p.news.Room, o.flushStale = true, true
}

// router is one pass over parcels that wait.
type router struct {
	// paced is set for a backlog, which goes by the holders' windows.
	paced bool
	lost  losses
}

// holding is the holder of a span of IDs, or nil, at one position in the log.
type holding struct {
	interval.Span
	index  uint64
	holder *correspondent
}

// holder returns the holder of id, or nil. It leaves in outbox.held the IDs around
// for which the answer is the same, as the next message is mostly for one of those.
func (p *Process) holder(id uint64) *correspondent {
	h := &p.outbox.held
	if id < h.Lo || id >= h.Hi || h.index != p.log.Index() {
		claim, same := p.log.Claims().At(id)
		*h = holding{same, p.log.Index(), p.correspondent(claim.Holder)}
	}
	return h.holder
}

// oneHolder reports whether ids plainly lie under one claim, as those of most messages do.
func (p *Process) oneHolder(ids interval.Set) bool {
	return len(ids) == 1 && p.holder(ids[0].Lo) != nil && ids[0].Hi <= p.outbox.held.Hi
}

// route splits a waiting parcel by its IDs' fates, and sends what can go.
func (p *Process) route(pc *parcel, r *router) {
	o := &p.outbox
	if p.oneHolder(pc.ids) && o.fenced.Empty() {
		p.forward(pc, r.paced)
		return
	}
	if gone := p.log.Departed(pc.ids); !gone.Empty() {
		part := o.detach(pc, gone)
		if p.giveUp(part, &r.lost); part == pc {
			return
		}
	}
	if o.fenced.Overlaps(pc.ids) && !o.fenced.Covers(pc.ids) {
		p.route(o.split(pc, pc.ids.Intersect(o.fenced)), r)
	}
	if p.holder(pc.ids[0].Lo); pc.ids[len(pc.ids)-1].Hi > o.held.Hi {
		for _, h := range p.log.ByHolder(pc.ids) {
			if !h.IDs.Covers(pc.ids) {
				p.forward(o.split(pc, h.IDs), r.paced)
			}
		}
	}
	p.forward(pc, r.paced)
}

// forward sends a parcel whose IDs share one fate, if it can go.
func (p *Process) forward(pc *parcel, paced bool) {
	o := &p.outbox
	id := pc.ids[0].Lo
	c := p.holder(id)
	o.charge(pc, keyFor(c, id, pc.tag))
	switch {
	case o.fenced.Contains(id):
	case c == nil:
		if heir := p.heir(); heir != nil {
			p.transmit(pc, heir, kindDeposit)
		}
	case p.exit.phase == bequeathing:
		// A bequest must find all of an ID's messages in one place.
		p.transmit(pc, c, kindMessage)
	case !c.backlogged:
		p.transmit(pc, c, kindMessage)
		if paced && c.self != p.self {
			if c.used += pc.cost(); c.used >= c.window {
				c.backlogged = true
				p.sendFence(c, fence{reopens: true})
			}
		}
	}
}

func (p *Process) transmit(pc *parcel, c *correspondent, k kind) {
	p.entrust(pc, c)
	pc.deposit = k == kindDeposit
	p.postParcel(pc, pc.appendAddress(p.frame(k), p.self, c.self))
}

// postParcel ends a frame that has the parcel's address, and sends it.
func (p *Process) postParcel(pc *parcel, head wire.Writer) {
	head.Uint(pc.no)
	if pc.plain && len(pc.data) <= ShortBytes {
		p.post(pc.to, append(head, pc.data...), nil)
	} else {
		p.post(pc.to, head, pc.data)
	}
}

// entrust records that c has a copy of a parcel that was waiting.
func (p *Process) entrust(pc *parcel, c *correspondent) {
	c.sent++
	pc.no, pc.to = c.sent, c
	pc.plain = pc.plain && c.self != p.self
	c.unread.add(pc)
	c.owesBequest = true
	p.outbox.waiting--
}

// dispatch sends the waiting parcels that can go, and reports whether it looked.
func (p *Process) dispatch() bool {
	o := &p.outbox
	if !o.stale {
		return false
	}
	o.stale, o.flushStale, p.exit.stranded = false, true, false
	if o.waiting == 0 {
		return true
	}
	// Those that wait are mostly the latest, behind many that are only unread.
	oldest := o.parcels.last
	for seen := 0; ; oldest = oldest.prev {
		if oldest.owner.to == nil {
			if seen++; seen == o.waiting {
				break
			}
		}
	}
	r := router{paced: true}
	for pc := range oldest.onwards {
		if pc.to == nil {
			p.route(pc, &r)
		}
	}
	p.report(r.lost)
	p.news.Room = true
	return true
}

// losses sums up messages that were given up.
type losses struct {
	ids      interval.Set
	messages uint64
}

func (l *losses) add(ids interval.Set) {
	if !l.ids.Covers(ids) {
		l.ids = l.ids.Union(ids)
	}
	l.messages += ids.Len()
}

func (p *Process) giveUp(pc *parcel, l *losses) {
	l.add(pc.ids)
	p.failFlushes(pc)
	p.free(pc)
}

func (p *Process) report(l losses) {
	if l.messages > 0 {
		p.emit(Event{Kind: Undelivered, IDs: l.ids, Messages: l.messages})
	}
}

package delivery

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// outbox accounts for every message that this process answers for, and has those that
// wait: while nobody holds their ID, while a fence for it is unanswered, or behind its
// holder's backlog. The others are with their correspondents, until they are read.
//
// For each ID, the messages that have been sent come before those that wait, and
// all went to one process.
type outbox struct {
	waiting []*parcel
	bytes   int64
	// stale is set when a parcel that waits may have become free to go.
	stale  bool
	fenced interval.Set
	held   holding // the last that was looked up

	accounts map[accountKey]*account
	closed   []*account // to be used again

	// flushes are the calls that wait for earlier messages to arrive, and flushStale
	// is set when one may be through. flushCount counts all that were ever made.
	flushes    []*flush
	flushStale bool
	flushCount uint64
}

// parcel is a message for those of its IDs that share one fate. A multicast
// splits into parcels, which share the data.
type parcel struct {
	message
	owner   *buffer.Shared // of the data, which it holds
	shares  *int           // counts the parcels that share the data; nil for one
	account *account
	to      *correspondent // nil unless it has been sent
	deposit bool
	flushes uint64 // how many came before it
}

// keep takes a message into the process's care. The caller must route the parcel, or have it wait.
func (p *Process) keep(m message) *parcel {
	p.outbox.bytes += m.cost()
	return &parcel{message: m, flushes: p.outbox.flushCount}
}

// hold has a message wait for the next dispatch.
func (p *Process) hold(m message) {
	p.outbox.waiting, p.outbox.stale = append(p.outbox.waiting, p.keep(m)), true
}

// detach returns a parcel that has not been sent, for ids, which are some or all of pc's.
func (o *outbox) detach(pc *parcel, ids interval.Set) *parcel {
	if ids.Covers(pc.ids) {
		if pc.to != nil {
			delete(pc.to.unread, pc.no)
			pc.to, pc.deposit = nil, false
		}
		return pc
	}
	if pc.shares == nil {
		pc.shares = new(1)
	}
	*pc.shares++
	part := &parcel{message: pc.message, shares: pc.shares, flushes: pc.flushes}
	part.ids, pc.ids = ids, pc.ids.Subtract(ids)
	if pc.account != nil {
		o.charge(part, pc.account.key)
	}
	return part
}

// free forgets a parcel that does not wait.
func (p *Process) free(pc *parcel) {
	o := &p.outbox
	if pc.to != nil {
		delete(pc.to.unread, pc.no)
	}
	o.refund(pc.account, pc.cost())
	if pc.shares != nil {
		*pc.shares--
	}
	if pc.shares == nil || *pc.shares == 0 {
		o.bytes -= pc.cost()
	}
	pc.owner.Release()
	p.news.Room, o.flushStale = true, true
}

// unreadAt returns all that c has not read, oldest first.
func (p *Process) unreadAt(c *correspondent) []*parcel {
	p.unpack(c, math.MaxUint64)
	return slices.SortedFunc(maps.Values(c.unread), func(a, b *parcel) int { return cmp.Compare(a.no, b.no) })
}

// parcels returns all that the process has in its care, with each ID's in order.
func (p *Process) parcels() (all []*parcel) {
	p.eachCorrespondent(func(c *correspondent) { all = append(all, p.unreadAt(c)...) })
	return append(all, p.outbox.waiting...)
}

// router is one pass over parcels that have not been sent.
type router struct {
	// paced is set for a backlog, which goes by the holders' windows.
	paced bool
	lost  losses
}

// holding is the claim to a span of IDs, at one position in the log.
type holding struct {
	interval.Span
	index, epoch uint64
	holder       *correspondent // nil if there is none
}

// has reports whether h is the holding of id. It mostly is, from the last message.
func (h *holding) has(id, index uint64) bool { return h.Lo <= id && id < h.Hi && h.index == index }

func (p *Process) lookUp(h *holding, id uint64) {
	claim, same := p.log.Claims().At(id)
	*h = holding{same, p.log.Index(), claim.Epoch, p.correspondent(claim.Holder)}
}

// holder returns the holder of id, or nil. It leaves in outbox.held the IDs around for which the answer is the same.
func (p *Process) holder(id uint64) *correspondent {
	if !p.outbox.held.has(id, p.log.Index()) {
		p.lookUp(&p.outbox.held, id)
	}
	return p.outbox.held.holder
}

// route splits a parcel by its IDs' fates, and sends what can go. The rest waits.
func (p *Process) route(pc *parcel, r *router) {
	o := &p.outbox
	if gone := p.log.Departed(pc.ids); !gone.Empty() {
		part := o.detach(pc, gone)
		if p.giveUp(part, &r.lost); part == pc {
			return
		}
	}
	if o.fenced.Overlaps(pc.ids) && !o.fenced.Covers(pc.ids) {
		p.route(o.detach(pc, pc.ids.Intersect(o.fenced)), r)
	}
	if p.holder(pc.ids[0].Lo); pc.ids[len(pc.ids)-1].Hi > o.held.Hi {
		for _, h := range p.log.ByHolder(pc.ids) {
			if !h.IDs.Covers(pc.ids) {
				p.forward(o.detach(pc, h.IDs), r.paced)
			}
		}
	}
	p.forward(pc, r.paced)
}

// forward sends a parcel whose IDs share one fate, or has it wait.
func (p *Process) forward(pc *parcel, paced bool) {
	o := &p.outbox
	id := pc.ids[0].Lo
	c := p.holder(id)
	o.charge(pc, keyFor(c, id, pc.tag))
	switch {
	case o.fenced.Contains(id):
	case c == nil:
		if heir := p.heir(); heir != nil {
			p.sendParcel(pc, heir, kindDeposit)
		}
	case p.exit.phase == bequeathing:
		// A bequest must find all of an ID's messages in one place.
		p.sendParcel(pc, c, kindMessage)
	case !c.backlogged:
		p.sendParcel(pc, c, kindMessage)
		if paced && c.self != p.self {
			if c.used += pc.cost(); c.used >= c.window {
				c.backlogged = true
				p.sendFence(c, fence{reopens: true})
			}
		}
	}
	if pc.to == nil {
		o.waiting = append(o.waiting, pc)
	}
}

func (p *Process) sendParcel(pc *parcel, c *correspondent, k kind) {
	p.entrust(pc, c)
	pc.deposit = k == kindDeposit
	head, order := append(p.scratch[:0], byte(k)), flow.Order{First: pc.ids[0].Lo, Last: pc.ids[len(pc.ids)-1].Hi - 1}
	if order.First == order.Last {
		head = p.appendMessage(head, c, pc.from, pc.tag, c.destination(order.First), pc.label)
	} else {
		head = p.appendMessage(head, c, pc.from, pc.tag, toSet, pc.label)
		pc.ids.Write(&head)
	}
	head = append(head, pc.label...)
	if len(pc.data) < flow.LongBody {
		p.transmit(c, order, head, pc.data, buffer.Slice{})
	} else {
		p.transmit(c, order, head, nil, buffer.Slice{Bytes: pc.data, Owner: pc.owner})
	}
}

// entrust records that c has a copy of a parcel.
func (p *Process) entrust(pc *parcel, c *correspondent) {
	c.sent++
	pc.no, pc.to, c.owesBequest = c.sent, c, true
	if c.unread[pc.no] = pc; c.self == p.self {
		pc.owner = nil // the app gets this very memory, so it is never released
	}
}

// dispatch sends the waiting parcels that can go, and reports whether it looked.
func (p *Process) dispatch() bool {
	o := &p.outbox
	if !o.stale {
		return false
	}
	o.stale, o.flushStale, p.exit.stranded = false, true, false
	r, waiting := router{paced: true}, o.waiting
	o.waiting = nil
	for _, pc := range waiting {
		p.route(pc, &r)
	}
	p.report(r.lost)
	p.news.Room = p.news.Room || len(waiting) > 0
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

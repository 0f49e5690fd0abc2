package delivery

import (
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// outbox accounts for every message in this process's care. Those that have been sent are
// kept by peer until they are read (see [sending]), and the others wait here.
//
// For each ID, the messages that have been sent come before those that wait, and
// all went to one process.
type outbox struct {
	waiting waitlist
	bytes   int64
	fenced  interval.Map[bool] // the IDs that are being recalled from some peer
	held    holding            // the last that was looked up

	accounts map[accountKey]*account
	closed   []*account // to be used again

	// flushes are the calls that wait for earlier messages to arrive, and flushStale
	// is set when one may be through. flushCount counts all that were ever made.
	flushes    []*flush
	flushStale bool
	flushCount uint64
}

// outgoing is a message for those of its IDs that share one fate. A multicast
// splits into several, which share the data.
type outgoing struct {
	message
	owner   *buffer.Shared // of the data, which it holds
	shares  *int           // counts those that share the data; nil for one
	account *account
	to      *peer // nil unless it has been sent
	deposit bool
	flushes uint64 // how many calls of Flush came before it
}

// keep takes a message into the process's care. The caller must route the message, or have it wait.
func (p *Process) keep(m message) *outgoing {
	p.outbox.bytes += m.cost()
	m.no = p.outbox.waiting.nextTurn()
	return &outgoing{message: m, flushes: p.outbox.flushCount}
}

// detach returns an outgoing message that has not been sent, for ids, which are some or all of out's.
func (o *outbox) detach(out *outgoing, ids interval.Set) *outgoing {
	if ids.Covers(out.ids) {
		if out.to != nil {
			delete(out.to.unread, out.no)
			out.to, out.deposit = nil, false
		}
		return out
	}
	if out.shares == nil {
		out.shares = new(1)
	}
	*out.shares++
	part := &outgoing{message: out.message, shares: out.shares, flushes: out.flushes}
	part.ids, out.ids = ids, out.ids.Subtract(ids)
	if out.account != nil {
		o.charge(part, out.account.key)
	}
	return part
}

// free forgets an outgoing message that does not wait.
func (p *Process) free(out *outgoing) {
	o := &p.outbox
	if out.to != nil {
		if delete(out.to.unread, out.no); len(out.to.unread) == 0 {
			out.to.index = nil
		}
	}
	o.refund(out.account, out.cost())
	if out.shares != nil {
		*out.shares--
	}
	if out.shares == nil || *out.shares == 0 {
		o.bytes -= out.cost()
	}
	out.owner.Release()
	out.label, out.data = nil, nil // a peer's index may still have the message
	p.news.Room, o.flushStale = true, true
}

// unreadAt returns all that c has not read, oldest first.
func (p *Process) unreadAt(c *peer) []*outgoing {
	p.unpack(c, math.MaxUint64)
	return slices.SortedFunc(maps.Values(c.unread), byNumber)
}

// unreadAfter yields the messages of s.unread that are numbered above no, in any order.
func (s *sending) unreadAfter(no uint64) iter.Seq[*outgoing] {
	return func(yield func(*outgoing) bool) {
		if s.sent-no > uint64(len(s.unread)) {
			for _, out := range s.unread {
				if out.no > no && !yield(out) {
					return
				}
			}
			return
		}
		for next := no + 1; next <= s.sent; next++ {
			if out := s.unread[next]; out != nil && !yield(out) {
				return
			}
		}
	}
}

// allOutgoing returns all that the process has in its care, with each ID's in order.
func (p *Process) allOutgoing() (all []*outgoing) {
	p.eachPeer(func(c *peer) { all = append(all, p.unreadAt(c)...) })
	return append(all, p.outbox.waiting.all()...)
}

func (o *outbox) isFenced(id uint64) bool {
	fenced, _ := o.fenced.At(id)
	return fenced
}

// router is one pass over messages that have not been sent.
type router struct {
	// paced is set for a backlog, which goes by the holders' windows.
	paced bool
	lost  losses
}

// holding is the claim to a span of IDs, at one position in the log.
type holding struct {
	interval.Span
	index, epoch uint64
	holder       *peer // nil if there is none
}

// has reports whether h is the holding of id. It mostly is, from the last message.
func (h *holding) has(id, index uint64) bool { return h.Lo <= id && id < h.Hi && h.index == index }

func (p *Process) lookUp(h *holding, id uint64) {
	claim, same := p.log.Claims().At(id)
	*h = holding{same, p.log.Index(), claim.Epoch, p.peer(claim.Holder)}
}

// holder returns the holder of id, or nil. It leaves in outbox.held the IDs around for which the answer is the same.
func (p *Process) holder(id uint64) *peer {
	if !p.outbox.held.has(id, p.log.Index()) {
		p.lookUp(&p.outbox.held, id)
	}
	return p.outbox.held.holder
}

// route splits an outgoing message by its IDs' fates, and sends what can go. The rest waits.
func (p *Process) route(out *outgoing, r *router) {
	o := &p.outbox
	if gone := p.log.Departed(out.ids); !gone.Empty() {
		part := o.detach(out, gone)
		if p.giveUp(part, &r.lost); part == out {
			return
		}
	}
	if fenced := o.fenced.Among(out.ids); !fenced.Empty() && !fenced.Covers(out.ids) {
		p.route(o.detach(out, fenced), r)
	}
	if p.holder(out.ids[0].Lo); out.ids[len(out.ids)-1].Hi > o.held.Hi {
		for _, h := range p.log.ByHolder(out.ids) {
			if !h.IDs.Covers(out.ids) {
				p.forward(o.detach(out, h.IDs), r.paced)
			}
		}
	}
	p.forward(out, r.paced)
}

// forward sends an outgoing message whose IDs share one fate, or has it wait.
func (p *Process) forward(out *outgoing, paced bool) {
	o := &p.outbox
	id := out.ids[0].Lo
	c := p.holder(id)
	o.charge(out, keyFor(c, id, out.tag))
	switch {
	case o.isFenced(id):
	case c == nil:
		if heir := p.heir(); heir != nil {
			p.sendOutgoing(out, heir, kindDeposit)
		}
	case p.exit.phase == handingOff:
		// A hand-off must find all of an ID's messages in one place.
		p.sendOutgoing(out, c, kindMessage)
	case c.backlogged:
		c.backlog.Put(out.ids, true)
	default:
		p.sendOutgoing(out, c, kindMessage)
		if paced && c.self != p.self {
			if c.used += out.cost(); c.used >= c.window {
				c.backlogged = true
				p.sendFence(c, fence{reopens: true})
			}
		}
	}
	if out.to == nil {
		o.waiting.add(out)
	}
}

func (p *Process) sendOutgoing(out *outgoing, c *peer, k kind) {
	p.markSent(out, c)
	out.deposit = k == kindDeposit
	head, order := append(p.scratch[:0], byte(k)), flow.Order{First: out.ids[0].Lo, Last: out.ids[len(out.ids)-1].Hi - 1}
	if order.First == order.Last {
		head = p.appendMessage(head, c, out.from, out.tag, c.destination(order.First), out.label)
	} else {
		head = p.appendMessage(head, c, out.from, out.tag, toSet, out.label)
		out.ids.Write(&head)
	}
	head = append(head, out.label...)
	if len(out.data) < flow.LongBody {
		p.transmit(c, order, head, out.data, buffer.Slice{})
	} else {
		p.transmit(c, order, head, nil, buffer.Slice{Bytes: out.data, Owner: out.owner})
	}
}

// markSent records that c has a copy of an outgoing message.
func (p *Process) markSent(out *outgoing, c *peer) {
	c.sent++
	out.no, out.to, c.owesHandOff = c.sent, c, true
	if c.unread[out.no] = out; c.self == p.self {
		out.owner.Fill()
		out.owner = nil // the app gets this very memory, so it is never released
	}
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

func (p *Process) giveUp(out *outgoing, l *losses) {
	l.add(out.ids)
	p.failFlushes(out)
	p.free(out)
}

func (p *Process) report(l losses) {
	if l.messages > 0 {
		p.emit(Event{Kind: Undelivered, IDs: l.ids, Messages: l.messages})
	}
}

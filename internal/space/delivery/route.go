package delivery

import (
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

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

// has reports whether h is still true of id. It mostly is, since messages tend to go where the last one went.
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

// route splits a message by where its IDs are, and sends the parts that can go. The others wait.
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

// forward sends a message whose IDs all go the same way, or has it wait.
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
	p.scratch = append(p.scratch[:0], byte(k))
	head, order := p.scratch, flow.Order{First: out.ids[0].Lo, Last: out.ids[len(out.ids)-1].Hi - 1}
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

// markSent records that c has a copy of out.
func (p *Process) markSent(out *outgoing, c *peer) {
	c.sent++
	out.no, out.to, c.owesHandOff = c.sent, c, true
	if c.unread[out.no] = out; c.self == p.self {
		out.owner.Fill()
		out.owner = nil // the app gets this very memory, so it is never released
	}
}

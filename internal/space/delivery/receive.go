package delivery

import (
	"bytes"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/buffer"
)

// Receive takes a frame from another process. It keeps body, and not head.
func (p *Process) Receive(from *ownership.Endpoint, head, body []byte) (err error) {
	if p.exit.phase == ended {
		return nil
	}
	f := frame{body: body}
	if len(head) > 0 && kind(head[0]) == kindLog {
		err = p.log.Receive(*from, head[1:])
	} else if !f.read(head) {
		err = wire.ErrMalformed
	} else if c := p.sender(from, &f); c == nil {
		err = p.postpone(*from, &f)
	} else if f.kind == kindMessage {
		err = p.receiveMessage(c, &f)
	} else {
		err = p.handle(c, &f)
	}
	if !p.settled() {
		p.settle()
	}
	return err
}

// sender returns the sender of a frame that can be handled now, or nil.
func (p *Process) sender(at *ownership.Endpoint, f *frame) *peer {
	c := p.recent
	if c == nil || c.self != f.from {
		c = p.peer(f.from)
	}
	if c != nil && c.at.Port == at.Port && c.at.Node == at.Node && f.stamp <= p.log.Index() && !p.log.Suspects(f.from) {
		return c
	}
	return nil
}

type earlyFrame struct {
	frame
	at ownership.Endpoint
}

// postpone keeps a frame that is stamped beyond our position in the log, and drops any other.
func (p *Process) postpone(at ownership.Endpoint, f *frame) error {
	switch p.stopPlacing(f.body); {
	case !p.log.Accepts(f.from, at):
		if f.kind == kindFence { // the sender would wait for ever
			p.log.Reject(at)
		}
	case f.stamp > p.log.MaxIndex():
		return wire.ErrMalformed
	case f.stamp > p.log.Index():
		p.early[f.stamp] = append(p.early[f.stamp], earlyFrame{frame{f.kind, f.from, f.stamp, bytes.Clone(f.rest), f.body}, at})
	}
	return nil
}

// handleEarly handles the frames that waited for the latest entry. A sender's stamps only
// rise, so no frame gets ahead of one that it must follow.
func (p *Process) handleEarly() {
	for _, f := range p.early[p.log.Index()] {
		p.handleOrDistrust(f.frame, f.at)
	}
	delete(p.early, p.log.Index())
}

// handleOrDistrust is handle for a frame whose error has no caller to go to.
func (p *Process) handleOrDistrust(f frame, at ownership.Endpoint) {
	if c := p.peer(f.from); c != nil && c.at == at && p.handle(c, &f) != nil {
		p.log.Lost(f.from)
	}
}

func (p *Process) handle(c *peer, f *frame) error {
	if f.kind == kindMessage || f.kind == kindDeposit {
		return p.receiveMessage(c, f)
	}
	p.eventful = true
	r := wire.NewReader(f.rest)
	switch f.kind {
	case kindReceipts:
		if p.receipts = readReceipts(r, p.receipts[:0]); r.Done() == nil {
			p.takeReceipts(c, p.receipts)
		}
	case kindFence:
		if term := r.Uint(); r.Done() == nil {
			p.answerFence(c, f.stamp, term)
		}
	case kindFenced:
		p.fenceAnswered(c)
	case kindHandOff:
		p.noteHandOff(c)
	case kindOffer:
		if op, ids := ownership.Op(r.Byte()), interval.Read(r); !ownership.Claimable.Covers(ids) {
			r.Fail()
		} else if r.Done() == nil {
			p.noteOffer(&offer{op: op, giver: c.self, stamp: f.stamp, ids: ids, states: c.states})
		}
		c.states = nil
	case kindState:
		st := state{from: r.Uint(), tag: readTag(r), whole: interval.Read(r), ids: interval.Read(r), data: f.body}
		for n := r.Count(); n > 0 && r.Err() == nil; n-- {
			st.former = append(st.former, r.Uint())
		}
		if st.former = append(st.former, c.self); r.Done() == nil {
			c.states = append(c.states, st)
		}
	default:
		r.Fail()
	}
	return r.Done()
}

// receiveMessage gives a message to the posted receive, or else queues it.
func (p *Process) receiveMessage(c *peer, f *frame) error {
	var m decoded
	if !m.decode(f, p.self) {
		return wire.ErrMalformed
	}
	if len(p.exit.handOffs) > 0 {
		p.postponeHandOff(c)
	}
	switch r := &p.posted; {
	case f.kind == kindDeposit:
		c.deposits = append(c.deposits, m.clone())
	case m.ids != nil:
		if m.ids = p.log.HeldSince(m.ids, p.self, f.stamp); !m.ids.Empty() {
			p.enqueue(&incoming{message: m.clone(), multicast: true, sender: c})
		}
	case m.to != p.self && !p.heldSince(m.to, f.stamp): // the sender will see for itself that we lost the ID
		p.stopPlacing(f.body)
	case (r.isOpen(p) && c.self != p.self || r.holds(f.body)) && r.accepts(p, &m):
		r.got.From, r.got.To, r.got.Tag = m.from, m.to, m.tag
		if m.short {
			r.got.Data, r.got.Copied = copyShort(r.buf, m.data)
		} else {
			r.got.Data, r.got.Copied = m.data, r.holds(m.data)
		}
		r.stage, p.news.Mail = filled, true
		p.acknowledge(c, &m.message, interval.Span{})
	default:
		p.enqueueSingle(c, &m)
		p.stopPlacing(f.body)
	}
	return nil
}

func (p *Process) enqueueSingle(c *peer, m *decoded) {
	l := p.inbox.newIncoming()
	l.sender, l.no, l.from, l.tag, l.span[0], l.ids = c, m.no, m.from, m.tag, only(m.to), l.span[:]
	if l.inline = len(m.label)+len(m.data) <= inlineBytes; l.inline {
		n := copy(l.room[:], m.data)
		l.data, l.label = l.room[:n], append(l.room[n:n], m.label...)
	} else if l.label, l.data = append(l.room[:0], m.label...), m.data; m.short || p.posted.holds(m.data) {
		l.data = buffer.Clone(m.data)
	}
	p.enqueue(l)
}

// heldSince reports whether the process has held id, under one claim, since an entry of the log.
func (p *Process) heldSince(id, index uint64) bool {
	h := &p.claims.lastUsed
	if !h.has(id, p.log.Index()) {
		p.lookUp(h, id)
	}
	return h.holder != nil && h.holder.self == p.self && h.epoch <= index
}

package delivery

import (
	"bytes"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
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
func (p *Process) sender(at *ownership.Endpoint, f *frame) *correspondent {
	c := p.recent
	if c == nil || c.self != f.from {
		c = p.correspondent(f.from)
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
	switch {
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

// handleEarly handles the frames that waited for the latest entry. A sender's
// stamps only rise, so its frames stay in their order.
func (p *Process) handleEarly() {
	for _, f := range p.early[p.log.Index()] {
		p.handleOrDistrust(f.frame, f.at)
	}
	delete(p.early, p.log.Index())
}

// handleOrDistrust is handle for a frame whose error has no caller to go to.
func (p *Process) handleOrDistrust(f frame, at ownership.Endpoint) {
	if c := p.correspondent(f.from); c != nil && c.at == at && p.handle(c, &f) != nil {
		p.log.Lost(f.from)
	}
}

func (p *Process) handle(c *correspondent, f *frame) error {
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
	case kindBequest:
		p.noteBequest(c)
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

package delivery

import (
	"bytes"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
)

// Receive takes a frame from another process. It keeps body, and not head.
func (p *Process) Receive(from ownership.Endpoint, head, body []byte) error {
	if p.exit.phase == ended {
		return nil
	}
	defer p.settle()
	if len(head) > 0 && kind(head[0]) == kindLog {
		return p.log.Receive(from, head[1:])
	}
	var f frame
	if err := f.read(&from, head, body); err != nil {
		return err
	}
	if !p.log.Accepts(f.from, from) {
		if f.kind == kindFence { // the sender would wait for ever
			p.log.Reject(from)
		}
		return nil
	}
	if f.stamp > p.log.MaxIndex() {
		return wire.ErrMalformed
	}
	if f.stamp > p.log.Index() {
		f.rest = bytes.Clone(f.rest)
		p.early = append(p.early, f)
		return nil
	}
	return p.handle(&f)
}

// handleEarly handles the frames that waited for the latest entry. A sender's
// stamps only rise, so its frames stay in order.
func (p *Process) handleEarly() {
	p.early = slices.DeleteFunc(p.early, func(f frame) bool {
		due := f.stamp <= p.log.Index()
		if due {
			p.handleOrDistrust(f)
		}
		return due
	})
}

// handleOrDistrust is handle for a frame whose error has no caller to go to.
func (p *Process) handleOrDistrust(f frame) {
	if p.handle(&f) != nil {
		p.log.Lost(f.from)
	}
}

func (p *Process) handle(f *frame) error {
	c := p.correspondent(f.from)
	if c == nil || c.at != f.at {
		return nil
	}
	r := wire.NewReader(f.rest)
	switch f.kind {
	case kindMessage, kindDeposit:
		if l := p.readLetter(r, f); r.Done() == nil {
			p.receiveMessage(c, l, f.stamp, f.kind == kindDeposit)
		}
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
			p.noteOffer(c, offer{op, c.self, f.stamp, ids, c.states})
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

package delivery

import (
	"bytes"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/internal/wire/buffer"
)

// Match selects messages. A nil field selects all, and any other empty one none.
type Match struct {
	Tags     []int
	From, To interval.Set
}

// Delivery is a message for the app.
type Delivery struct {
	From, To uint64
	Tag      int
	// Label is valid until the next call of the process. If Sole is not set, it is valid for
	// good, and the same memory for all the IDs of a multicast.
	Label, Data []byte
	// Moved is the IDs that a state has come with, and Whole all those of its transfer.
	Moved, Whole interval.Set
	// Sole is set if nobody else has Data, or will be given it.
	Sole bool
	// Copied is set if Data lies in the caller's buffer.
	Copied bool
}

// receiveMessage gives a message to the posted receive, or else files it.
func (p *Process) receiveMessage(c *correspondent, f *frame) error {
	var m decoded
	if !m.decode(f, p.self) {
		return wire.ErrMalformed
	}
	if len(p.exit.bequests) > 0 {
		p.postponeBequest(c)
	}
	switch r := &p.posted; {
	case f.kind == kindDeposit:
		c.deposits = append(c.deposits, m.clone())
	case m.ids != nil:
		if m.ids = p.log.HeldSince(m.ids, p.self, f.stamp); !m.ids.Empty() {
			p.file(&letter{message: m.clone(), multicast: true, sender: c})
		}
	case m.to != p.self && !p.heldSince(m.to, f.stamp): // the sender will see for itself that we lost the ID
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
		p.fileSingle(c, &m)
	}
	return nil
}

func (p *Process) fileSingle(c *correspondent, m *decoded) {
	l := p.inbox.newLetter()
	l.sender, l.no, l.from, l.tag, l.span[0], l.ids = c, m.no, m.from, m.tag, only(m.to), l.span[:]
	if l.inline = len(m.label)+len(m.data) <= inlineBytes; l.inline {
		l.data = l.room[:copy(l.room[:], m.data)]
		l.label = append(l.data[len(l.data):], m.label...)
	} else if l.label, l.data = append(l.room[:0], m.label...), m.data; m.short || p.posted.holds(m.data) {
		l.data = buffer.Clone(m.data)
	}
	p.file(l)
}

// heldSince reports whether the process has held id, under one claim, since an entry of the log.
func (p *Process) heldSince(id, index uint64) bool {
	h := &p.claims.lastUsed
	if !h.has(id, p.log.Index()) {
		p.lookUp(h, id)
	}
	return h.holder != nil && h.holder.self == p.self && h.epoch <= index
}

// Recv takes the oldest message that matches, if there is one.
func (p *Process) Recv(match Match) (d Delivery, ok bool) {
	ok = p.RecvTo(&d, &match, nil)
	return d, ok
}

// RecvTo is Recv without the copies of its argument and its result, which are a good
// part of a small message's cost. It may put short data at the start of buf.
func (p *Process) RecvTo(d *Delivery, match *Match, buf []byte) bool {
	if p.inbox.count == 0 || p.exit.phase >= closing {
		return false
	}
	arrivals := p.inbox.arrivals.Items()
	oldest, to := p.firstMatch(arrivals[:min(len(arrivals), scanned)], match)
	if oldest == nil && len(arrivals) > scanned {
		p.inbox.candidates(match, func(q []entry) {
			if l, id := p.firstMatch(q, match); l != nil && (oldest == nil || l.serial < oldest.serial) {
				oldest, to = l, id
			}
		})
	}
	if oldest == nil {
		return false
	}
	p.read(d, oldest, to, buf)
	if p.settle(); oldest.state == nil && !oldest.multicast { // only now, or the label could be overwritten
		p.inbox.recycle(oldest)
	}
	return true
}

// firstMatch returns the first letter that matches and can be read, and the ID that reads it.
func (p *Process) firstMatch(among []entry, match *Match) (*letter, uint64) {
	for _, l := range among {
		if l.stale() || match.Tags != nil && !slices.Contains(match.Tags, l.tag) || match.From != nil && !match.From.Contains(l.from) {
			continue
		}
		if l.state != nil && p.readable(l.state).Empty() {
			continue
		}
		ids := p.receivable(l.ids)
		if match.To != nil && !match.To.Covers(ids) {
			ids = ids.Intersect(match.To)
		}
		if !ids.Empty() {
			return l.letter, ids[0].Lo
		}
	}
	return nil, 0
}

func (p *Process) read(d *Delivery, l *letter, id uint64, buf []byte) {
	d.From, d.To, d.Tag, d.Label, d.Data = l.from, id, l.tag, l.label, l.data
	d.Moved, d.Whole, d.Sole, d.Copied = nil, nil, false, false
	switch one := only(id); {
	case l.state != nil:
		p.readState(d, l.state)
	case l.multicast:
		if first := &l.ids[0]; first.Lo == id && first.Hi > one.Hi {
			first.Lo++ // a copy for each ID of a scattered multicast would take quadratic time
		} else {
			p.inbox.strike(l, interval.Set{one})
		}
		p.acknowledge(l.sender, &l.message, one)
	default:
		p.inbox.remove(l)
		p.acknowledge(l.sender, &l.message, interval.Span{})
		// Data from ourselves, or that we have adopted, is in the outbox too.
		if d.Sole = l.inline || l.sender.self != p.self; l.inline {
			d.Data, d.Copied = copyShort(buf, l.data)
		} else if !d.Sole {
			d.Label = bytes.Clone(d.Label)
		}
	}
}

// copyShort returns a copy of data, at the start of buf if it fits.
func copyShort(buf, data []byte) (_ []byte, fits bool) {
	if len(data) <= len(buf) {
		return buf[:copy(buf, data)], true
	}
	return buffer.Clone(data), false
}

// posted is a receive that waits. The next message that matches goes straight into its buffer.
type posted struct {
	stage postStage
	// This is the match, copied so that the caller's can stay on its stack.
	anyTag   bool
	tags     []int
	from, to interval.Span
	buf      []byte

	got Delivery
}

type postStage uint8

const (
	unposted  postStage = iota
	awaiting            // no letter matches
	overtaken           // there has been news of mail since, so a letter may
	placing             // a long body is arriving in the buffer
	filled
)

// Post is for a caller whose RecvTo has just found nothing. Unless it reports false, the
// process may fill buf until [Process.Unpost]. News of mail says when to call that.
func (p *Process) Post(match *Match, buf []byte) bool {
	r := &p.posted
	if r.stage != unposted || len(match.From) > 1 || len(match.To) > 1 {
		return false
	}
	r.stage, r.buf = awaiting, buf
	r.anyTag, r.from, r.to = match.Tags == nil, soleSpan(match.From), soleSpan(match.To)
	if !slices.Equal(r.tags, match.Tags) {
		r.tags = append(r.tags[:0], match.Tags...)
	}
	return true
}

func soleSpan(ids interval.Set) (sp interval.Span) {
	if ids == nil {
		sp.Hi = 2 * ownership.Base
	} else if len(ids) > 0 {
		sp = ids[0]
	}
	return sp
}

// Unpost ends the posted receive, and reports whether it has put a message into d.
func (p *Process) Unpost(d *Delivery) bool {
	r := &p.posted
	got := r.stage == filled
	if got {
		d.From, d.To, d.Tag, d.Data, d.Sole, d.Copied = r.got.From, r.got.To, r.got.Tag, r.got.Data, true, r.got.Copied
	}
	r.stage, r.buf, r.got.Data = unposted, nil, nil
	return got
}

// Place returns the posted receive's buffer, if the long body of a frame with this head is due to it.
// Until [Process.Receive] gets that body, the caller must not unpost while the buffer is in use.
func (p *Process) Place(from ownership.Endpoint, head []byte, size int) []byte {
	r, f, m := &p.posted, frame{}, decoded{}
	if !r.isOpen(p) || size > len(r.buf) || !f.read(head) || f.kind != kindMessage || p.sender(&from, &f) == nil {
		return nil
	}
	if !m.decode(&f, p.self) || m.ids != nil || !p.heldSince(m.to, f.stamp) || !r.accepts(p, &m) {
		return nil
	}
	r.stage = placing
	return r.buf[:size:size]
}

// Placing reports whether the posted receive waits for a body that [Process.Place] has given its buffer to.
func (p *Process) Placing() bool { return p.posted.stage == placing }

// Filled reports whether it has a message.
func (p *Process) Filled() bool { return p.posted.stage == filled }

func (r *posted) isOpen(p *Process) bool { return r.stage == awaiting && !p.news.Mail }

func (r *posted) holds(body []byte) bool {
	return r.stage == placing && len(body) > 0 && &body[0] == &r.buf[0]
}

func (r *posted) accepts(p *Process, m *decoded) bool {
	return r.from.Lo <= m.from && m.from < r.from.Hi && r.to.Lo <= m.to && m.to < r.to.Hi && (r.anyTag || slices.Contains(r.tags, m.tag)) &&
		len(m.label) == 0 && p.exit.phase < closing && (m.to == p.self || !p.mailWaits(m.to))
}

package delivery

import (
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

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
	awaiting            // no message in the inbox matches
	overtaken           // mail has come since, so the caller must look in the inbox first
	placing             // a long body is arriving in the buffer
	filled              // got has a message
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

// Place returns the posted receive's buffer, if the frame with this head and a long body of the given size
// is for that receive. To unpost before [Process.Receive] gets the body, the caller must first take the buffer back.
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

// Filled reports whether the posted receive has a message.
func (p *Process) Filled() bool { return p.posted.stage == filled }

// stopPlacing has the posted receive look again, if its buffer has a body that it has not taken.
func (p *Process) stopPlacing(body []byte) {
	if p.posted.holds(body) {
		p.posted.stage, p.news.Mail = overtaken, true
	}
}

func (r *posted) isOpen(p *Process) bool { return r.stage == awaiting && !p.news.Mail }

// holds reports whether body has arrived in the receive's buffer.
func (r *posted) holds(body []byte) bool {
	return r.stage == placing && len(body) > 0 && &body[0] == &r.buf[0]
}

func (r *posted) accepts(p *Process, m *decoded) bool {
	return r.from.Lo <= m.from && m.from < r.from.Hi && r.to.Lo <= m.to && m.to < r.to.Hi && (r.anyTag || slices.Contains(r.tags, m.tag)) &&
		len(m.label) == 0 && p.exit.phase < closing && (m.to == p.self || !p.mailWaits(m.to))
}

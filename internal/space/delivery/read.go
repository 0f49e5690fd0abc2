package delivery

import (
	"bytes"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/routing/buffer"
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
	// If Sole is set, Label is valid until the next call of the process. Otherwise it is valid
	// for good, and all the IDs of a multicast share it.
	Label, Data []byte
	// Moved is the IDs that a state has come with, and Whole all those of its transfer.
	Moved, Whole interval.Set
	// Sole is set if nobody else has Data, or will be given it.
	Sole bool
	// Copied is set if Data lies in the caller's buffer.
	Copied bool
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
	plain := oldest.state == nil && !oldest.multicast
	p.read(d, oldest, to, buf)
	if p.settle(); plain { // only now, or the label could be overwritten
		p.inbox.recycle(oldest)
	}
	return true
}

// firstMatch returns the first message that matches and can be read, and the ID that reads it.
func (p *Process) firstMatch(among []entry, match *Match) (*incoming, uint64) {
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
			return l.incoming, ids[0].Lo
		}
	}
	return nil, 0
}

func (p *Process) read(d *Delivery, l *incoming, id uint64, buf []byte) {
	d.From, d.To, d.Tag, d.Label, d.Data = l.from, id, l.tag, l.label, l.data
	d.Moved, d.Whole, d.Sole, d.Copied = nil, nil, false, false
	switch one := only(id); {
	case l.state != nil:
		p.readState(d, l.state)
	case l.multicast:
		p.acknowledge(l.sender, &l.message, one)
		if first := &l.ids[0]; first.Lo == id && first.Hi > one.Hi {
			first.Lo++ // a copy for each ID of a scattered multicast would take quadratic time
		} else {
			p.inbox.removeIDs(l, interval.Set{one})
		}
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

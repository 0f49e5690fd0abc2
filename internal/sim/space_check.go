package sim

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// messageOverhead is what the guarantees say that a message costs beside its bytes.
const messageOverhead = 256

// history is what the checks know of a space: only what its apps did and saw.
type history struct {
	messages  []*message
	handovers []*handover
	// troubled is set once a process has crashed or been cut off.
	troubled bool
	// forsaken is set once a leaver has found nobody to stay.
	forsaken bool
}

type message struct {
	number int
	sender *process
	tag    int
	data   []byte
	index  uint64 // of the sender's log, when it was sent

	unread interval.Set
	unheld interval.Set // when it was sent
	// excused is the IDs for which an app has been told that it may be lost.
	excused interval.Set
	// overtaken lists who has read a later message in its place.
	overtaken []reading
}

type reading struct {
	id     uint64
	reader *process
}

type handover struct {
	ids    interval.Set
	taker  *process
	state  []byte
	call   *delivery.Call
	opened interval.Set
	// excused is the IDs for which the state may have ended with a process.
	excused interval.Set
}

// record is what the checks know of one process.
type record struct {
	founder    *process
	sawFailure bool // in its log, even before it joined
	failed     bool
	outbox     []*message   // that it sent, and that some ID has not read
	wanted     interval.Set // what it has ever asked for or been offered
	// claims is its view after its last step, and offered the claims of its own
	// that it has begun to give up.
	claims, offered [spaceIDs]ownership.Claim
	held            interval.Set
	// company is the members that it knows of, and has not been told the end of.
	company []*process
}

func (p *process) knows(q *process) bool {
	m := p.Table().Member(q.Self())
	return m != nil && m.Endpoint == q.at
}

// apart reports whether two processes may be on different sides.
func (p *process) apart(q *process) bool {
	return p.founder != q.founder || (p.sawFailure || q.sawFailure) && (!p.knows(q) || !q.knows(p))
}

func (p *process) giveUp(ids interval.Set) {
	for id, c := range p.claims {
		if ids.Contains(uint64(id)) {
			p.offered[id] = c
		}
	}
}

// checkHoldings follows every step of a process.
func (p *process) checkHoldings() {
	s := p.load
	if !p.usable() {
		p.held = nil
		return
	}
	p.held = p.Held()
	for _, q := range s.running {
		if q == p || !p.held.Overlaps(q.held) {
			continue
		}
		if !p.apart(q) {
			s.violate(oneHolder, "%v and %v both hold %v", p, q, p.held.Intersect(q.held))
		}
		s.reached["holders on two sides"] = true
	}
	for id := range p.claims {
		p.claims[id], _ = p.Table().Claims().At(uint64(id))
	}
	for _, m := range p.Table().Members() {
		if q := s.procs[m.Port]; !slices.Contains(p.company, q) {
			p.company = append(p.company, q)
		}
	}
	if len(p.company) > len(p.Table().Members()) {
		s.violate(crashesTold, "%v was not told that one of %v has gone", p, p.company)
	}
}

// checkAdmission holds a message that has found room against the sender's limits.
// What was sent under other claims may still be charged to those, and is left out.
func (p *process) checkAdmission(m *message) {
	s, table := p.load, p.Table()
	m.number, m.index, m.unheld = len(s.messages), table.Index(), m.unread
	holdings := table.ByHolder(m.unread)
	for _, h := range holdings {
		m.unheld = m.unheld.Subtract(h.IDs)
	}
	check := func(limit int64, counts func(old *message) bool) {
		var unread int64
		for _, old := range p.outbox {
			if old.excused.Empty() && counts(old) {
				unread += int64(len(old.data)) + messageOverhead
			}
		}
		if unread >= limit {
			s.violate(bounded, "%v may send message %d with %d bytes unread, and the limit is %d", p, m.number, unread, limit)
		}
	}
	check(s.limits.Total, func(*message) bool { return true })
	check(s.limits.Credit, func(old *message) bool {
		return old.tag == m.tag && old.index == m.index && !old.unheld.Empty() && !m.unheld.Empty()
	})
	for _, h := range holdings {
		check(s.limits.Credit, func(old *message) bool {
			ids := table.HeldSince(old.unread, h.Holder, old.index)
			return old.tag == m.tag && !ids.Empty() && ids.Contains(h.Holder) == h.IDs.Contains(h.Holder)
		})
	}
	s.messages, p.outbox = append(s.messages, m), append(p.outbox, m)
}

func (p *process) checkDelivery(d delivery.Delivery, match delivery.Match, held interval.Set) {
	s := p.load
	number := int(binary.LittleEndian.Uint32(d.Data))
	if !d.Moved.Empty() {
		h := s.handovers[number]
		again := h.opened.Overlaps(d.Moved) && !s.troubled // or its reader may have failed with the log's last entries
		if again || !slices.Equal(h.ids, d.Whole) || !h.ids.Intersect(held).Covers(d.Moved) || !bytes.Equal(h.state, d.Data) {
			s.violate(onceInOrder, "%v gets state %d with %v, which is not due to it", p, number, d.Moved)
		}
		if h.opened = h.opened.Union(d.Moved); h.taker != p {
			s.reach("state travelled on")
		}
		s.reach("transfer")
		return
	}
	m := s.messages[number]
	s.note("%v reads message %d for %d", p, number, d.To)
	switch {
	case d.To != p.Self() && !held.Contains(d.To):
		s.violate(oneHolder, "%v gets message %d for %d, and holds %v", p, number, d.To, held)
	case d.From != m.sender.Self() || d.Tag != m.tag || !bytes.Equal(d.Data, m.data):
		s.violate(onceInOrder, "%v gets message %d changed", p, number)
	case !m.unread.Contains(d.To):
		s.violate(onceInOrder, "%v gets message %d for %d, which has had it", p, number, d.To)
	}
	p.checkOrder(m, d.To, match)
	if m.unheld.Contains(d.To) {
		s.reach("message waited for a holder")
	}
	if m.sender.ended && !m.sender.failed {
		s.reach("message outlived its sender's leave")
	}
	if m.unread = m.unread.Subtract(only(d.To)); m.unread.Empty() {
		m.sender.outbox = slices.DeleteFunc(m.sender.outbox, func(other *message) bool { return other == m })
	}
}

// checkOrder allows a gap only where a loss was announced. What is missing there
// may yet be read, but only on another side.
func (p *process) checkOrder(m *message, id uint64, match delivery.Match) {
	for _, r := range m.overtaken {
		if r.id == id && !p.apart(r.reader) {
			p.load.violate(onceInOrder, "%v gets message %d for %d after %v got a later one", p, m.number, id, r.reader)
		}
	}
	for _, old := range m.sender.outbox {
		if old == m {
			break
		}
		if !old.unread.Contains(id) || len(match.Tags) > 0 && old.tag != m.tag {
			continue
		}
		if !old.excused.Contains(id) {
			p.load.violate(onceInOrder, "%v gets message %d for %d before message %d", p, m.number, id, old.number)
		}
		if r := (reading{id, p}); !slices.Contains(old.overtaken, r) {
			old.overtaken = append(old.overtaken, r)
		}
	}
}

func (p *process) checkEvent(e delivery.Event) {
	s := p.load
	if e.Kind == delivery.Undelivered {
		s.note("%v gives up %d messages for %v", p, e.Messages, e.IDs)
		if !s.troubled && !s.forsaken && e.IDs.Overlaps(ownership.Claimable) {
			s.violate(onceInOrder, "%v gives up messages for %v, and nobody has crashed", p, e.IDs)
		}
		s.reach("messages undelivered")
		p.excuse(e.IDs)
		s.excuseStates(e.IDs)
		return
	}
	q := s.procs[e.Process.Port]
	switch e.Kind {
	case delivery.Left:
		s.note("%v sees %v leave", p, q)
		if q.usable() && !q.failed {
			s.violate(crashesTold, "%v is told that %v has left, which it has not", p, q)
		}
	case delivery.Failed:
		s.note("%v sees %v fail with %v", p, q, e.IDs)
		p.checkFailure(q, e.IDs)
		s.excuseStates(e.IDs)
	default:
		return
	}
	p.company = slices.DeleteFunc(p.company, func(other *process) bool { return other == q })
}

func (p *process) checkFailure(q *process, freed interval.Set) {
	s := p.load
	if !s.troubled {
		s.violate(crashesTold, "%v is told that %v has failed, and nobody has crashed", p, q)
	}
	if !q.wanted.Covers(freed) {
		s.violate(crashesTold, "%v is told that %v has failed with %v, which it never had", p, q, freed)
	}
	for id, c := range q.claims {
		kept := q.held.Contains(uint64(id)) && c != q.offered[id]
		if kept && c == p.claims[id] && !freed.Contains(uint64(id)) {
			s.violate(crashesTold, "%v is told that %v has failed with %v, but it held %d", p, q, freed, id)
		}
	}
	if len(p.company) > 0 && p.company[0] == q {
		s.reach("registrar failed")
	}
	p.sawFailure = true
}

// excuse allows the loss of what p may have in its care for ids: its own messages,
// and any that it may have inherited.
func (p *process) excuse(ids interval.Set) {
	for _, q := range p.load.procs[1:] {
		if q != p && (q.Process == nil || q.usable() && p.knows(q)) {
			continue
		}
		for _, m := range q.outbox {
			m.excused = m.excused.Union(m.unread.Intersect(ids))
		}
	}
}

func (s *spaceLoad) excuseStates(ids interval.Set) {
	for _, h := range s.handovers {
		h.excused = h.excused.Union(ids)
	}
}

// fail notes that the process has ended without handing its messages on. That the
// survivors are told is for checkHoldings and checkLosses.
func (p *process) fail() {
	p.failed, p.load.troubled = true, true
	if p.Process != nil {
		p.excuse(interval.Range(0, 2*ownership.Base))
		p.load.excuseStates(ownership.Claimable)
	}
}

func (p *process) checkEnd(err error) {
	p.load.note("%v has ended: %v", p, err)
	switch {
	case errors.Is(err, delivery.ErrUndelivered): // it was the last
		p.excuse(ownership.Claimable)
		p.load.excuseStates(ownership.Claimable)
	case err != nil && !p.load.troubled:
		p.load.violate(crashesTold, "%v ends with %q, and nobody has crashed", p, err)
	case err != nil:
		p.fail()
	}
	p.excuse(only(p.Self()))
}

// checkLosses looks at a space that is at rest, with every ID held and all mail read.
func (s *spaceLoad) checkLosses() {
	for _, p := range s.running {
		for _, q := range p.company {
			if q.ended || !q.knows(p) {
				s.violate(crashesTold, "%v was never told that %v has gone", p, q)
			}
		}
		for tag := range spaceTags {
			if room, err := p.HasRoom(p.Self(), interval.Range(0, spaceIDs), tag); !room {
				s.violate(progress, "all is read, and %v has no room to send (%v)", p, err)
			}
		}
	}
	for _, m := range s.messages {
		lost := m.unread.Subtract(m.excused)
		if m.sender.ended { // a message to a process's own address ends with it
			lost = lost.Intersect(ownership.Claimable)
		}
		switch {
		case lost.Empty():
		case m.unheld.Overlaps(lost):
			s.violate(mailWaits, "message %d from %v never reached %v", m.number, m.sender, lost)
		case s.troubled:
			s.violate(crashesTold, "message %d from %v to %v was lost in silence", m.number, m.sender, lost)
		default:
			s.violate(onceInOrder, "message %d from %v never reached %v", m.number, m.sender, lost)
		}
	}
	for number, h := range s.handovers {
		if lost := h.ids.Subtract(h.opened).Subtract(h.excused); h.call.Done && h.call.Err == nil && !lost.Empty() {
			s.violate(onceInOrder, "%v took %v, and %v never got state %d", h.taker, h.ids, lost, number)
		}
	}
}

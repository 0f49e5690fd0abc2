package sim

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// messageOverhead is what the guarantees say that a message costs beside its bytes.
const messageOverhead = 256

const mailHolderReplaced = "mail holder replaced"

// checkView follows every step of a process, and checks its IDs and its list of members.
func (p *process) checkView() {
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
		if !p.apart(q) && !p.PassedOver(q.Self()) && !q.PassedOver(p.Self()) {
			s.violate(oneHolder, "%v and %v both hold %v", p, q, p.held.Intersect(q.held))
		}
		s.reached["holders on two sides"] = true
	}
	for id := range p.claims {
		p.claims[id], _ = p.Table().Claims().At(uint64(id))
	}
	apps := 0
	for _, m := range p.Table().Members() {
		if m.MailHolder {
			continue
		}
		apps++
		if q := s.procs[m.Port]; !slices.Contains(p.known, q) {
			p.known = append(p.known, q)
		}
	}
	if len(p.known) > apps {
		s.violate(crashesTold, "%v was not told that one of %v has gone", p, p.known)
	}
}

// checkAdmission holds a message that has found room against the sender's limits.
// What was sent under other claims may still be charged to those, and is left out.
func (p *process) checkAdmission(m *message) {
	s, table := p.load, p.Table()
	m.number, m.index, m.unheld = len(s.messages), table.Index(), p.unheld(m.unread)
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
	for _, h := range table.ByHolder(m.unread) {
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
		h := s.transfers[number]
		if !slices.Equal(h.ids, d.Whole) || !h.ids.Intersect(held).Covers(d.Moved) || !bytes.Equal(h.state, d.Data) {
			s.violate(onceInOrder, "%v gets state %d with %v, which is not due to it", p, number, d.Moved)
		}
		if !s.forked && slices.ContainsFunc(s.observed[h.since:], func(o observation) bool { return o.what == number && o.ids.Overlaps(d.Moved) }) {
			s.violate(onceInOrder, "%v gets state %d for %v, which has had it", p, number, d.Moved)
		}
		if s.observe(number, d.Moved); h.taker != p {
			s.reach("state travelled on")
		}
		s.reach("transfer")
		s.note("%v reads state %d for %v", p, number, d.Moved)
		clear(d.Data) // it belongs to the app
		return
	}
	m := s.messages[number]
	s.note("%v reads message %d for %d", p, number, d.To)
	// What a mail holder has brought from another side must name a sender that is not on this one.
	foreign := d.From >= ownership.Foreign && !p.Table().Departed(only(d.From)).Empty() && s.reached[mailHolderReplaced]
	own := d.From == m.sender.Self() && p.founder == m.sender.founder
	switch {
	case d.To != p.Self() && !held.Contains(d.To):
		s.violate(oneHolder, "%v gets message %d for %d, and holds %v", p, number, d.To, held)
	case !own && !foreign || d.Tag != m.tag || !bytes.Equal(d.Data, m.data):
		s.violate(onceInOrder, "%v gets message %d changed", p, number)
	case !m.unread.Contains(d.To):
		s.violate(onceInOrder, "%v gets message %d for %d, which has had it", p, number, d.To)
	}
	p.checkOrder(m, d.To, match, foreign)
	s.observe(readMessage, only(d.To))
	if m.unheld.Contains(d.To) {
		s.reach("message waited for a holder")
	}
	if m.sender.Closed() && !m.sender.failed {
		s.reach("message outlived its sender's leave")
	}
	if m.unread = m.unread.Subtract(only(d.To)); m.unread.Empty() {
		m.sender.outbox = without(m.sender.outbox, m)
	}
}

// checkOrder allows a gap only where a loss was announced. What is missing there
// may yet be read, but only on another side. What a mail holder has brought from there has
// another sender's address, and no order with what that sender has on this side.
func (p *process) checkOrder(m *message, id uint64, match delivery.Match, foreign bool) {
	for _, r := range m.overtaken {
		if r.id == id && !foreign && !p.apart(r.reader) {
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
		if r := (reading{id, p}); !foreign && !slices.Contains(old.overtaken, r) {
			old.overtaken = append(old.overtaken, r)
		}
	}
}

func (p *process) checkEvent(e delivery.Event) {
	s := p.load
	if e.Kind == delivery.Undelivered {
		s.note("%v gives up %d messages for %v", p, e.Messages, e.IDs)
		s.reach("messages undelivered")
		s.observe(toldOfLoss, e.IDs)
		switch {
		case s.troubled || s.mailGivenUp || !e.IDs.Overlaps(ownership.Claimable):
			p.excuse(e.IDs)
		case !s.lateStates:
			s.violate(onceInOrder, "%v gives up messages for %v, and nobody has crashed", p, e.IDs)
		}
		return
	}
	q := s.procs[e.Process.Port]
	p.events = append(p.events, fmt.Sprint(e.Kind, q, e.IDs))
	switch e.Kind {
	case delivery.Left:
		s.note("%v sees %v leave", p, q)
		if q.usable() && !q.failed {
			s.violate(crashesTold, "%v is told that %v has left, which it has not", p, q)
		}
	case delivery.Failed:
		s.note("%v sees %v fail with %v", p, q, e.IDs)
		p.checkFailure(q, e.IDs)
		s.observe(toldOfLoss, e.IDs)
	default:
		return
	}
	p.known = without(p.known, q)
}

func (p *process) checkFailure(q *process, freed interval.Set) {
	s := p.load
	// A process can also be discarded after the log has admitted it and before it hears so.
	// And its node can crash just before the others learn that the process has left.
	crashed := q.discarded || q.node.dead && !p.node.remote(q.node).left
	crashed = crashed || slices.ContainsFunc(s.procs[1:], func(joiner *process) bool { return slices.Contains(joiner.lostEarly, q.node) })
	if s.troubled = s.troubled || crashed; !s.troubled && !q.failed {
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
	if len(p.known) > 0 && p.known[0] == q {
		s.reach("leader failed")
	}
	p.sawFailure, s.forked = true, s.forked || !q.Closed()
}

// excuse allows the loss of what p may have in its care for ids: its own messages,
// and any that it may have inherited.
func (p *process) excuse(ids interval.Set) {
	for _, q := range p.load.procs[1:] {
		if q != p && (!q.Admitted() || q.usable() && (!p.Admitted() || p.knows(q))) {
			continue
		}
		for _, m := range q.outbox {
			m.excused = m.excused.Union(m.unread.Intersect(ids))
		}
	}
}

// fail notes that the process has ended without handing its messages on.
func (p *process) fail() {
	s := p.load
	if p.failed = true; !p.Admitted() && !p.mailHolder {
		return // it never had any
	}
	s.troubled = true
	p.excuse(interval.Range(0, 2*ownership.Base))
	if s.forked || p.mailHolder || !slices.ContainsFunc(s.running, func(q *process) bool { return q != p && q.usable() && q.knows(p) }) {
		s.observe(toldOfLoss, allIDs) // there may be nobody left to tell
	}
	p.excuseCutOff()
}

// excuseCutOff allows the loss of states that ended with all who knew of their IDs' claims, as
// behind a partition or a stalled link. If no survivor's log has the claim under which
// the giver held an ID, none can know that the ID was held or had a state.
func (p *process) excuseCutOff() {
	var longest uint64
	for _, q := range filter(without(p.load.running, p), (*process).usable) {
		longest = max(longest, q.Table().Index())
	}
	for _, h := range p.load.transfers {
		for id, c := range h.claims {
			if h.founder == p.founder && c.Epoch > longest {
				h.excused = h.excused.Union(h.ids.Intersect(only(uint64(id))))
			}
		}
	}
}

func (p *process) checkExit() {
	s := p.load
	_, err := p.Ended()
	s.note("%v has ended: %v", p, err)
	switch {
	case errors.Is(err, delivery.ErrUndelivered): // it was the last
		p.excuse(allIDs)
	case err != nil && !s.troubled && !p.mailHolder:
		s.violate(crashesTold, "%v ends with %q, and nobody has crashed", p, err)
	case err != nil || p.HeldMail() != nil:
		p.fail()
	}
	if p.excuse(only(p.Self())); err != nil {
		s.observe(toldOfLoss, allIDs)
	}
}

// checkRest looks at a space that is at rest, with all mail read. Only the messages
// for IDs that nobody holds may still be missing.
func (s *spaceLoad) checkRest() {
	// A leave or a transfer waits while the receiving process is at its total, with mail
	// or states for IDs that nobody holds. That is over once those are assumed.
	for _, p := range s.apps() {
		if !p.usable() || slices.ContainsFunc(p.gives, func(t *delivery.Transfer) bool { return !t.Done }) {
			if s.limits.Total == ampleTotal {
				s.violate(progress, "all is read, and the join, the leave or a transfer of %v hangs", p)
			}
			return
		}
	}
	var waiting interval.Set
	for _, p := range filter(s.running, (*process).usable) {
		if err := s.atRest(p.Process.Process); err != nil {
			s.violate(bounded, "all is read, and %v %v", p, err)
		}
		waiting = p.unheld(allIDs)
	}
	for _, m := range s.messages {
		lost := m.unread.Subtract(m.excused)
		if m.sender.Closed() || !waiting.Empty() { // a message to a process's own address ends with it
			lost = lost.Intersect(allIDs.Subtract(waiting))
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
}

// checkEnd looks at a space that is at rest with every ID held.
func (s *spaceLoad) checkEnd() {
	if !s.troubled {
		s.reach("space that may lose nothing")
	}
	for _, p := range s.running {
		if p.mailHolder {
			s.violate(progress, "the mail holder %v has not left", p)
		}
		for _, q := range p.known {
			if q.Closed() || !q.knows(p) {
				s.violate(crashesTold, "%v was never told that %v has gone", p, q)
			}
			if n := min(len(p.events), len(q.events)); !slices.Equal(p.events[len(p.events)-n:], q.events[len(q.events)-n:]) {
				s.violate(crashesTold, "%v and %v saw different events:\n%v\n%v", p, q, p.events, q.events)
			}
		}
		for tag := range spaceTags {
			if room, err := p.HasRoom(p.Self(), allIDs, tag); !room || p.OutboxBytes() > 0 {
				s.violate(progress, "all is read, and %v keeps %d bytes (room to send: %t, %v)", p, p.OutboxBytes(), room, err)
			}
		}
	}
	for number, h := range s.transfers {
		for id := range uint64(spaceIDs) {
			if h.call.Done && h.call.Err == nil && h.ids.Contains(id) {
				s.checkState(number, id)
			}
		}
	}
}

// checkState demands that an ID of a transfer that succeeded had its state before any
// message or newer state, or else that an app was told of a loss.
func (s *spaceLoad) checkState(number int, id uint64) {
	var read, overtaken bool
	told := s.transfers[number].excused.Contains(id)
	for _, o := range s.observed[s.transfers[number].since:] {
		switch {
		case !o.ids.Contains(id):
		case o.what == toldOfLoss:
			told = true
		case o.what == number && overtaken && !s.forked:
			s.violate(onceInOrder, "ID %d got state %d too late", id, number)
		case o.what == number:
			read = true
		case o.what == readMessage || o.what > number:
			overtaken = true
		}
	}
	if mayLose := s.troubled || s.mailGivenUp || s.lateStates; !read && (!told || !mayLose) {
		s.violate(onceInOrder, "ID %d never got state %d (an app was told: %t)", id, number, told)
	}
}

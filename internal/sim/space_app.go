package sim

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// app is the program that calls a process at random.
type app struct {
	slow  bool // it seldom reads
	calls []*delivery.Call
	gives []*delivery.Transfer
	// lastIDs and lastTag are those of its latest message.
	lastIDs interval.Set
	lastTag int
	posted  *postedReceive
}

// postedReceive is a receive that waits, while the app goes on with other calls.
type postedReceive struct {
	match     delivery.Match
	buf       []byte
	arrivesBy *flow.Receiver // of a message that was placed
}

func (p *process) act() {
	s := p.load
	other := pick(s.world, p.Processes()...)
	switch n := s.rng.IntN(200); {
	case n < 60:
		p.send(only(s.rng.Uint64N(spaceIDs)))
	case n < 80:
		p.send(s.someIDs())
	case n < 86:
		p.send(only(other.Self))
	case n < 130:
		match := pick(s.world, delivery.Match{}, delivery.Match{Tags: []int{s.rng.IntN(spaceTags + 1)}}, delivery.Match{To: s.someIDs()})
		for more := !p.slow || s.oneIn(10); more; {
			more = p.recv(match) && !s.oneIn(3)
		}
	case n < 155:
		if call, retract := p.assume(s.someIDs()); !call.Done && s.oneIn(10) {
			p.noteOffered(p.wanted)
			retract()
			call.Done = true
		}
	case n < 170:
		p.release(s.someIDs().Intersect(p.Held()))
	case n < 190:
		p.transfer(s.someIDs().Intersect(p.Held()), other)
	case n < 194 && len(p.gives) > 0:
		p.CancelTransfer(p.gives[len(p.gives)-1], context.Canceled)
	case n < 198:
		p.calls = append(p.calls, p.Flush())
	case n == 198 && len(p.Processes()) > 2:
		p.finish()
	case s.troubled && s.oneIn(4):
		p.discard()
	}
}

// finish closes the process. It may first read its mail, so that the receipts race
// with its leave.
func (p *process) finish() {
	for more := p.usable() && p.load.oneIn(2); more; {
		more = p.recv(delivery.Match{})
	}
	p.load.note("%v closes", p)
	p.Close()
}

func only(id uint64) interval.Set { return interval.Range(id, id+1) }

func (s *spaceLoad) someIDs() (ids interval.Set) {
	for range 1 + s.rng.IntN(2) {
		lo := s.rng.Uint64N(spaceIDs)
		ids = ids.Union(interval.Range(lo, min(lo+1+s.rng.Uint64N(3), spaceIDs)))
	}
	return ids
}

// payload starts with a number. Now and then it is bulk, and may take several chunks.
func (s *spaceLoad) payload(number int) []byte {
	size := 8 + s.rng.IntN(200)
	if s.oneIn(200) {
		size = s.rng.IntN(2*flow.MaxChunk) + 8
	} else if s.oneIn(15) {
		size += flow.LongBody - 50
	}
	data := make([]byte, size)
	binary.LittleEndian.PutUint32(data, uint32(number))
	binary.LittleEndian.PutUint32(data[size-4:], s.rng.Uint32())
	return data
}

func (p *process) send(ids interval.Set) {
	s := p.load
	tag := s.rng.IntN(spaceTags)
	if p.lastIDs.Len() == 1 && s.oneIn(3) { // such messages share a run of the sender's log
		ids, tag = p.lastIDs, p.lastTag
	}
	p.lastIDs, p.lastTag = ids, tag
	if room, _ := p.HasRoom(p.Self(), ids, tag); !room {
		s.reach("sender blocked")
		if ids.Len() == 1 && p.trySend(ids[0].Lo, tag, nil) {
			s.violate(bounded, "%v has no room for a message to %v, and sends it", p, ids)
		}
		return
	}
	m := &message{sender: p, tag: tag, data: s.payload(len(s.messages)), unread: ids}
	s.note("%v sends message %d to %v under tag %d", p, len(s.messages), ids, tag)
	p.checkAdmission(m)
	if ids.Len() > 1 {
		p.Send(p.Self(), ids, tag, nil, m.data)
	} else if !p.trySend(ids[0].Lo, tag, m.data) {
		s.violate(progress, "%v has room for a message to %v, and does not send it", p, ids)
	}
}

// trySend spoils data as soon as the process may be done with it.
func (p *process) trySend(to uint64, tag int, data []byte) bool {
	kept := buffer.Share(buffer.Clone(data))
	sent, _ := p.TrySend(p.Self(), to, tag, nil, buffer.Slice{Bytes: kept.Bytes, Owner: kept})
	kept.Release()
	clear(buffer.Get(len(data)))
	return sent
}

// recv may post a receive that finds nothing, after it has given up the last.
func (p *process) recv(match delivery.Match) bool {
	held, s := p.Held(), p.load
	var d delivery.Delivery
	buf := make([]byte, s.rng.IntN(256))
	if p.RecvTo(&d, &match, buf) {
		p.checkDelivery(d, match, held)
		return true
	}
	if s.oneIn(2) {
		p.unpost()
	}
	if p.posted == nil && s.oneIn(2) {
		if buf = make([]byte, pick(s.world, len(buf), 2*flow.LongBody, 2*flow.LongBody, flow.MaxChunk+flow.LongBody)); p.Post(&match, buf) {
			p.posted = &postedReceive{match: match, buf: buf}
		}
	}
	return false
}

func (p *process) unpost() {
	r := p.posted
	if r == nil {
		return
	}
	if p.posted = nil; p.Placing() {
		r.arrivesBy.Reclaim()
	}
	var d delivery.Delivery
	if p.Unpost(&d) {
		p.load.reach("message for a posted receive")
		p.checkDelivery(d, r.match, p.held.Union(p.Held()))
	}
	clear(r.buf)
}

func (p *process) assume(ids interval.Set) (*delivery.Call, func()) {
	p.load.note("%v assumes %v", p, ids)
	p.wanted = p.wanted.Union(ids)
	p.load.lateStates = p.load.lateStates || slices.ContainsFunc(p.load.running, func(k *process) bool {
		return k.mailHolder && (k.kept != nil || k.founder != p.founder)
	})
	call, retract := p.Assume(ids)
	p.calls = append(p.calls, call)
	return call, retract
}

func (p *process) release(ids interval.Set) {
	p.load.note("%v releases %v", p, ids)
	p.noteOffered(ids)
	call, err := p.Release(ids)
	if err != nil {
		p.load.violate(oneHolder, "%v cannot release what it holds: %v", p, err)
	}
	p.calls = append(p.calls, call)
}

func (p *process) transfer(ids interval.Set, to ownership.Member) {
	s := p.load
	if ids.Empty() {
		return
	}
	h := &transfer{ids: ids, taker: s.procs[to.Port], state: s.payload(len(s.transfers)), since: len(s.observed)}
	t, err := p.Transfer(ids, to.Self, s.rng.IntN(spaceTags+1), bytes.Clone(h.state))
	if err != nil {
		return // the taker is leaving, or is p
	}
	s.note("%v offers %v to %v, with a state of %d bytes", p, ids, h.taker, len(h.state))
	p.noteOffered(ids)
	h.claims, h.founder = p.claims, p.founder
	h.call, h.taker.wanted = &t.Call, h.taker.wanted.Union(ids)
	s.transfers, p.gives, p.calls = append(s.transfers, h), append(p.gives, t), append(p.calls, h.call)
}

func (p *process) readAll() (pending string) {
	if !p.usable() {
		return ""
	}
	if p.apart(filter(p.load.running, (*process).usable)[0]) {
		pending = "is on a side of its own"
	}
	for p.recv(delivery.Match{}) {
		pending = "still gets messages"
	}
	return pending
}

// assumeFree has the oldest process assume what nobody holds. Then every call and
// every leave can end.
func (p *process) assumeFree() (pending string) {
	if !p.usable() || p.node.leaving {
		return "is neither in nor out"
	}
	staying := filter(p.Processes(), func(m ownership.Member) bool { return !m.Leaving })
	if free := p.unheld(allIDs); !free.Empty() && staying[0].Self == p.Self() {
		p.assume(free)
		return "cannot assume " + free.String()
	}
	if slices.ContainsFunc(p.calls, func(c *delivery.Call) bool { return !c.Done }) {
		return "waits for a call"
	}
	return ""
}

func (p *process) unheld(ids interval.Set) interval.Set {
	for _, h := range p.Table().ByHolder(ids) {
		ids = ids.Subtract(h.IDs)
	}
	return ids
}

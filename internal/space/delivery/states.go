package delivery

import (
	"bytes"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// An ID's unread states are all with one process: its holder, or if it has none,
// the process that the log says stores them. They move as IDs do. The receiver
// gets copies first, and then one entry of the log makes those the real ones.
// So nobody holds an ID without its states, and a copy needs no receipt.
//
// That entry could be lost in a crash of all who have seen it, and the sender's copy
// would be the real one again. So the app reads a state only once the sender has
// answered a fence, which shows that it has seen the entry too.

// state is what a transfer has brought, until the app has read it for all its IDs.
type state struct {
	from  uint64
	tag   int
	data  []byte
	whole interval.Set // the IDs of that transfer
	ids   interval.Set // those for which it is here, and unread
	// sent is set once a frame has data as its body, which must not change.
	sent bool
	// copies lists the other processes that have had it, but for those that left in order.
	// One that has failed may live on, and read it on a side of its own.
	copies []uint64
	// former lists the processes that it came through, until each has answered a fence.
	former []uint64
	letter *letter
}

func (st *state) cost() int64 { return int64(len(st.data)) + overhead }

func (st *state) noteCopy(self uint64) {
	if !slices.Contains(st.copies, self) {
		st.copies = append(st.copies, self)
	}
}

// forgetCopies notes that the copies of a process have ended with its leave.
func (p *Process) forgetCopies(leaver uint64) {
	for _, st := range p.handoff.states {
		st.copies = slices.DeleteFunc(st.copies, func(self uint64) bool { return self == leaver })
	}
}

// sendStates sends copies of the unread states of ids, oldest first, for the next offer.
func (p *Process) sendStates(c *correspondent, ids interval.Set) {
	for _, st := range p.handoff.states {
		if !st.ids.Overlaps(ids) {
			continue
		}
		st.sent = true
		st.noteCopy(c.self)
		part := *st
		part.ids = st.ids.Intersect(ids)
		if c.at.Node == p.log.Member(p.self).Node { // nothing on the way copies it
			part.data = bytes.Clone(st.data)
		}
		p.sendState(c, &part)
	}
}

func (p *Process) sendState(c *correspondent, st *state) {
	w := p.frame(kindState)
	w.Uint(st.from)
	w.Uint(uint64(st.tag))
	st.whole.Write(&w)
	st.ids.Write(&w)
	w.Count(len(st.former))
	for _, self := range st.former {
		w.Uint(self)
	}
	p.post(c, w, st.data)
}

// sendOffer tells c to ask the log for ids, with the states that it has just been sent.
func (p *Process) sendOffer(c *correspondent, op ownership.Op, ids interval.Set) {
	w := p.frame(kindOffer)
	w.Byte(byte(op))
	ids.Write(&w)
	p.post(c, w, nil)
}

// fileStates makes copies the real states of ids.
func (p *Process) fileStates(states []state, ids interval.Set) {
	h := &p.handoff
	for _, st := range states {
		if st.ids = st.ids.Intersect(ids); st.ids.Empty() {
			continue
		}
		st.letter = &letter{message: message{from: st.from, tag: st.tag, ids: interval.Set{only(p.self)}, data: st.data}, state: &st}
		h.states, h.unopened, h.bytes = append(h.states, &st), h.unopened.Union(st.ids), h.bytes+st.cost()
		p.file(st.letter)
		former := st.former
		st.former = nil
		for _, self := range former {
			if c := p.correspondent(self); c != nil && self != p.self && !slices.Contains(st.former, self) {
				st.former = append(st.former, self)
				p.sendFence(c, fence{state: &st})
			}
		}
	}
}

// readable returns the IDs for which the app can read a state now: those that
// it holds, unless one of them has an older state.
func (p *Process) readable(st *state) interval.Set {
	if len(st.former) > 0 {
		return nil
	}
	ids := st.ids.Intersect(p.claims.owned).Subtract(p.claims.parting)
	for _, older := range p.handoff.states {
		if older == st || ids.Empty() {
			break
		}
		if older.ids.Overlaps(ids) {
			return nil
		}
	}
	return ids
}

func (p *Process) readState(d *Delivery, st *state) {
	h := &p.handoff
	d.Moved, d.Whole = p.readable(st), st.whole
	if st.ids = st.ids.Subtract(d.Moved); st.sent || !st.ids.Empty() {
		d.Data = bytes.Clone(st.data) // the app may change it
	}
	h.unopened = h.unopened.Subtract(d.Moved)
	for _, newer := range h.states {
		h.unopened = h.unopened.Union(newer.ids.Intersect(d.Moved))
	}
	p.sweepStates()
}

// dropStates forgets the states of ids, which are another process's now, or lost.
func (p *Process) dropStates(ids interval.Set) {
	if h := &p.handoff; h.unopened.Overlaps(ids) {
		for _, st := range h.states {
			st.ids = st.ids.Subtract(ids)
		}
		h.unopened = h.unopened.Subtract(ids)
		p.sweepStates()
	}
}

// sweepStates removes the states that have no ID left.
func (p *Process) sweepStates() {
	h := &p.handoff
	h.states = slices.DeleteFunc(h.states, func(st *state) bool {
		if st.ids.Empty() {
			h.bytes -= st.cost()
			p.inbox.strike(st.letter, st.letter.ids)
		}
		return st.ids.Empty()
	})
	p.news.Mail, p.news.Calls = true, true
}

// fullOfStates reports whether transfers to this process must wait. States that
// the app cannot read do not count against the credit, or they would wait for ever.
func (p *Process) fullOfStates() bool {
	h := &p.handoff
	if h.bytes < p.limits.Credit {
		return false
	}
	unread, held := h.bytes, p.Held()
	for _, st := range h.states {
		if !st.ids.Overlaps(held) {
			unread -= st.cost()
		}
	}
	return unread >= p.limits.Credit || h.bytes >= p.limits.Total
}

// stateBytesBeside returns what counts against an Assume of ids. Their own states do not,
// wherever they are stored: the app cannot read them until the Assume is granted.
func (p *Process) stateBytesBeside(ids interval.Set) int64 {
	bytes := p.handoff.bytes
	for _, st := range p.handoff.states {
		if ids.Covers(st.ids) {
			bytes -= st.cost()
		}
	}
	return bytes
}

// followStored does our part in an entry that concerns the states that we store.
func (p *Process) followStored(c ownership.Change) {
	for _, h := range c.Stored {
		switch {
		case h.Holder != p.self:
		case c.Granted:
			p.dropStates(h.IDs)
		default: // an Assume, which will be asked again with these copies
			asker := p.correspondent(c.By)
			p.sendStates(asker, h.IDs)
			p.sendOffer(asker, ownership.Assume, h.IDs)
		}
	}
}

// handOffStates asks a process that stays to store a leaver's states, and
// reports whether none is left.
func (p *Process) handOffStates() bool {
	h := &p.handoff
	if len(h.states) == 0 {
		return true
	}
	if c := p.heir(); c != nil && c.self != h.offeredTo {
		h.offeredTo = c.self
		p.sendStates(c, h.unopened)
		p.sendOffer(c, ownership.Store, h.unopened)
	}
	return false
}

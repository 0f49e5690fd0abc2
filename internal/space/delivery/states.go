package delivery

import (
	"bytes"
	"cmp"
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
	// incoming stands for it in the inbox, if it is there; see [Process.place].
	incoming *incoming
	serial   uint64 // by arrival
	stored   bool   // whether it counts in transfers.storedBytes
}

// pile is the unread states of some IDs, oldest first. IDs share piles, so none is ever changed.
type pile []*state

// statesOf returns the unread states of ids, oldest first.
func (p *Process) statesOf(ids interval.Set) (states []*state) {
	for _, pl := range p.transfers.unread.Values(ids) {
		states = append(states, *pl...)
	}
	slices.SortFunc(states, func(a, b *state) int { return cmp.Compare(a.serial, b.serial) })
	return slices.Compact(states)
}

// allStates returns every unread state, oldest first.
func (p *Process) allStates() []*state { return p.statesOf(ownership.Claimable) }

// unopened returns the IDs that have unread states.
func (p *Process) unopened() interval.Set { return p.transfers.unread.Among(ownership.Claimable) }

// changePiles gives each of ids the states that f makes of its present ones.
func (h *transfers) changePiles(ids interval.Set, f func(pile) pile) {
	changed := map[*pile]*pile{}
	h.unread.Update(ids, func(old *pile) *pile {
		if _, ok := changed[old]; !ok {
			if states := f(*cmp.Or(old, new(pile))); len(states) > 0 {
				changed[old] = &states
			}
		}
		return changed[old]
	})
}

func (st *state) cost() int64 { return int64(len(st.data)) + overhead }

func (st *state) noteCopy(self uint64) {
	if !slices.Contains(st.copies, self) {
		st.copies = append(st.copies, self)
	}
}

// forgetCopies notes that the copies of a process have ended with its leave.
func (p *Process) forgetCopies(leaver uint64) {
	for _, st := range p.allStates() {
		st.copies = slices.DeleteFunc(st.copies, func(self uint64) bool { return self == leaver })
	}
}

// sendStates sends copies of the unread states of ids, oldest first, for the next offer.
func (p *Process) sendStates(c *peer, ids interval.Set) {
	for _, st := range p.statesOf(ids) {
		st.sent = true
		st.noteCopy(c.self)
		part := *st
		part.ids = ids.Intersect(st.ids)
		if c.self == p.self { // nothing on the way copies it
			part.data = bytes.Clone(st.data)
		}
		p.sendState(c, &part)
	}
}

func (p *Process) sendState(c *peer, st *state) {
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
func (p *Process) sendOffer(c *peer, op ownership.Op, ids interval.Set) {
	w := p.frame(kindOffer)
	w.Byte(byte(op))
	ids.Write(&w)
	p.post(c, w, nil)
}

// keepStates makes copies the real states of ids.
func (p *Process) keepStates(states []state, ids interval.Set) {
	h := &p.transfers
	for _, st := range states {
		if st.ids = st.ids.Intersect(ids); st.ids.Empty() {
			continue
		}
		h.serial++
		former := st.former
		st.former, st.incoming, st.serial, st.stored = nil, nil, h.serial, false
		h.changePiles(st.ids, func(older pile) pile { return append(slices.Clip(older), &st) })
		h.bytes += st.cost()
		for _, self := range former {
			if c := p.peer(self); c != nil && self != p.self && !slices.Contains(st.former, self) {
				st.former = append(st.former, self)
				p.sendFence(c, fence{state: &st})
			}
		}
		p.place(&st)
	}
}

// stateConfirmed notes that a process which a state came through has answered its fence, or never will.
func (p *Process) stateConfirmed(st *state, by uint64, failed bool) {
	if failed {
		st.noteCopy(by)
	}
	st.former = slices.DeleteFunc(st.former, func(self uint64) bool { return self == by })
	p.place(st)
}

// place follows every change of a state, or of the tenure of its IDs. A state is in the inbox
// only while the app holds one of its IDs and former is empty, so that a receive does not have
// to look through the others.
func (p *Process) place(st *state) {
	h, held := &p.transfers, p.claims.held.Overlaps(st.ids)
	if st.stored {
		h.storedBytes -= st.cost()
	}
	if st.stored = !held && !st.ids.Empty(); st.stored {
		h.storedBytes += st.cost()
	}
	switch due := held && len(st.former) == 0; {
	case due && st.incoming == nil:
		st.incoming = &incoming{message: message{from: st.from, tag: st.tag, ids: interval.Set{only(p.self)}, data: st.data}, state: st}
		p.enqueue(st.incoming)
	case !due && st.incoming != nil:
		p.inbox.removeIDs(st.incoming, st.incoming.ids)
		st.incoming = nil
	}
}

// readable returns the IDs for which the app can read a state of the inbox now: those
// that it holds, unless one of them has an older state.
func (p *Process) readable(st *state) interval.Set {
	ids := p.claims.held.Among(st.ids)
	for _, pl := range p.transfers.unread.Within(ids) {
		if (*pl)[0] != st {
			return nil
		}
	}
	return ids
}

func (p *Process) readState(d *Delivery, st *state) {
	d.Moved, d.Whole = p.readable(st), st.whole
	p.transfers.changePiles(d.Moved, func(states pile) pile { return states[1:] })
	if p.strikeState(st, d.Moved); st.sent || !st.ids.Empty() {
		d.Data = bytes.Clone(st.data) // the app may change it
	}
}

// dropStates forgets the states of ids, which are another process's now, or lost.
func (p *Process) dropStates(ids interval.Set) {
	for _, st := range p.statesOf(ids) {
		p.strikeState(st, ids)
	}
	p.transfers.unread.Put(ids, nil)
}

// strikeState takes ids off a state, and removes it once it has none left.
func (p *Process) strikeState(st *state, ids interval.Set) {
	st.ids = st.ids.Subtract(ids)
	if p.place(st); st.ids.Empty() {
		p.transfers.bytes -= st.cost()
	}
	p.news.Mail, p.news.Calls = true, true
}

// stateBytesBeside returns what counts against an Assume of ids. Their own states do not,
// wherever they are stored: the app cannot read them until the Assume is granted.
func (p *Process) stateBytesBeside(ids interval.Set) int64 {
	bytes := p.transfers.bytes
	for _, st := range p.statesOf(ids) {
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
			asker := p.peer(c.By)
			p.sendStates(asker, h.IDs)
			p.sendOffer(asker, ownership.Assume, h.IDs)
		}
	}
}

// handOffStates asks a process that stays to store a leaver's states, and
// reports whether none is left.
func (p *Process) handOffStates() bool {
	h := &p.transfers
	if h.unread.Empty() {
		return true
	}
	if c := p.heir(); c != nil && c.self != h.offeredTo {
		h.offeredTo = c.self
		ids := p.unopened()
		p.sendStates(c, ids)
		p.sendOffer(c, ownership.Store, ids)
	}
	return false
}

package delivery

import (
	"cmp"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// HeldMail is what a mail holder had when it was evicted. It has no app to tell, so a new
// mail holder takes this into the space that has gone on: see [Found] and [Join].
//
// It has only what no other process can have, so nothing is received twice.
type HeldMail struct {
	messages []message
	states   []state
	lost     interval.Set // the IDs of the rest
}

// HeldMail returns what an evicted mail holder has left, or nil if that is nothing.
func (p *Process) HeldMail() *HeldMail { return p.exit.kept }

func (p *Process) salvage() {
	var k HeldMail
	for pc := range p.outbox.parcels.all {
		m := pc.message
		// An address may be another process's on the other side.
		if m.ids = m.ids.Intersect(ownership.Claimable); pc.to != nil {
			k.lost = k.lost.Union(m.ids)
		} else if !m.ids.Empty() {
			k.messages = append(k.messages, m)
		}
	}
	for _, st := range p.handoff.states {
		if st.copied || len(st.former) > 0 {
			k.lost = k.lost.Union(st.ids)
		} else {
			k.states = append(k.states, *st)
		}
	}
	if k.lost.Empty() {
		p.exit.err = nil
	}
	if len(k.messages)+len(k.states)+len(k.lost) > 0 {
		p.exit.kept = &k
	}
}

// restore starts a mail holder with what its predecessor has left. The log tells
// everybody of what is lost, also of a state that is too late to come first.
func (p *Process) restore(k *HeldMail) {
	// A sender's address may be another process's on this side. It gets one that is
	// nobody's, and that differs from those which other mail holders give out.
	renamed := map[uint64]uint64{}
	rename := func(from uint64) uint64 {
		if from >= ownership.Base && renamed[from] == 0 {
			renamed[from] = ownership.Foreign + (p.self<<24+uint64(len(renamed)))%(ownership.Base/2)
		}
		return cmp.Or(renamed[from], from)
	}
	for _, m := range k.messages {
		m.from = rename(m.from)
		p.keep(m)
	}
	for i := range k.states {
		k.states[i].from = rename(k.states[i].from)
	}
	p.outbox.stale = true
	p.fileStates(k.states, ownership.Claimable)
	p.log.Submit(ownership.Request{Op: ownership.Restore, IDs: k.lost, Unread: p.handoff.unopened})
}

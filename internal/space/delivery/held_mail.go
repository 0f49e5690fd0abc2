package delivery

import (
	"cmp"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// A side that gives way to another (see package splitbrain) dissolves, and its mail holders take their mail to
// the other side. But a process that hands messages over cannot tell which of them its
// heir has adopted, until the receipts come. So the log is frozen first, which ends all
// adopting. Each mail holder then has a fence answered by every member, and tells the log
// that it is ready. What it has no receipt for by then is its own alone.
//
// A side that has apps dissolves at once, since they could read on meanwhile.

// dissolution is a process's part in the end of its side.
type dissolution struct {
	fenced, ready bool
	asked         bool // whether it has, as the leader, asked for the Dissolve
	// untold is the IDs of what its predecessor has lost, until an app has heard of that.
	untold interval.Set
}

// IsLeader reports whether this process is the leader, with no takeover under
// way. It stays so until it ends, or its side begins to dissolve.
func (p *Process) IsLeader() bool {
	return p.exit.phase != ended && p.log.IsLeader() && !p.log.Frozen()
}

// CheckMembers asks every member for a sign that it still goes by our log. One that
// has gone on without us gives none, and is failed in time.
func (p *Process) CheckMembers() {
	for _, m := range p.log.Members() {
		p.sendFence(p.peer(m.Self), fence{check: true})
	}
	p.settle()
}

// MembersChecked reports whether every member has answered [Process.CheckMembers].
func (p *Process) MembersChecked() bool {
	return !p.awaitsFence(func(f fence) bool { return f.check })
}

// Dissolve evicts every process that shares our log, and this one.
func (p *Process) Dissolve() {
	p.log.Submit(ownership.Request{Op: ownership.Freeze})
	p.settle()
}

// advanceDissolution is all that a process of a frozen side still does of its own
// accord. It takes the next step, if that is due, and reports whether it did.
func (p *Process) advanceDissolution() bool {
	d, members := &p.dissolution, p.log.Members()
	hasApps := slices.ContainsFunc(members, func(m ownership.Member) bool { return !m.MailHolder })
	allReady := !slices.ContainsFunc(members, func(m ownership.Member) bool { return !m.Ready })
	p.exit.stranded = false // the mail will find a place on the other side
	switch {
	case !d.asked && p.log.IsLeader() && (hasApps || allReady):
		d.asked = true
		p.log.Submit(ownership.Request{Op: ownership.Dissolve})
	case hasApps || d.ready:
		return false
	case !d.fenced:
		d.fenced = true
		for _, m := range members {
			p.sendFence(p.peer(m.Self), fence{})
		}
	case len(p.transfers.taking) > 0 || p.awaitsFence(func(fence) bool { return true }):
		return false
	default:
		d.ready = true
		p.log.Submit(ownership.Request{Op: ownership.Ready})
	}
	return true
}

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
	k := HeldMail{lost: p.dissolution.untold}
	for _, out := range p.allOutgoing() {
		m := out.message
		// An address may be another process's on the other side.
		if m.ids = m.ids.Intersect(ownership.Claimable); out.to != nil && !p.dissolution.ready {
			k.lost = k.lost.Union(m.ids)
		} else if !m.ids.Empty() {
			k.messages = append(k.messages, m)
		}
	}
	// After a Dissolve, no entry can make a member's copy of a state the real one.
	mayRead := func(self uint64) bool { return !p.log.Dissolved() || p.log.Member(self) == nil }
	for _, st := range p.allStates() {
		if len(st.former) > 0 || slices.ContainsFunc(st.copies, mayRead) {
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
		p.hold(m)
	}
	for i := range k.states {
		k.states[i].from, k.states[i].copies = rename(k.states[i].from), nil
	}
	p.dissolution.untold = k.lost
	p.keepStates(k.states, ownership.Claimable)
	p.log.Submit(ownership.Request{Op: ownership.Restore, IDs: k.lost, Unread: p.unopened()})
}

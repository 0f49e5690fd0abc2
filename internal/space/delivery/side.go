package delivery

import (
	"slices"

	"github.com/phx-grid/phx/internal/space/ownership"
)

// The methods here let a registrar speak for its side of a space that has been
// split; see package contest.

// Leads reports whether this process is the registrar, with no takeover under
// way. It stays so until it ends.
func (p *Process) Leads() bool { return p.exit.phase != ended && p.log.Leads() }

// CallRoll asks every member for a sign that it still goes by our log. One that
// has gone on without us gives none, and is failed in time.
func (p *Process) CallRoll() {
	for _, m := range p.log.Members() {
		p.sendFence(p.correspondent(m.Self), fence{roll: true})
	}
	p.settle()
}

// RollCalled reports whether every member has answered [Process.CallRoll].
func (p *Process) RollCalled() bool {
	return !p.awaitsFence(func(f fence) bool { return f.roll })
}

func (p *Process) awaitsFence(match func(fence) bool) bool {
	for _, c := range p.peers {
		if slices.ContainsFunc(c.fences, match) {
			return true
		}
	}
	return false
}

// Dissolve evicts every process that shares our log, and this one.
func (p *Process) Dissolve() {
	p.log.Submit(ownership.Request{Op: ownership.Dissolve})
	p.settle()
}

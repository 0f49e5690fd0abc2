package delivery

import (
	"slices"

	"github.com/phx-grid/phx/internal/space/ownership"
)

// The methods here let a leader speak for its side of a space that has been
// split; see package splitbrain.

// IsLeader reports whether this process is the leader, with no takeover under
// way. It stays so until it ends.
func (p *Process) IsLeader() bool { return p.exit.phase != ended && p.log.IsLeader() }

// CheckMembers asks every member for a sign that it still goes by our log. One that
// has gone on without us gives none, and is failed in time.
func (p *Process) CheckMembers() {
	for _, m := range p.log.Members() {
		p.sendFence(p.correspondent(m.Self), fence{check: true})
	}
	p.settle()
}

// MembersChecked reports whether every member has answered [Process.CheckMembers].
func (p *Process) MembersChecked() bool {
	return !p.awaitsFence(func(f fence) bool { return f.check })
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

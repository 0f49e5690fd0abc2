package sim

import (
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/splitbrain"
	"github.com/phx-grid/phx/routing/rpc"
)

// side lets a [splitbrain.Merger] act on the side of a split space that a process leads.
type side struct{ *process }

func (sd side) Strength() splitbrain.Strength {
	return splitbrain.Measure(sd.Table().Members())
}

func (sd side) Send(to ownership.Endpoint, m splitbrain.Message) {
	sd.post(frameMerge, to, rpc.Marshal(m))
}

func (sd side) Dissolve() {
	s := sd.load
	if s.reach("weaker side dissolved"); !s.troubled && !s.restarts {
		s.violate(oneHolder, "%v leads a second side, and nobody has crashed", sd.process)
	}
	s.troubled = s.troubled || len(sd.Processes()) > 0
	sd.Process.Dissolve()
}

// lead has a new leader look for other sides, and reports the end of a check of the members.
func (p *process) lead() {
	if !p.IsLeader() {
		return
	}
	if p.merger == nil {
		p.merger = splitbrain.NewMerger(p.at, side{p})
		p.CheckMembers() // finds the members that died unseen
		for _, member := range p.node.members() {
			p.merger.Announce(ownership.Endpoint{Node: member.id})
		}
	}
	if p.merger.Checking() && p.MembersChecked() {
		p.merger.MembersChecked()
	}
}

func (s *spaceLoad) leaders(n *node) []*process {
	return filter(s.on(n), func(p *process) bool { return p.merger != nil })
}

func (s *spaceLoad) found(n, other *node) {
	for _, p := range s.leaders(n) {
		p.merger.Announce(ownership.Endpoint{Node: other.id})
	}
}

// receiveMerge takes a message for one port, or with port 0 for every leader on n.
func (s *spaceLoad) receiveMerge(n *node, port uint64, from *process, m splitbrain.Message) {
	for _, p := range s.leaders(n) {
		if port == 0 || port == p.at.Port {
			p.call(func() { p.merger.Receive(from.at, m) })
		}
	}
}

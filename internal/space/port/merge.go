package port

import (
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/splitbrain"
	"github.com/phx-grid/phx/routing/peer"
)

// side is a leader's [splitbrain.Side].
type side struct{ *Process }

func (s side) Strength() splitbrain.Strength {
	strength := splitbrain.Measure(s.Table().Members())
	if s.Owner.Doubted() && strength.Size > 0 {
		strength.Size-- // in a tie, the side that kept working goes on
	}
	return strength
}

func (s side) Send(to ownership.Endpoint, msg splitbrain.Message) { s.Owner.SendMerge(to, msg) }

func (s side) Dissolve() {
	s.Owner.GivingWay(s.rival)
	s.Process.Dissolve()
}

// lead follows each step of a leader. A new one looks for other sides.
func (p *Process) lead() {
	if p.merger == nil {
		p.merger = splitbrain.NewMerger(p.Member.Endpoint, side{p})
		p.CheckMembers() // only the last leader may have known that a member is gone
		for _, node := range p.Owner.Nodes() {
			p.Announce(node)
		}
		p.Step()
	} else if p.merger.Checking() && p.MembersChecked() {
		p.merger.MembersChecked()
	}
}

// Announce has a leader tell a node of its side, since the node may be in another.
func (p *Process) Announce(node peer.ID) {
	if p.merger != nil {
		p.merger.Announce(ownership.Endpoint{Node: node})
	}
}

// ReceiveMerge takes what another side's owner was given through [Owner.SendMerge]. It
// reports false if the process is no leader.
func (p *Process) ReceiveMerge(from ownership.Endpoint, msg splitbrain.Message) bool {
	if p.merger == nil {
		return false
	}
	p.rival = from.Node
	p.Do(func() { p.merger.Receive(from, msg) })
	return true
}

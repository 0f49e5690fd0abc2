package space

import (
	"context"
	"maps"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/splitbrain"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

var (
	// mergeSides carries the messages of package splitbrain between leaders.
	mergeSides = rpc.Notice[mergeMessage]{Name: "merge sides"}
	// referTo tells the nodes of a side that gives way where the space goes on. They may
	// not know yet that the other side's nodes are back, and would found the space again.
	referTo = rpc.Notice[referral]{Name: "refer to side"}
)

type mergeMessage struct {
	Space    string
	To, From uint64 // ports; a To of 0 stands for every leader of the space on the node
	Message  splitbrain.Message
}

type referral struct {
	Space string
	Node  peer.ID
	until time.Time // when its receiver forgets it
}

// side is a leader's [splitbrain.Side]. The process's lock guards it.
type side struct {
	p      *process
	merger *splitbrain.Merger
	rival  peer.ID // the node whose message is being handled
}

func (s *side) Strength() splitbrain.Strength {
	strength := splitbrain.Measure(s.p.proc.Table().Members())
	if s.p.quarantine != nil && strength.Size > 0 {
		strength.Size-- // in a tie, the side that kept working goes on
	}
	return strength
}

func (s *side) Send(to ownership.Endpoint, msg splitbrain.Message) {
	mergeSides.Send(s.p.manager.net.RPC(), to.Node, mergeMessage{s.p.name, to.Port, s.p.port, msg})
}

func (s *side) CheckMembers() { s.p.proc.CheckMembers() }

func (s *side) Dissolve() {
	m, r := s.p.manager, referral{Space: s.p.name, Node: s.rival}
	for _, member := range s.p.proc.Table().Members() {
		if member.Node != m.net.ID() {
			referTo.Send(m.net.RPC(), member.Node, r)
		}
	}
	m.receiveReferral(m.net.ID(), r)
	s.p.proc.Dissolve()
}

// lead follows each step of a leader. A new one looks for other sides.
func (p *process) lead() {
	if p.side == nil {
		p.side = &side{p: p}
		p.side.merger = splitbrain.NewMerger(p.endpoint(), p.side)
		p.proc.CheckMembers() // only the last leader may have known that a member is gone
		for _, member := range p.manager.members.Members() {
			p.side.merger.Announce(ownership.Endpoint{Node: member.ID})
		}
		p.step()
	}
	if p.side.merger.Checking() && p.proc.MembersChecked() {
		p.side.merger.MembersChecked()
	}
}

// asLeader calls f if the process is a leader, and reports whether it is.
func (p *process) asLeader(f func(*side)) (leader bool) {
	p.do(func() {
		if leader = p.side != nil; leader {
			f(p.side)
		}
	})
	return leader
}

func (m *Manager) receiveMerge(node peer.ID, msg mergeMessage) {
	from, received := ownership.Endpoint{Node: node, Port: msg.From}, false
	for _, p := range m.processes() {
		if p.name == msg.Space && (msg.To == 0 || msg.To == p.port) {
			received = p.asLeader(func(s *side) {
				s.rival = node
				s.merger.Receive(from, msg.Message)
			}) || received
		}
	}
	if msg.To != 0 && !received { // only leaders give out their ports, so this one has ended
		m.sendKind(kindPortClosed, from, msg.To, nil)
	}
}

func (m *Manager) receiveReferral(_ peer.ID, r referral) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(m.referrals, func(_ string, old referral) bool { return now.After(old.until) })
	if r.until = now.Add(routing.HoldTime); m.contactPort(r.Space) != 0 {
		m.referrals[r.Space] = r
	}
}

// followReferral has a search ask the node that the space was lately found on. If that
// still counts as failed here, it first waits a while for the node to return.
func (m *Manager) followReferral(s *search, held *delivery.HeldMail) {
	r := m.referrals[s.Space]
	if time.Now().Before(r.until) {
		ctx, cancel := context.WithTimeout(m.life, routing.HoldTime)
		defer cancel()
		_ = m.changed.Until(ctx, &m.mu, func() bool { return !m.net.HasGone(r.Node) || m.net.HasLeft(r.Node) || m.stopped(held) })
		m.ask(s, r.Node) // unless it has not returned
	}
}

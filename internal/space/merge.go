package space

import (
	"context"
	"maps"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/port"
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

func (o owner) Doubted() bool { return o.quarantine != nil }

func (o owner) Nodes() (nodes []peer.ID) {
	for _, member := range o.manager.members.Members() {
		nodes = append(nodes, member.ID)
	}
	return nodes
}

func (o owner) SendMerge(to ownership.Endpoint, msg splitbrain.Message) {
	mergeSides.Send(o.manager.net.RPC(), to.Node, mergeMessage{o.name, to.Port, o.port, msg})
}

func (o owner) GivingWay(rival peer.ID) {
	m, r := o.manager, referral{Space: o.name, Node: rival}
	for _, member := range o.proc.Table().Members() {
		if member.Node != m.net.ID() {
			referTo.Send(m.net.RPC(), member.Node, r)
		}
	}
	m.receiveReferral(m.net.ID(), r)
}

func (m *Manager) receiveMerge(node peer.ID, msg mergeMessage) {
	from, received := ownership.Endpoint{Node: node, Port: msg.From}, false
	for _, p := range m.processes() {
		if p.name == msg.Space && (msg.To == 0 || msg.To == p.port) {
			p.do(func() { received = p.proc.ReceiveMerge(from, msg.Message) })
		}
	}
	if msg.To != 0 && !received { // only leaders give out their ports, so this one has ended
		port.Refuse(m.conn(node, msg.To, nil), port.KindDelivery, msg.To, msg.From)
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

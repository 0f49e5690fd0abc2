package space

import (
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/port"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

// conn returns the way to a node for the frames of package port. They do not use package rpc, because
// they carry the apps' messages, and must wait for a node that is about to return: see [routing.HoldTime].
func (m *Manager) conn(to peer.ID, fromPort uint64, pump *routing.Pump) delivery.Conn {
	const channel = byte(routing.ChannelSpace)
	// The sender differs from that of any other process or channel, so their frames keep no order with ours.
	return delivery.Conn{Address: []byte{channel}, Sender: fromPort<<8 | uint64(channel), Outlet: m.net.Outlet(to, pump)}
}

func (o owner) Dial(node peer.ID) delivery.Conn { return o.manager.conn(node, o.port, &o.pump) }

func (o owner) Malformed(from ownership.Endpoint, err error) {
	o.manager.log.Warn("bad frame in a space", "space", o.name, "node", from.Node.Short(), "error", err)
}

func (m *Manager) receive(node peer.ID, head, body []byte) {
	k, to, fromPort, rest := port.ReadHead(head)
	var from ownership.Endpoint // a literal would be copied, and that stalls the processor
	from.Node, from.Port = node, fromPort
	p := m.recent.Load()
	if p == nil || p.port != to {
		p = m.at(to)
	}
	switch {
	case p != nil:
		if p.mu.Lock(); k != port.KindDelivery || !p.proc.Running() {
			p.proc.Deliver(k, &from, rest, body)
		} else if err := p.proc.Receive(&from, rest, body); err != nil { // as Deliver would, with one call less
			p.proc.Distrust(from, err)
		}
		p.step()
		p.mu.Unlock()
	case rest == nil:
		m.log.Warn("bad frame for a space", "node", node.Short())
	default:
		port.Refuse(m.conn(node, to, nil), k, to, fromPort)
	}
}

// place has a long message arrive in the buffer of the receive that waits for it, if one does.
func (m *Manager) place(node peer.ID, head []byte, size int, reclaim func()) (buf []byte) {
	k, to, from, rest := port.ReadHead(head)
	if p := m.at(to); p != nil && k == port.KindDelivery {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.proc.Admitted() {
			if buf = p.proc.Place(ownership.Endpoint{Node: node, Port: from}, rest, size); buf != nil {
				p.reclaim = reclaim
			}
		}
	}
	return buf
}

package space

import (
	"bytes"
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// kind is the first byte of a frame between two processes. The ports of the receiver
// and the sender follow. These frames do not use package rpc, because they carry the
// apps' messages, and must wait for a node that is about to return: see [routing.HoldTime].
type kind byte

const (
	kindDelivery   kind = iota + 1 // a frame of package delivery
	kindJoin                       // to a contact: the node's name, and whether the joiner is a mail holder
	kindWelcome                    // from the contact; the body is a snapshot of the ownership table
	kindPortClosed                 // the sender's process has ended
)

func appendHead(w wire.Writer, k kind, to, from uint64) wire.Writer {
	w.Byte(byte(k))
	w.Uint(to)
	w.Uint(from)
	return w
}

// orderKey keeps the frames of one process apart from all others in a [flow.Order].
func orderKey(port uint64) uint64 { return port<<8 | uint64(routing.ChannelSpace) }

// sendKind sends a frame of the process at fromPort, behind all its earlier ones.
func (m *Manager) sendKind(k kind, to ownership.Endpoint, fromPort uint64, body []byte) {
	m.net.SendInOrder(to.Node, routing.ChannelSpace, flow.InOrder(orderKey(fromPort)), appendHead(nil, k, to.Port, fromPort), body)
}

// dial is the process's [delivery.Dialer].
func (p *process) dial(to ownership.Endpoint) delivery.Conn {
	address := appendHead(wire.Writer{byte(routing.ChannelSpace)}, kindDelivery, to.Port, p.port)
	return delivery.Conn{Address: address, Sender: orderKey(p.port), Outlet: p.manager.net.Outlet(to.Node, &p.pump)}
}

// readHead is the inverse of appendHead. rest is nil if head is too short.
func readHead(head []byte) (k kind, to, from uint64, rest []byte) {
	to, i := wire.UintAt(head, 1)
	if from, i = wire.UintAt(head, i); i > uint(len(head)) {
		return 0, 0, 0, nil
	}
	return kind(head[0]), to, from, head[i:]
}

func (m *Manager) receive(node peer.ID, head, body []byte) {
	k, port, fromPort, rest := readHead(head)
	var from ownership.Endpoint // a literal would be copied, and that stalls the processor
	from.Node, from.Port = node, fromPort
	p := m.recent.Load()
	if p == nil || p.port != port {
		p = m.at(port)
	}
	if p != nil && k == kindDelivery {
		p.mu.Lock()
		running := p.proc != nil && !p.ended
		if running {
			if err := p.proc.Receive(&from, rest, body); err != nil {
				p.distrust(from, err)
			}
			p.step()
		}
		if p.mu.Unlock(); running {
			return
		}
	}
	m.receiveOther(p, port, k, from, rest, body)
}

// receiveOther takes any frame but those of package delivery for a process that runs. p is nil if the port is closed.
func (m *Manager) receiveOther(p *process, port uint64, k kind, from ownership.Endpoint, rest, body []byte) {
	var err error
	if rest == nil {
		err = wire.ErrMalformed
	} else if open := p != nil && p.do(func() { err = p.receive(k, from, wire.NewReader(rest), body) }); !open && k != kindPortClosed {
		m.sendKind(kindPortClosed, from, port, nil)
	}
	if err != nil {
		m.log.Warn("bad frame for a space", "node", from.Node.Short(), "error", err)
	}
}

// place has a long message arrive in the buffer of the receive that waits for it, if one does.
func (m *Manager) place(node peer.ID, head []byte, size int, reclaim func()) (buf []byte) {
	k, port, from, rest := readHead(head)
	if p := m.at(port); p != nil && k == kindDelivery {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.proc != nil {
			if buf = p.proc.Place(ownership.Endpoint{Node: node, Port: from}, rest, size); buf != nil {
				p.reclaim = reclaim
			}
		}
	}
	return buf
}

func (p *process) receive(k kind, from ownership.Endpoint, r *wire.Reader, body []byte) error {
	switch k {
	case kindDelivery:
		if p.proc == nil {
			p.noteUnanswered(from)
		}
		head := bytes.Clone(r.Rest())
		p.whenAdmitted(len(head)+len(body), func() {
			if err := p.proc.Receive(&from, head, body); err != nil {
				p.distrust(from, err)
			}
		})
	case kindJoin:
		joiner := ownership.Member{Endpoint: from, Name: r.Text(), MailHolder: r.Bool()}
		if r.Done() != nil || len(joiner.Name) > maxName {
			p.manager.sendKind(kindPortClosed, from, p.port, nil)
			break
		}
		p.noteUnanswered(from)
		p.whenAdmitted(len(joiner.Name), func() {
			p.noteUnanswered(joiner.Endpoint) // until the log has admitted it, which may be never
			p.proc.Admit(joiner)
		})
	case kindWelcome:
		if p.proc != nil {
			return wire.ErrMalformed
		}
		proc, err := delivery.Join(body, delivery.DefaultLimits, p.dial, p.held)
		if err != nil {
			p.end()
			return err
		}
		p.start(proc)
	case kindPortClosed:
		p.lose(func(at ownership.Endpoint) bool { return at == from })
	default:
		r.Fail()
	}
	return r.Done()
}

func (p *process) distrust(from ownership.Endpoint, err error) {
	p.manager.log.Warn("bad frame in a space", "space", p.name, "node", from.Node.Short(), "error", err)
	p.proc.Lost(func(at ownership.Endpoint) bool { return at == from })
}

func (p *process) noteUnanswered(at ownership.Endpoint) {
	if !slices.Contains(p.unanswered, at) {
		p.unanswered = append(p.unanswered, at)
	}
}

// backlog is what a joiner has to handle once it has been admitted.
type backlog struct {
	calls []func()
	bytes int64
}

// backlogOverhead is what an entry of a backlog counts beside its bytes.
const backlogOverhead = 256

// whenAdmitted calls f, which keeps size bytes alive, now or once the process has been
// admitted. A joiner whose backlog is full gives up, and its node starts another.
func (p *process) whenAdmitted(size int, f func()) {
	switch b := &p.backlog; {
	case p.proc != nil:
		f()
	case b.bytes >= delivery.DefaultLimits.Total:
		p.end()
	default:
		b.calls, b.bytes = append(b.calls, f), b.bytes+int64(size)+backlogOverhead
	}
}

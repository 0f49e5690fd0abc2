package space

import (
	"bytes"
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

// kind is the first byte of a frame between two processes. The ports of the receiver
// and the sender follow. These frames do not use package rpc, because they carry the
// apps' messages, and must wait for a node that is about to return: see package departed.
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

// sendKind sends a frame that has no fields of its own.
func (m *Manager) sendKind(k kind, to ownership.Endpoint, fromPort uint64, body []byte) {
	m.gone.Send(to.Node, appendHead(nil, k, to.Port, fromPort), body)
}

// sendFrame is the process's [delivery.Sender].
func (p *process) sendFrame(to ownership.Endpoint, head, body []byte) {
	p.scratch = append(appendHead(p.scratch[:0], kindDelivery, to.Port, p.port), head...)
	if !p.posting {
		p.manager.gone.Send(to.Node, p.scratch, body)
	} else if p.posting = false; !p.manager.gone.Hold(to.Node, p.scratch, body) {
		p.errand = p.manager.net.Post(to.Node, routing.ChannelSpace, p.scratch, body)
	}
}

func (m *Manager) receive(node peer.ID, head, body []byte) {
	r := wire.NewReader(head)
	k, port := kind(r.Byte()), r.Uint()
	from := ownership.Endpoint{Node: node, Port: r.Uint()}
	err := r.Err()
	if err == nil {
		p := m.at(port)
		open := p != nil && p.do(func() { err = p.receive(k, &from, r, body) })
		if !open && k != kindPortClosed {
			m.sendKind(kindPortClosed, from, port, nil)
		}
	}
	if err != nil {
		m.log.Warn("bad frame for a space", "node", node.Short(), "error", err)
	}
}

func (p *process) receive(k kind, sender *ownership.Endpoint, r *wire.Reader, body []byte) error {
	if k == kindDelivery && p.proc != nil {
		p.deliver(sender, r.Rest(), body)
		return nil
	}
	switch from := *sender; k {
	case kindDelivery:
		p.noteUnanswered(from)
		head, from := bytes.Clone(r.Rest()), from
		p.whenAdmitted(len(head)+len(body), func() { p.deliver(&from, head, body) })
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
		proc, err := delivery.Join(body, delivery.DefaultLimits, p.sendFrame, p.held)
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

func (p *process) deliver(from *ownership.Endpoint, head, body []byte) {
	if err := p.proc.Receive(*from, head, body); err != nil {
		p.manager.log.Warn("bad frame in a space", "space", p.name, "node", from.Node.Short(), "error", err)
		p.proc.Lost(func(at ownership.Endpoint) bool { return at == *from })
	}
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

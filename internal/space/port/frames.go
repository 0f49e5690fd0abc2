package port

import (
	"bytes"
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// Kind is the first byte of a frame between two processes. The ports of the receiver and the sender follow.
type Kind byte

const (
	// KindDelivery is a frame of package delivery.
	KindDelivery Kind = iota + 1
	kindJoin          // to a contact: the node's name, and whether the joiner is a mail holder
	kindWelcome       // from the contact; the body is a snapshot of the ownership table
	kindClosed        // the sender's process has ended
)

// maxName is the longest name of a joiner's node, in bytes.
const maxName = 255

// AppendHead adds the start of a frame's head to w.
func AppendHead(w wire.Writer, k Kind, to, from uint64) wire.Writer {
	return append(w, byte(k)).With(to).With(from)
}

// ReadHead is the inverse of [AppendHead]. rest is nil if head is too short.
func ReadHead(head []byte) (k Kind, to, from uint64, rest []byte) {
	to, i := wire.UintAt(head, 1)
	if from, i = wire.UintAt(head, i); i > uint(len(head)) {
		return 0, 0, 0, nil
	}
	return Kind(head[0]), to, from, head[i:]
}

// dial is the process's [delivery.Dialer].
func (p *Process) dial(to ownership.Endpoint) delivery.Conn {
	conn := p.Owner.Dial(to.Node)
	conn.Address = AppendHead(conn.Address, KindDelivery, to.Port, p.Member.Port)
	return conn
}

// send sends a frame behind all earlier ones of the process.
func (p *Process) send(k Kind, to ownership.Endpoint, fields, body []byte) {
	sendOn(p.Owner.Dial(to.Node), AppendHead(nil, k, to.Port, p.Member.Port), fields, body)
}

func sendOn(conn delivery.Conn, head, fields, body []byte) {
	rec := flow.Record{Order: flow.InOrder(conn.Sender)}
	new(flow.Encoder).Encode(&rec, conn.Address, head, fields, buffer.Slice{Bytes: body})
	conn.Outlet.Send(&rec)
}

// Refuse answers a frame of kind k that came for a closed port. conn leads to the caller's node.
func Refuse(conn delivery.Conn, k Kind, closed, caller uint64) {
	if k != kindClosed {
		sendOn(conn, AppendHead(nil, kindClosed, caller, closed), nil, nil)
	}
}

func (p *Process) sendJoin() {
	var w wire.Writer
	w.Text(p.Member.Name)
	w.Bool(p.Member.MailHolder)
	p.send(kindJoin, p.contact, w, nil)
}

// Deliver takes a frame whose head [ReadHead] has read, and takes a step. It keeps body, and not rest.
func (p *Process) Deliver(k Kind, from *ownership.Endpoint, rest, body []byte) {
	var err error
	if k == KindDelivery && p.Running() {
		err = p.Receive(from, rest, body)
	} else {
		err = p.deliverOther(k, *from, wire.NewReader(rest), body)
	}
	if err != nil {
		p.Distrust(*from, err)
	}
	p.Step()
}

// deliverOther takes any frame but those of package delivery for a process that is in the space.
func (p *Process) deliverOther(k Kind, from ownership.Endpoint, r *wire.Reader, body []byte) error {
	switch {
	case p.closed:
		Refuse(p.Owner.Dial(from.Node), k, p.Member.Port, from.Port)
		return nil
	case k == KindDelivery: // others may hear of the admission before the joiner does
		rest := bytes.Clone(r.Rest())
		p.addCaller(from)
		p.whenAdmitted(len(rest)+len(body), func() { p.Deliver(k, &from, rest, body) })
	case k == kindJoin:
		joiner := ownership.Member{Endpoint: from, Name: r.Text(), MailHolder: r.Bool()}
		if r.Done() != nil || len(joiner.Name) > maxName {
			p.send(kindClosed, from, nil, nil)
			return wire.ErrMalformed
		}
		if !slices.Contains(p.joiners, from) {
			p.joiners = append(p.joiners, from)
		}
		p.whenAdmitted(len(joiner.Name), func() { p.Admit(joiner) })
	case k == kindWelcome && !p.Admitted():
		proc, err := delivery.Join(body, p.Limits, p.dial, p.Kept)
		if err != nil {
			p.addCaller(from) // its log has admitted us
			p.close()
			return err
		}
		p.start(proc)
	case k == kindClosed:
		p.Lose(func(at ownership.Endpoint) bool { return at == from })
	default:
		r.Fail()
	}
	return r.Done()
}

// Distrust takes the sender of a malformed frame for failed.
func (p *Process) Distrust(from ownership.Endpoint, err error) {
	p.Owner.Malformed(from, err)
	p.Lose(func(at ownership.Endpoint) bool { return at == from })
}

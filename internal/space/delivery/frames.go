package delivery

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// Dialer returns the way to an endpoint.
type Dialer func(to ownership.Endpoint) Conn

// Conn is the way from one process to another.
type Conn struct {
	// Address begins the head of each frame. [Process.Receive] at the other end gets the rest.
	Address []byte
	// Sender is that of each frame's [flow.Order].
	Sender uint64
	Outlet Outlet
}

// Outlet puts frames on their way, and must not block. It must deliver them once and
// in their [flow.Order], or else have the process told through [Process.Lost].
type Outlet interface{ Send(*flow.Record) }

// OutletFunc is a function that serves as an [Outlet].
type OutletFunc func(*flow.Record)

// Send calls f.
func (f OutletFunc) Send(rec *flow.Record) { f(rec) }

// kind is a frame's first byte. In all but a frame of the log, the sender's address
// and its position in the log follow.
type kind byte

const (
	kindLog      kind = iota + 1 // a frame of the ownership log
	kindMessage                  // see [Process.appendMessage]; the data follows if it is short, or is the body
	kindDeposit                  // the same, for IDs that nobody holds, from a leaver to its heir
	kindReceipts                 // see [receipt]
	kindFence                    // the term of the sender's log; asks for all receipts and then kindFenced
	kindFenced                   // answers the oldest fence
	kindHandOff                  // asks the receiver to adopt all that it has from the sender
	kindOffer                    // the request that the receiver is to make for the states before it, and its IDs
	kindState                    // sender, tag, the IDs of its transfer, those that this copy is for, and who may still have it; the data is the body
)

// A frame may overtake bulk, unless their orders overlap. A message's order is its IDs, and
// the other frames have places above all IDs.
const (
	orderReceipts = 2*ownership.Base + iota
	orderStates
	orderLog
	// OrderOwner is for frames that the process's owner sends beside it.
	OrderOwner
)

func (k kind) order() flow.Order {
	switch k {
	case kindLog:
		return flow.Order{First: orderLog, Last: orderLog}
	case kindReceipts:
		return flow.Order{First: orderReceipts, Last: orderReceipts}
	case kindState, kindOffer:
		return flow.Order{First: orderStates, Last: orderStates}
	default: // a fence or a hand-off is about all that went before, and what follows an answer may count on it
		return flow.Order{Last: orderStates}
	}
}

type frame struct {
	kind        kind
	from, stamp uint64
	rest, body  []byte
}

// read reports whether head is long enough.
func (f *frame) read(head []byte) bool {
	from, i := wire.UintAt(head, 1)
	if f.stamp, i = wire.UintAt(head, i); i > uint(len(head)) {
		return false
	}
	f.kind, f.from, f.rest = kind(head[0]), ownership.Base+from, head[i:]
	return true
}

// frame starts a frame in the scratch buffer, which post gives back.
func (p *Process) frame(k kind) wire.Writer {
	return append(p.scratch[:0], byte(k)).With(p.self - ownership.Base).With(p.log.Index())
}

// post sends a frame that is no message.
func (p *Process) post(to *peer, head wire.Writer, body []byte) {
	p.transmit(to, kind(head[0]).order(), head, nil, buffer.Slice{Bytes: body})
}

// transmit sends a frame that the sender's log does not keep. short is the end of its head.
func (p *Process) transmit(to *peer, order flow.Order, head wire.Writer, short []byte, body buffer.Slice) {
	if p.scratch = head; to.self == p.self {
		f := frame{body: body.Bytes}
		f.read(append(bytes.Clone(head), short...))
		p.local = append(p.local, f)
		return
	}
	p.encoder.Encode(&p.record, to.conn.Address, head, short, body)
	p.record.Order = flow.Order{Sender: to.conn.Sender, First: order.First, Last: order.Last}
	to.conn.Outlet.Send(&p.record)
	p.record.Bulk = buffer.Slice{}
}

func (p *Process) sendLog(to ownership.Endpoint, frame []byte) {
	p.transmit(&peer{sending: sending{conn: p.dial(to)}}, kindLog.order(), append(p.scratch[:0], byte(kindLog)), frame, buffer.Slice{})
}

// message is what the app sent, as it travels to one process.
type message struct {
	// no numbers the messages from one process to another.
	no   uint64
	from uint64
	tag  int
	ids  interval.Set
	// label is a few bytes that go with the data, and are kept apart from it.
	label, data []byte
}

func (m *message) cost() int64 { return int64(len(m.label)+len(m.data)) + overhead }

func only(id uint64) interval.Span { return interval.Span{Lo: id, Hi: id + 1} }

func isOne(ids interval.Set) bool { return len(ids) == 1 && ids[0].Hi-ids[0].Lo == 1 }

// The destination of a message is one of these, or one ID above them. The addresses of
// processes are long, and a small message should fit into a cache line.
const (
	toReceiver = iota
	toSet      // the set follows
	toID
)

// appendMessage adds the fields of c's latest message, up to the length of its label. The set
// of IDs follows if the destination is toSet, and then come the label and short data.
func (p *Process) appendMessage(w wire.Writer, c *peer, from uint64, tag int, destination uint64, label []byte) wire.Writer {
	w = binary.LittleEndian.AppendUint64(w.With(p.self-ownership.Base).With(p.log.Index()), c.sent)
	return w.With(from ^ p.self).With(uint64(tag)).With(destination).With(uint64(len(label)))
}

func (c *peer) destination(id uint64) uint64 {
	if id == c.self {
		return toReceiver
	}
	return toID + id
}

// maxFieldBytes bounds a frame's kind, and what appendMessage adds.
const maxFieldBytes = 1 + 7*binary.MaxVarintLen64

// decoded is a message that still lies in its frame. One for a single ID has no set, but to.
type decoded struct {
	message
	to    uint64
	short bool // whether the data lies in the frame's head
}

// decode is the inverse of [Process.appendMessage], and reports whether f is well formed. It copies nothing.
func (m *decoded) decode(f *frame, receiver uint64) bool {
	b := f.rest
	from, i := wire.UintAt(b, 8)
	tag, i := wire.UintAt(b, i)
	to, i := wire.UintAt(b, i)
	label, i := wire.UintAt(b, i)
	if i > uint(len(b)) || tag > math.MaxInt {
		return false
	}
	m.no, m.from, m.tag, m.to = binary.LittleEndian.Uint64(b), from^f.from, int(tag), to-toID
	if b = b[i:]; to == toReceiver {
		m.to = receiver
	} else if to == toSet {
		r := wire.NewReader(b)
		if m.ids, b = interval.Read(r), r.Rest(); m.ids.Empty() {
			return false
		}
	}
	if label > uint64(len(b)) {
		return false
	}
	m.label, m.data, m.short = b[:label], b[label:], true
	if len(f.body) > 0 {
		m.data, m.short = f.body, false
		return label == uint64(len(b))
	}
	return len(m.data) < flow.LongBody
}

// clone returns the message in memory of its own.
func (m *decoded) clone() message {
	own := message{m.no, m.from, m.tag, m.ids, bytes.Clone(m.label), m.data}
	if own.ids == nil {
		own.ids = interval.Set{only(m.to)}
	}
	if m.short {
		own.data = buffer.Clone(m.data)
	}
	return own
}

func readTag(r *wire.Reader) int {
	tag := r.Uint()
	if tag > math.MaxInt {
		r.Fail()
	}
	return int(tag)
}

package custody

import (
	"bytes"
	"math"

	"github.com/phx-grid/phx/internal/interval"
	"github.com/phx-grid/phx/internal/ledger"
	"github.com/phx-grid/phx/internal/wire"
)

// kind is a frame's first byte. In all but a ledger frame, the sender's address
// and its position in the log follow.
type kind byte

const (
	kindLedger   kind = iota + 1 // a frame of the ledger
	kindMessage                  // number, sender ID, tag, destinations, label; the data is the body
	kindDeposit                  // the same, for IDs that nobody holds, from a leaver to its heir
	kindReceipts                 // messages that were read or adopted: first number, how many, span of IDs
	kindFence                    // the term of the sender's log; asks for all receipts and then kindFenced
	kindFenced                   // answers the oldest fence
	kindBequest                  // asks the receiver to adopt all that it has from the sender
	kindOffer                    // tag and IDs of a transfer; the state is the body
)

type frame struct {
	kind        kind
	at          ledger.Endpoint
	from, stamp uint64
	rest, body  []byte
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

// frame starts a frame in the scratch buffer, which post gives back.
func (p *Process) frame(k kind) wire.Writer {
	w := p.scratch[:0]
	w.Byte(byte(k))
	w.Uint(p.self - ledger.Base)
	w.Uint(p.log.Index())
	return w
}

func (p *Process) post(to *correspondent, head wire.Writer, body []byte) {
	p.scratch = head
	if to.self != p.self {
		p.send(to.at, head, body)
		return
	}
	var f frame
	_ = f.read(to.at, bytes.Clone(head), body) // frame wrote what it reads
	p.local = append(p.local, f)
}

func (p *Process) sendLedger(to ledger.Endpoint, frame []byte) {
	p.scratch = append(append(p.scratch[:0], byte(kindLedger)), frame...)
	p.send(to, p.scratch, nil)
}

func (f *frame) read(at ledger.Endpoint, head, body []byte) error {
	r := wire.NewReader(head)
	f.kind, f.from, f.stamp = kind(r.Byte()), ledger.Base+r.Uint(), r.Uint()
	f.at, f.rest, f.body = at, r.Rest(), body
	return r.Err()
}

// write makes the sender ID 0 if it is the sending process's own, which is long.
func (m *message) write(w *wire.Writer, self uint64) {
	w.Uint(m.no)
	w.Uint(m.from ^ self)
	w.Uint(uint64(m.tag))
	m.ids.Write(w)
	w.Bytes(m.label)
}

// readLetter reads a message. Mostly it has one span of IDs, which the letter holds.
func readLetter(r *wire.Reader, sender uint64, body []byte) *letter {
	l := letters.get()
	l.no, l.from, l.tag, l.data = r.Uint(), r.Uint()^sender, readTag(r), body
	if l.ids = interval.ReadInto(r, l.span[:]); l.ids.Empty() {
		r.Fail()
	}
	if label := r.Bytes(); len(label) > 0 {
		l.label = bytes.Clone(label)
	}
	return l
}

func readTag(r *wire.Reader) int {
	tag := r.Uint()
	if tag > math.MaxInt {
		r.Fail()
	}
	return int(tag)
}

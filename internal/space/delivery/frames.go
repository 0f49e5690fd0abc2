package delivery

import (
	"bytes"
	"math"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
)

// kind is a frame's first byte. In all but a frame of the log, the sender's address
// and its position in the log follow.
type kind byte

const (
	kindLog      kind = iota + 1 // a frame of the ownership log
	kindMessage                  // sender ID, tag, destinations, label, number; the data follows if it is short, or is the body
	kindDeposit                  // the same, for IDs that nobody holds, from a leaver to its heir
	kindReceipts                 // messages that were read or adopted: first number, how many, span of IDs
	kindFence                    // the term of the sender's log; asks for all receipts and then kindFenced
	kindFenced                   // answers the oldest fence
	kindBequest                  // asks the receiver to adopt all that it has from the sender
	kindOffer                    // the request that the receiver is to make for the states before it, and its IDs
	kindState                    // sender, tag, the IDs of its transfer, those that this copy is for, and who may still have it; the data is the body
)

type frame struct {
	kind        kind
	at          ownership.Endpoint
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
	w.Uint(p.self - ownership.Base)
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
	_ = f.read(&to.at, bytes.Clone(head), body) // frame wrote what it reads
	p.local = append(p.local, f)
}

func (p *Process) sendLog(to ownership.Endpoint, frame []byte) {
	p.scratch = append(append(p.scratch[:0], byte(kindLog)), frame...)
	p.send(to, p.scratch, nil)
}

func (f *frame) read(at *ownership.Endpoint, head, body []byte) error {
	r := wire.NewReader(head)
	f.kind, f.from, f.stamp = kind(r.Byte()), ownership.Base+r.Uint(), r.Uint()
	f.at, f.rest, f.body = *at, r.Rest(), body
	return r.Err()
}

// appendAddress adds the fields that come before a message's number. The addresses of
// processes are long, so the sender's own is written as 0, and the receiver's as no IDs.
func (m *message) appendAddress(w wire.Writer, sender, receiver uint64) wire.Writer {
	w.Uint(m.from ^ sender)
	w.Uint(uint64(m.tag))
	if m.ids[0] == only(receiver) && len(m.ids) == 1 {
		w.Count(0)
	} else {
		m.ids.Write(&w)
	}
	w.Bytes(m.label)
	return w
}

func only(id uint64) interval.Span { return interval.Span{Lo: id, Hi: id + 1} }

// readLetter reads a message. Mostly it has one span of IDs, which the letter holds.
func (p *Process) readLetter(r *wire.Reader, f *frame) *letter {
	l := p.spareLetters.get()
	l.from, l.tag = r.Uint()^f.from, readTag(r)
	if l.ids = interval.ReadInto(r, l.span[:]); l.ids.Empty() {
		l.span[0], l.ids = only(p.self), l.span[:]
	}
	if label := r.Bytes(); len(label) > 0 {
		l.label = bytes.Clone(label)
	}
	l.no = r.Uint()
	if l.short = r.Len() > 0; l.short {
		l.data = append(l.data, r.Rest()...)
	} else {
		l.data = f.body
	}
	if l.short && (len(l.data) > ShortBytes || len(f.body) > 0) {
		r.Fail()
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

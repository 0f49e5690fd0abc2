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
	kindMessage                  // number, sender ID, tag, destinations; the data is the body
	kindDeposit                  // the same, for IDs that nobody holds, from a leaver to its heir
	kindReceipts                 // messages that were read or adopted: number, span of IDs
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
	data []byte
}

func (m *message) cost() int64 { return int64(len(m.data)) + overhead }

// receipt says that a message has left its sender's care for some of its IDs.
type receipt struct {
	no  uint64
	ids interval.Span
}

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
	f, _ := readFrame(bytes.Clone(head), body) // frame wrote what it reads
	f.at = to.at
	p.local = append(p.local, f)
}

func (p *Process) sendLedger(to ledger.Endpoint, frame []byte) {
	p.scratch = append(append(p.scratch[:0], byte(kindLedger)), frame...)
	p.send(to, p.scratch, nil)
}

func readFrame(head, body []byte) (frame, error) {
	r := wire.NewReader(head)
	f := frame{kind: kind(r.Byte()), from: ledger.Base + r.Uint(), stamp: r.Uint(), rest: r.Rest(), body: body}
	return f, r.Err()
}

func (m *message) write(w *wire.Writer) {
	w.Uint(m.no)
	w.Uint(m.from)
	w.Uint(uint64(m.tag))
	m.ids.Write(w)
}

func readMessage(r *wire.Reader, body []byte) message {
	m := message{no: r.Uint(), from: r.Uint(), tag: readTag(r), ids: interval.Read(r), data: body}
	if m.ids.Empty() {
		r.Fail()
	}
	return m
}

func readTag(r *wire.Reader) int {
	tag := r.Uint()
	if tag > math.MaxInt {
		r.Fail()
	}
	return int(tag)
}

func writeReceipts(w *wire.Writer, receipts []receipt) {
	w.Count(len(receipts))
	for _, rc := range receipts {
		w.Uint(rc.no)
		w.Uint(rc.ids.Lo)
		w.Uint(rc.ids.Hi - rc.ids.Lo)
	}
}

func readReceipts(r *wire.Reader) []receipt {
	n := r.Count()
	receipts := make([]receipt, 0, min(n, 1024)) // the count is only a claim
	for ; n > 0 && r.Err() == nil; n-- {
		no, lo := r.Uint(), r.Uint()
		hi := lo + r.Uint()
		if hi <= lo {
			r.Fail()
		}
		receipts = append(receipts, receipt{no, interval.Span{Lo: lo, Hi: hi}})
	}
	return receipts
}

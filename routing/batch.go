package routing

import (
	"encoding/binary"
	"io"
	"math"
	"time"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// A payload under inlineBytes is cheaper to copy than to write by itself.
const inlineBytes = 256

// batch is frames on their way to a link. It holds their fields, and only refers
// to long payloads, which it holds. So it can be built under a lock and written outside.
type batch struct {
	wire.Writer
	payloads []payload
	bytes    int // in the frames that have been ended
	start    int // of the frame under construction
	inside   int // where its envelope ends
	contents int // the size of the last routed frame, without its envelope
}

type payload struct {
	after int // how many of the batch's own bytes precede it
	buffer.Slice
}

func (b *batch) begin(kind frameKind) {
	b.start = len(b.Writer)
	b.Writer = append(b.Writer, byte(kind), 0, 0, 0, 0)
}

func (b *batch) end(parts ...buffer.Slice) {
	size := len(b.Writer) - b.start - frameHeaderBytes
	for _, part := range parts {
		if len(part.Bytes) < inlineBytes {
			_ = part.WriteNow(&b.Writer) // it takes all
		} else {
			part.Owner.Hold()
			b.payloads = append(b.payloads, payload{len(b.Writer), part})
		}
		size += len(part.Bytes)
	}
	binary.LittleEndian.PutUint32(b.Writer[b.start+1:], uint32(size))
	b.bytes += frameHeaderBytes + size
	b.contents = b.start + frameHeaderBytes + size - b.inside
}

// drain empties the batch into w, up to its last payload. It returns the bytes after that,
// for the caller to write before it adds another frame.
func (b *batch) drain(w io.Writer) (last []byte, err error) {
	done := 0
	for i, p := range b.payloads {
		if err == nil {
			_, err = w.Write(b.Writer[done:p.after])
		}
		if err == nil {
			err = p.WriteNow(w)
		}
		p.Owner.Release()
		done, b.payloads[i] = p.after, payload{}
	}
	last = b.Writer[done:]
	b.Writer, b.payloads, b.bytes = b.Writer[:0], b.payloads[:0], 0
	return last, err
}

// writeTo is drain for all the bytes, and for a writer that may wait.
func (b *batch) writeTo(w io.Writer) error {
	for _, p := range b.payloads {
		p.Owner.Fill()
	}
	last, err := b.drain(w)
	if err == nil {
		_, err = w.Write(last)
	}
	return err
}

func (b *batch) number(kind frameKind, n uint64) {
	b.begin(kind)
	b.Uint(n)
	b.end()
}

func (b *batch) refund(class, bytes int) {
	b.begin(frameRefund)
	b.Count(class)
	b.Count(bytes)
	b.end()
}

func (b *batch) goodbye(d goodbye, now time.Duration) {
	b.begin(frameGoodbye)
	b.Peer(d.id)
	b.Int((now - d.at).Milliseconds())
	b.Bool(d.died)
	b.end()
}

// envelope addresses a frame that may be relayed.
type envelope struct {
	from, to peer.ID
	hops     int // the relays that it has passed
}

func (b *batch) beginRouted(kind frameKind, e envelope) {
	b.begin(kind)
	b.Peer(e.from)
	b.Peer(e.to)
	b.Count(e.hops)
	b.inside = len(b.Writer)
}

func (b *batch) transit(t transit) {
	b.beginRouted(t.kind, t.envelope)
	b.end(buffer.Slice{Bytes: t.contents})
}

func readEnvelope(r *wire.Reader) envelope {
	return envelope{from: r.Peer(), to: r.Peer(), hops: readBelow(r, dsdv.MaxHops)}
}

func readBelow(r *wire.Reader, limit int) int {
	n := r.Uint()
	if n >= uint64(limit) {
		r.Fail()
		return 0
	}
	return int(n)
}

func readDuration(r *wire.Reader, unit time.Duration) time.Duration {
	n := r.Int()
	if n < 0 || n > math.MaxInt64/int64(unit) {
		r.Fail()
		return 0
	}
	return time.Duration(n) * unit
}

func (b *batch) chunk(e envelope, c flow.Chunk, parts []buffer.Slice) {
	b.beginRouted(frameChunk, e)
	b.Uint(c.Epoch)
	b.Uint(c.Round)
	b.Uint(c.Offset)
	b.Bool(c.Prompt)
	b.end(parts...)
}

func readChunk(r *wire.Reader) (flow.Chunk, []byte) {
	return flow.Chunk{Epoch: r.Uint(), Round: r.Uint(), Offset: r.Uint(), Prompt: r.Bool()}, r.Rest()
}

func (b *batch) ack(e envelope, a flow.Ack) {
	b.beginRouted(frameAck, e)
	b.Uint(a.Epoch)
	b.Uint(a.Offset)
	b.Uint(a.Gap)
	b.end()
}

func readAck(r *wire.Reader) flow.Ack {
	return flow.Ack{Epoch: r.Uint(), Offset: r.Uint(), Gap: r.Uint()}
}

func (b *batch) routes(m dsdv.Message) {
	b.begin(frameRoutes)
	b.Count(len(m.Updates))
	for _, u := range m.Updates {
		b.Peer(u.Dest)
		b.Uint(u.Seq)
		b.Count(u.Hops)
		b.Int(u.RTT.Microseconds())
	}
	b.Count(len(m.Requests))
	for _, r := range m.Requests {
		b.Peer(r.Dest)
		b.Uint(r.Seq)
	}
	b.end()
}

func readRoutes(r *wire.Reader) (m dsdv.Message) {
	updates := r.Count()
	m.Updates = make([]dsdv.Update, 0, min(updates, 1024))
	for i := updates; i > 0 && r.Err() == nil; i-- {
		m.Updates = append(m.Updates, dsdv.Update{
			Dest: r.Peer(), Seq: r.Uint(), Hops: readBelow(r, dsdv.MaxHops+1), RTT: readDuration(r, time.Microsecond),
		})
	}
	for i := r.Count(); i > 0 && r.Err() == nil; i-- {
		m.Requests = append(m.Requests, dsdv.Request{Dest: r.Peer(), Seq: r.Uint()})
	}
	return m
}

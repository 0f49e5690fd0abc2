package flow

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/phx-grid/phx/routing/buffer"
)

type message struct {
	order      Order
	head, body []byte
}

type piece struct {
	Chunk
	data []byte
}

// pair is one direction of a flow, and the path between its ends.
type pair struct {
	t        *testing.T
	encoder  Encoder
	sender   *Sender
	receiver *Receiver
	chunks   []piece
	next     Chunk // the one that follows the last
	acks     []Ack
	expected []message
	lent     []byte // what Place offers, if it is large enough
	carried  int
	now      time.Duration
}

func newPair(t *testing.T) *pair { return &pair{t: t, sender: NewSender(0), receiver: NewReceiver(0)} }

var serial atomic.Uint64

// send begins the head with a number, so that no two messages are alike.
func (p *pair) send(m message) {
	m.head = append(binary.AppendUvarint(nil, serial.Add(1)), m.head...)
	p.expected = append(p.expected, m)
	head, body := slices.Clone(m.head), buffer.Share(buffer.Clone(m.body))
	rec := Record{Order: m.order}
	p.encoder.Encode(&rec, nil, head, nil, buffer.Slice{Bytes: body.Bytes, Owner: body})
	if c := p.next; p.sender.SendAs(&p.next, &rec) {
		p.chunks, p.carried = append(p.chunks, piece{c, slices.Clone(rec.Front.Bytes)}), p.carried+len(rec.Front.Bytes)
	} else {
		p.sender.Send(&rec)
	}
	clear(head)
	body.Release()
	clear(buffer.Get(len(m.body))) // this is body, if the flow has let go of it too soon
}

func (p *pair) emit() {
	if p.sender.Ready(true) {
		c, parts := p.sender.Next(nil, true)
		var data []byte
		for _, part := range parts {
			data = append(data, part.Bytes...)
		}
		p.chunks, p.carried = append(p.chunks, piece{c, data}), p.carried+len(data)
		p.next = Chunk{Epoch: c.Epoch, Round: c.Round, Offset: c.Offset + uint64(len(data))}
	}
	if p.receiver.AckDue() {
		p.acks = append(p.acks, p.receiver.Ack())
	}
}

func (p *pair) receive(c piece) {
	if err := p.receiver.Receive(&c.Chunk, c.data, p); err != nil {
		p.t.Fatal(err)
	}
}

func (p *pair) Place(_ []byte, size int) []byte {
	if size > len(p.lent) {
		return nil
	}
	return p.lent[:size]
}

func (p *pair) Deliver(head, body []byte) {
	i := slices.IndexFunc(p.expected, func(m message) bool { return bytes.Equal(m.head, head) })
	if i < 0 || !bytes.Equal(body, p.expected[i].body) {
		p.t.Fatalf("a message of %d+%d bytes arrived that was not sent", len(head), len(body))
	}
	for _, earlier := range p.expected[:i] {
		if earlier.order.overlaps(p.expected[i].order) {
			p.t.Fatalf("a message of order %v has overtaken one of %v", p.expected[i].order, earlier.order)
		}
	}
	if p.expected = slices.Delete(p.expected, i, i+1); uintptr(unsafe.Pointer(unsafe.SliceData(body)))%8 != 0 {
		p.t.Fatalf("a body of %d bytes is not aligned", len(body))
	}
}

func (p *pair) acknowledge(a Ack) {
	if err := p.sender.ReceiveAck(a); err != nil {
		p.t.Fatal(err)
	}
}

func (p *pair) tick() {
	p.now += 100 * time.Millisecond
	if p.sender.Tick(p.now); p.receiver.Unreported() {
		p.acks = append(p.acks, p.receiver.Ack())
	}
}

// finish makes the path perfect, and demands that everything arrives.
func (p *pair) finish() {
	p.t.Helper()
	for deadline, handled := p.now+3*time.Second, p.sender.Flush(); !handled(); {
		if p.emit(); len(p.chunks)+len(p.acks) == 0 {
			if p.tick(); p.now > deadline {
				p.t.Fatalf("the flow is stuck with %d bytes", p.sender.Unacked())
			}
		}
		for _, c := range p.chunks {
			p.receive(c)
		}
		for _, a := range p.acks {
			p.acknowledge(a)
		}
		p.chunks, p.acks = nil, nil
	}
	if kept := p.sender.stream.slices.Len(); len(p.expected) > 0 || kept > 0 || p.sender.Unacked() > 0 {
		p.t.Fatalf("all is acknowledged, but %d messages are missing and %d pieces kept", len(p.expected), kept)
	}
}

// mangle takes an element out of a path, which now and then loses it, repeats
// it or lets it overtake.
func mangle[T any](rng *rand.Rand, path *[]T, arrive func(T)) {
	if len(*path) == 0 {
		return
	}
	i, fault := 0, rng.IntN(20)
	if fault == 0 {
		i = rng.IntN(len(*path))
	}
	if fault != 1 {
		arrive((*path)[i])
	}
	if fault != 2 {
		*path = slices.Delete(*path, i, i+1)
	}
}

func TestMessagesSurviveLossRepeatsAndReordering(t *testing.T) {
	noise := make([]byte, 4*MaxChunk)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng, p := rand.New(rand.NewPCG(seed, 0)), newPair(t)
			some := func() []byte {
				size := rng.IntN(1 << rng.IntN(19))
				return noise[rng.IntN(len(noise)-size):][:size]
			}
			p.sender.BulkWindow, p.lent = 1<<(12+seed%13), make([]byte, 2*MaxChunk)
			for range 1500 {
				switch roll := rng.IntN(100); {
				case roll < 10:
					first := rng.Uint64N(1 + seed*4)
					p.send(message{Order{rng.Uint64N(2), first, first + rng.Uint64N(2)}, some(), some()})
				case roll < 12:
					p.receiver.Reclaim()
					clear(p.lent)
				case roll < 40:
					p.emit()
				case roll < 75:
					mangle(rng, &p.chunks, p.receive)
				case roll < 94:
					mangle(rng, &p.acks, p.acknowledge)
				case roll < 99:
					p.tick()
				default:
					p.sender.Rewind()
				}
			}
			p.finish()
		})
	}
}

func TestASlowPeerGetsAWindowAndNoCopy(t *testing.T) {
	p := newPair(t)
	p.send(message{body: make([]byte, MaxWindow+MaxChunk)})
	for range 100 {
		for p.sender.Ready(true) {
			p.emit()
		}
		p.tick()
	}
	if p.carried != MaxWindow {
		t.Errorf("%d bytes went out unacknowledged, want %d", p.carried, MaxWindow)
	}
	if p.finish(); uint64(p.carried) != p.sender.Acked() {
		t.Errorf("%d bytes were carried for %d", p.carried, p.sender.Acked())
	}
}

func TestAShortMessageOvertakesBulkOfAnotherOrder(t *testing.T) {
	p, bulk := newPair(t), Order{First: 1, Last: 1}
	p.send(message{order: bulk, body: make([]byte, 8*pieceBytes)})
	p.emit()
	p.send(message{order: bulk})
	p.send(message{order: Order{First: 2, Last: 2}})
	p.emit()
	for _, c := range p.chunks {
		p.receive(c)
	}
	if len(p.expected) != 2 || p.expected[1].order != bulk {
		t.Errorf("after two chunks, %d messages have yet to arrive", len(p.expected))
	}
	p.finish()
}

func TestShortMessagesDoNotStarveBulk(t *testing.T) {
	p := newPair(t)
	p.sender.BulkWindow = pieceBytes
	p.send(message{body: make([]byte, 4*pieceBytes)})
	for round := 0; len(p.expected[0].body) > 0; round++ {
		for p.sender.Unsent()-p.sender.backlog.bytes < 3*MaxChunk {
			p.send(message{order: Order{Sender: 1}, head: make([]byte, 1000)})
		}
		p.emit()
		for _, c := range p.chunks {
			p.receive(c)
		}
		p.chunks = nil
		if p.acknowledge(p.receiver.Ack()); round == 100 {
			t.Fatal("the long message does not arrive")
		}
	}
}

func TestAFlushOfMoreThanAWindowNeedsNoTick(t *testing.T) {
	p := newPair(t)
	p.sender.BulkWindow = 8 * pieceBytes
	for range 13 {
		p.send(message{body: make([]byte, pieceBytes)})
	}
	p.sender.Flush()
	for p.sender.Ready(true) {
		for p.sender.Ready(true) {
			p.emit()
		}
		for _, c := range p.chunks {
			if p.receive(c); p.receiver.AckDue() {
				p.acknowledge(p.receiver.Ack())
			}
		}
		p.chunks = nil
	}
	if left := p.sender.Unacked(); left > 0 {
		t.Errorf("%d bytes wait for their acknowledgement", left)
	}
}

func TestSmallMessagesShareAChunk(t *testing.T) {
	p := newPair(t)
	for range 1000 {
		p.send(message{body: make([]byte, 32)})
	}
	if p.emit(); p.sender.Ready(true) {
		t.Error("one chunk did not take them all")
	}
	p.finish()
}

func TestALaterEpochResetsAnEarlierOne(t *testing.T) {
	p := newPair(t)
	p.receiver = NewReceiver(1)
	p.send(message{})
	p.emit()
	if p.receive(p.chunks[0]); len(p.expected) != 1 || !p.receiver.AckDue() {
		t.Fatal("an old chunk was delivered, or is not answered")
	}
	if err := p.sender.ReceiveAck(p.receiver.Ack()); !errors.Is(err, errReset) {
		t.Errorf("ReceiveAck = %v, want errReset", err)
	}
}

// transcript writes down what it is given.
type transcript struct{ strings.Builder }

func (*transcript) Place([]byte, int) []byte    { return nil }
func (t *transcript) Deliver(head, body []byte) { fmt.Fprintf(t, "%q %q;", head, body) }

func TestAnAnnouncedSizeIsNotTakenOnTrust(t *testing.T) {
	for _, tc := range []struct {
		stream  []byte
		corrupt bool
	}{
		{appendPrefix(nil, 1, MaxPart+1), true},
		{append(appendPrefix(nil, 1, MaxPart), 0), false},
		{appendPrefix(nil, MaxPart, 0), false},
		{appendPrefix(nil, 0, 1), true},
		{appendPrefix(append(appendPrefix(nil, 1, LongBody), 0), 0, LongBody+1), true},
		{bytes.Repeat(append(appendPrefix(nil, 1, LongBody), 0), 2), true},
	} {
		r := NewReceiver(0)
		if err := r.Receive(&Chunk{}, tc.stream, &transcript{}); errors.Is(err, ErrCorrupt) != tc.corrupt || cap(r.cut)+cap(r.body) > 2*earnestBytes {
			t.Errorf("%x: %v, with %d bytes allocated", tc.stream, err, cap(r.cut)+cap(r.body))
		}
	}
	p := newPair(t)
	p.send(message{body: bytes.Repeat([]byte("odd"), trustedBytes/3+1)})
	p.finish()
}

// FuzzMessagesComeBack sends a message through a flow, in chunks of any size.
func FuzzMessagesComeBack(f *testing.F) {
	f.Add([]byte("head"), []byte("body"), uint8(2))
	f.Add([]byte{}, bytes.Repeat([]byte{1}, LongBody), uint8(255))
	f.Fuzz(func(t *testing.T, head, body []byte, cut uint8) {
		p := newPair(t)
		for p.send(message{head: head, body: body}); p.sender.Ready(true); {
			p.emit()
		}
		for _, c := range p.chunks {
			for data := range slices.Chunk(c.data, int(cut)+1) {
				p.receive(piece{c.Chunk, data})
				c.Offset += uint64(len(data))
			}
		}
		if len(p.expected) > 0 {
			t.Error("it has not arrived")
		}
	})
}

// FuzzReceiver checks that the result does not depend on where a stream is cut.
func FuzzReceiver(f *testing.F) {
	f.Add([]byte("\x00\x00\x02\x03hhbbb\x00\x00\x01\x80\x10h\x01\x00h\x00\x00\x00\x02bb"))
	f.Add(bytes.Repeat([]byte{0xff}, 20))
	f.Fuzz(func(t *testing.T, stream []byte) {
		run := func(size int) string {
			r, log := NewReceiver(0), &transcript{}
			for part := range slices.Chunk(stream, size) {
				if err := r.Receive(&Chunk{Offset: r.handled}, part, log); err != nil {
					return log.String() + err.Error()
				}
			}
			return log.String()
		}
		if whole, bytewise := run(len(stream)+1), run(1); whole != bytewise {
			t.Errorf("whole: %q, byte by byte: %q", whole, bytewise)
		}
	})
}

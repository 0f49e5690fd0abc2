package flow

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/phx-grid/phx/internal/wire/buffer"
)

type message struct {
	channel    uint8
	head, body []byte
}

type piece struct {
	Chunk
	data []byte
}

// pair is one direction of a flow, and the path between its ends.
type pair struct {
	t                *testing.T
	sender, receiver *Flow
	assembler        Assembler
	chunks           []piece
	acks             []Ack
	expected         []message
	carried          int
	now              time.Duration
}

func newPair(t *testing.T) *pair { return &pair{t: t, sender: New(0), receiver: New(0)} }

func (p *pair) send(m message) {
	p.expected = append(p.expected, m)
	head := slices.Clone(m.head)
	body := buffer.Clone(m.body)
	p.sender.Send(m.channel, head, body)
	clear(head)
	p.sender.Recycle(body)
	clear(buffer.Get(len(body))) // this is body, if the flow has let go of it too soon
}

func (p *pair) emit() {
	if p.sender.Ready() {
		c, parts := p.sender.Next(nil)
		p.chunks = append(p.chunks, piece{c, slices.Concat(parts...)})
		p.sender.Written()
		p.carried += len(p.chunks[len(p.chunks)-1].data)
	}
	if p.receiver.AckDue() {
		a, _ := p.receiver.NextAck()
		p.acks = append(p.acks, a)
	}
}

func (p *pair) receive(c piece) {
	fresh, err := p.receiver.Receive(c.Chunk, c.data)
	if err == nil {
		err = p.assembler.Feed(fresh, p.check)
	}
	if err != nil {
		p.t.Fatal(err)
	}
	p.receiver.Handled(c.Chunk)
}

func (p *pair) check(channel uint8, head, body []byte) {
	if len(p.expected) == 0 {
		p.t.Fatal("a message arrived that was not sent")
	}
	want := p.expected[0]
	p.expected = p.expected[1:]
	if channel != want.channel || !bytes.Equal(head, want.head) || !bytes.Equal(body, want.body) {
		p.t.Fatalf("got a message of %d+%d bytes in place of one of %d+%d", len(head), len(body), len(want.head), len(want.body))
	}
	if cap(body) != len(body) || uintptr(unsafe.Pointer(unsafe.SliceData(body)))%8 != 0 {
		p.t.Fatalf("a body of %d bytes is not exactly sized and aligned", len(body))
	}
}

func (p *pair) acknowledge(a Ack) {
	if err := p.sender.ReceiveAck(a); err != nil {
		p.t.Fatal(err)
	}
}

func (p *pair) tick() {
	p.now += 100 * time.Millisecond
	p.sender.Tick(p.now)
	p.receiver.Tick(p.now)
}

// finish makes the path perfect, and demands that everything arrives.
func (p *pair) finish() {
	p.t.Helper()
	for deadline := p.now + 3*time.Second; p.sender.Acked() < p.sender.Queued(); {
		if p.emit(); len(p.chunks)+len(p.acks) == 0 {
			if p.tick(); p.now > deadline {
				p.t.Fatalf("the flow is stuck at %d of %d", p.sender.Acked(), p.sender.Queued())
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
	if len(p.expected) > 0 || len(p.sender.queue.pieces) > 0 {
		p.t.Fatalf("all is acknowledged, but %d messages are missing and %d pieces kept", len(p.expected), len(p.sender.queue.pieces))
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
			for range 1500 {
				switch roll := rng.IntN(100); {
				case roll < 10:
					p.send(message{uint8(roll), some(), some()})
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
	p.send(message{body: make([]byte, window+MaxChunk)})
	for range 100 {
		for p.sender.Ready() {
			p.emit()
		}
		p.tick()
	}
	if p.carried != window {
		t.Errorf("%d bytes went out unacknowledged, want %d", p.carried, window)
	}
	p.finish()
	if uint64(p.carried) != p.sender.Queued() {
		t.Errorf("%d bytes were carried for %d", p.carried, p.sender.Queued())
	}
}

func TestAChunkIsSafeUntilItIsWritten(t *testing.T) {
	f, want := New(0), bytes.Repeat([]byte{7}, CopyBelow)
	body := buffer.Clone(want)
	f.Send(0, nil, body)
	_, parts := f.Next(nil)
	if err := f.ReceiveAck(Ack{Offset: f.Queued()}); err != nil {
		t.Fatal(err)
	}
	f.Recycle(body)
	if clear(buffer.Get(len(body))); !bytes.Equal(parts[1], want) {
		t.Error("the body was used again while a link had it")
	}
	if f.Written(); len(f.queue.retired) > 0 {
		t.Error("the body is still kept")
	}
}

func TestSmallMessagesShareAChunk(t *testing.T) {
	p := newPair(t)
	for i := range 1000 {
		p.send(message{head: []byte{byte(i)}, body: make([]byte, 32)})
	}
	if p.emit(); p.sender.Ready() {
		t.Error("one chunk did not take them all")
	}
	p.finish()
}

func TestALaterEpochResetsAnEarlierOne(t *testing.T) {
	old, fresh := New(0), New(1)
	old.Send(0, []byte("stale"), nil)
	c, parts := old.Next(nil)
	if data, err := fresh.Receive(c, parts[0]); len(data) > 0 || err != nil {
		t.Fatalf("Receive of an old chunk = %q, %v", data, err)
	}
	a, _ := fresh.NextAck()
	if err := old.ReceiveAck(a); !errors.Is(err, errReset) {
		t.Errorf("ReceiveAck = %v, want errReset", err)
	}
}

func TestAnAnnouncedSizeIsNotTakenOnTrust(t *testing.T) {
	var a Assembler
	if err := a.Feed(appendPrefix(nil, 0, 0, MaxPart+1), nil); !errors.Is(err, ErrCorrupt) || a.body.bytes != nil {
		t.Errorf("over the limit: %v, with %d bytes allocated", err, cap(a.body.bytes))
	}
	a = Assembler{}
	if err := a.Feed(appendPrefix(nil, 0, MaxPart, MaxPart), nil); err != nil || cap(a.head.bytes)+cap(a.body.bytes) > 2*earnestBytes {
		t.Errorf("at the limit: %v, with %d bytes allocated", err, cap(a.head.bytes)+cap(a.body.bytes))
	}

	a = Assembler{}
	want := bytes.Repeat([]byte("odd"), trustedBytes/3+1)
	var got []byte
	for chunk := range slices.Chunk(append(appendPrefix(nil, 0, 0, len(want)), want...), MaxChunk) {
		if err := a.Feed(chunk, func(_ uint8, _, body []byte) { got = body }); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(got, want) {
		t.Errorf("a large body arrived as %d other bytes", len(got))
	}
}

// FuzzMessagesComeBack sends a message through a flow, in chunks of any size.
func FuzzMessagesComeBack(f *testing.F) {
	f.Add(uint8(1), []byte("head"), []byte("body"), uint8(2))
	f.Add(uint8(0), []byte{}, bytes.Repeat([]byte{1}, CopyBelow), uint8(255))
	f.Fuzz(func(t *testing.T, channel uint8, head, body []byte, cut uint8) {
		sender := New(0)
		sender.Send(channel, head, body)
		var a Assembler
		arrived := 0
		for sender.Ready() {
			_, parts := sender.Next(nil)
			for data := range slices.Chunk(slices.Concat(parts...), int(cut)+1) {
				err := a.Feed(data, func(c uint8, h, b []byte) {
					if arrived++; c != channel || !bytes.Equal(h, head) || !bytes.Equal(b, body) {
						t.Errorf("got %d %q %q", c, h, b)
					}
				})
				if err != nil {
					t.Fatal(err)
				}
			}
		}
		if arrived != 1 {
			t.Errorf("%d messages arrived", arrived)
		}
	})
}

// FuzzAssembler checks that the result does not depend on where a stream is cut.
func FuzzAssembler(f *testing.F) {
	f.Add([]byte("\x01\x02\x03hhbbb\x00\x00\x00\x02\x01\x00h"))
	f.Add(bytes.Repeat([]byte{0xff}, 20))
	f.Fuzz(func(t *testing.T, stream []byte) {
		run := func(size int) (log string) {
			var a Assembler
			for part := range slices.Chunk(stream, size) {
				err := a.Feed(part, func(channel uint8, head, body []byte) { log += fmt.Sprintf("%d %q %q;", channel, head, body) })
				if err != nil {
					return log + err.Error()
				}
			}
			return log
		}
		if whole, bytewise := run(len(stream)+1), run(1); whole != bytewise {
			t.Errorf("whole: %q, byte by byte: %q", whole, bytewise)
		}
	})
}

// A faulty peer can change shared memory after a prefix was found incomplete, and
// before it is copied. The assembler is then left with more than a whole one.
func TestAPrefixThatHasChangedIsCorrupt(t *testing.T) {
	a := Assembler{prefix: []byte{0, 0, 0, 0x80}}
	err := a.Feed([]byte{0}, func(uint8, []byte, []byte) { t.Error("a message was delivered") })
	if !errors.Is(err, ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

// Package flow makes a reliable stream of messages between two nodes out of paths
// that may lose, repeat or reorder what they carry. Its [Sender] and [Receiver] are
// state machines, with no socket, clock or goroutine.
//
// A message is written once, as a [Record], by whoever sends it. A Sender lays records
// end to end in a stream of numbered bytes, without copying them, and cuts the stream
// into chunks. A Receiver accepts chunks only in order, and hands their messages on.
//
// Paths are made of reliable links, so chunks go missing only when a path
// changes, and then many do. The sender therefore goes back to the first
// unacknowledged byte, and only on evidence: a timeout sends an empty chunk, to
// which the receiver answers whether there is a gap. A slow peer costs no copy.
//
// A long body enters the stream piece by piece, as the path takes it, and short
// messages go between the pieces (backlog.go).
package flow

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/phx-grid/phx/routing/buffer"
)

const (
	// MaxPart is the most bytes in a message's head, and in its body.
	MaxPart = 1<<30 + 1<<24
	// LongBody is the size from which a body is bulk. A shorter one is cheaper to copy than to track.
	LongBody = 2 << 10

	// Each item of the stream begins with two bytes. For a message without a body, they are
	// the size of its head, which follows. Or they are zero, and two varints follow: the sizes
	// of a head and of a body. Then comes the head, and the body unless it is long. An item
	// with no head is the next piece of the latest long body.
	shortPrefix = 2
	maxPrefix   = shortPrefix + 2*binary.MaxVarintLen32

	// minBlock and maxBlock bound the buffers that records share.
	minBlock, maxBlock = 1 << 10, 64 << 10
)

// ErrCorrupt reports a stream that is not made of messages.
var ErrCorrupt = errors.New("the flow is corrupt")

// Record is a message as a stream carries it.
type Record struct {
	// Front is the prefix, the head, and a body that is not long.
	Front buffer.Slice
	// Bulk is a long body.
	Bulk  buffer.Slice
	Order Order
}

// Order says which earlier messages a message may not overtake: those of the same
// Sender whose ranges, from First to Last, overlap its own.
type Order struct{ Sender, First, Last uint64 }

// InOrder is the order of a message that stays behind all earlier ones of a sender, and ahead of all later ones.
func InOrder(sender uint64) Order { return Order{sender, 0, math.MaxUint64} }

// Hold keeps the record's memory from ever being used again, for one who keeps a copy of the Record.
func (r *Record) Hold() {
	r.Front.Owner.Hold()
	r.Bulk.Owner.Hold()
}

// Open returns the message in a record, without a copy.
func (r *Record) Open() (head, body []byte) {
	headLen, _, start, _ := readPrefix(r.Front.Bytes) // an Encoder has written it
	if head, body = r.Front.Bytes[start:][:headLen], r.Front.Bytes[start+headLen:]; len(r.Bulk.Bytes) > 0 {
		body = r.Bulk.Bytes
	}
	return head, body
}

// Encoder writes records one after the other into buffers that they share. The zero Encoder is ready.
type Encoder struct {
	block      *buffer.Shared
	used, size int
}

// Encode sets r's Front and Bulk. The head is the three parts together, and must not be empty.
// r is valid until the next call, unless its owners are held.
func (e *Encoder) Encode(r *Record, address, fields, data []byte, body buffer.Slice) {
	headLen := len(address) + len(fields) + len(data)
	if headLen > MaxPart || len(body.Bytes) > MaxPart {
		panic(fmt.Sprintf("flow: a message of %d+%d bytes exceeds MaxPart", headLen, len(body.Bytes)))
	}
	short := body.Bytes
	if r.Bulk = (buffer.Slice{}); len(short) >= LongBody {
		r.Bulk, short = body, nil
	}
	size, b := maxPrefix+headLen+len(short), []byte(nil)
	if size <= maxBlock/4 { // a quiet sender would keep a larger block for ever
		b = e.Begin(size, 0)[:0]
	}
	b = append(append(append(append(appendPrefix(b, headLen, len(body.Bytes)), address...), fields...), data...), short...)
	if r.Front = (buffer.Slice{Bytes: b}); size <= maxBlock/4 {
		r.Front.Owner, e.used = e.block, e.used+len(b)
	}
}

// Begin starts a message that has no body, for a caller that appends up to size bytes
// of head in place, and then calls [Encoder.End].
//
// backlog is how many of the encoder's bytes are still in use. A buffer is about that large,
// so a quiet sender holds little.
func (e *Encoder) Begin(size, backlog int) []byte {
	if size+shortPrefix > e.size-e.used {
		e.nextBlock(max(backlog, 4*size))
	}
	return e.block.Bytes[e.used : e.used+shortPrefix]
}

// End is Encode for the head that was appended to what Begin returned.
func (e *Encoder) End(r *Record, b []byte) {
	binary.LittleEndian.PutUint16(b, uint16(len(b)-shortPrefix))
	r.Front, e.used = buffer.Slice{Bytes: b, Owner: e.block}, e.used+len(b)
}

func (e *Encoder) nextBlock(want int) {
	for e.size = minBlock; e.size < min(want, maxBlock); {
		e.size *= 4
	}
	e.block.Release()
	e.block, e.used = buffer.Share(buffer.Get(e.size)), 0
}

func appendPrefix(b []byte, headLen, bodyLen int) []byte {
	if bodyLen == 0 && headLen <= math.MaxUint16 {
		return binary.LittleEndian.AppendUint16(b, uint16(headLen))
	}
	return binary.AppendUvarint(binary.AppendUvarint(append(b, 0, 0), uint64(headLen)), uint64(bodyLen))
}

// readPrefix returns size 0 if b ends before the prefix does.
func readPrefix(b []byte) (headLen, bodyLen, size int, err error) {
	if size = shortPrefix; len(b) < size {
		return 0, 0, 0, nil
	} else if n := binary.LittleEndian.Uint16(b); n > 0 {
		return int(n), 0, size, nil
	}
	var lengths [2]int
	for i := range lengths {
		v, n := binary.Uvarint(b[size:min(len(b), maxPrefix)])
		if n == 0 && len(b) < maxPrefix {
			return 0, 0, 0, nil
		}
		if n <= 0 {
			return 0, 0, 0, fmt.Errorf("%w: a message's length is no number", ErrCorrupt)
		}
		if v > MaxPart {
			return 0, 0, 0, fmt.Errorf("%w: a message announces %d bytes, and the limit is %d", ErrCorrupt, v, MaxPart)
		}
		lengths[i], size = int(v), size+n
	}
	return lengths[0], lengths[1], size, nil
}

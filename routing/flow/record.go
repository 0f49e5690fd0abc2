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

	"github.com/phx-grid/phx/internal/wire/buffer"
)

const (
	// MaxPart is the most bytes in a message's head, and in its body.
	MaxPart = 1<<30 + 1<<24
	// LongBody is the size from which a body is bulk. A shorter one is cheaper to copy than to track.
	LongBody = 2 << 10

	// maxPrefix bounds the two varints that begin each item of the stream: the sizes of a
	// head and of a body. The head follows, and then the body, unless it is long. An item
	// with no head is the next piece of the latest long body.
	maxPrefix = 2 * binary.MaxVarintLen32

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
	if head, body, _ = Cut(r.Front.Bytes); len(r.Bulk.Bytes) > 0 {
		body = r.Bulk.Bytes
	}
	return head, body
}

// Cut returns the head and the short body of the first of some Fronts that lie end to end, and that Front's size.
func Cut(fronts []byte) (head, body []byte, size int) {
	headLen, bodyLen, start, _ := readPrefix(fronts) // an Encoder has written it
	if size = start + headLen; bodyLen < LongBody {
		size += bodyLen
	}
	return fronts[start : start+headLen], fronts[start+headLen : size], size
}

// Encoder writes records one after the other into buffers that they share. The zero Encoder is ready.
type Encoder struct {
	block *buffer.Shared
	used  int
}

// Encode sets r's Front and Bulk. The head is the three parts together, and must not be empty.
// r is valid until the next call, unless its owners are held.
//
// backlog is how many of the encoder's bytes are still in use. A buffer is about that large,
// so a quiet sender holds little.
func (e *Encoder) Encode(r *Record, backlog int, address, fields, data []byte, body buffer.Slice) {
	headLen := len(address) + len(fields) + len(data)
	if headLen > MaxPart || len(body.Bytes) > MaxPart {
		panic(fmt.Sprintf("flow: a message of %d+%d bytes exceeds MaxPart", headLen, len(body.Bytes)))
	}
	short := body.Bytes
	if r.Bulk = (buffer.Slice{}); len(short) >= LongBody {
		r.Bulk, short = body, nil
	}
	b := appendPrefix(e.room(maxPrefix+headLen+len(short), backlog), headLen, len(body.Bytes))
	b = append(append(b, address...), fields...)
	if len(data) > 0 {
		b = append(b, data...)
	}
	if len(short) > 0 {
		b = append(b, short...)
	}
	e.wrote(&r.Front, b)
}

// room returns an empty slice with room for n bytes, to be filled and given to wrote.
func (e *Encoder) room(n, backlog int) []byte {
	if e.block == nil || n > len(e.block.Bytes)-e.used {
		size := minBlock
		for size < maxBlock && size < max(backlog, 4*n) {
			size *= 4
		}
		if n > size {
			return make([]byte, 0, n) // a quiet sender would keep so large a block for ever
		}
		e.block.Release()
		e.block, e.used = buffer.Share(buffer.Get(size)), 0
	}
	return e.block.Bytes[e.used:e.used]
}

func (e *Encoder) wrote(s *buffer.Slice, b []byte) {
	if s.Bytes, s.Owner = b, nil; cap(b) <= maxBlock {
		s.Owner, e.used = e.block, e.used+len(b)
	}
}

func appendPrefix(b []byte, headLen, bodyLen int) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(b, uint64(headLen)), uint64(bodyLen))
}

// readPrefix returns size 0 if b ends before the prefix does.
func readPrefix(b []byte) (headLen, bodyLen, size int, err error) {
	if len(b) >= 2 {
		if h, n := b[0], b[1]; h|n < 0x80 { // as for most small messages
			return int(h), int(n), 2, nil
		}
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

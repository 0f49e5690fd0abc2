package flow

import (
	"encoding/binary"
	"fmt"

	"github.com/phx-grid/phx/routing/buffer"
)

// A body of up to trustedBytes is allocated when it is announced. A larger one
// must first bring earnestBytes, so that a few stray bytes cannot cost a gigabyte.
const (
	trustedBytes = 16 << 20
	earnestBytes = 1 << 20
)

// Handler takes the messages of a flow. A head is valid during the call only.
type Handler interface {
	// Place returns memory of the given size for a long body that is about to come, or nil.
	Place(head []byte, size int) []byte
	// Deliver takes a message. body is nil if it is empty. Otherwise it is what Place returned,
	// or else the handler's for good, and aligned to 8 bytes.
	Deliver(head, body []byte)
}

// Receiver is the receiving end of one direction. It is not safe for concurrent use.
type Receiver struct {
	epoch             uint64
	handled, reported uint64 // offsets in the stream
	gap               uint64
	ackDue            bool

	cut []byte // the start of an item that a chunk has cut short, unless that is a piece

	// The long message under way, if size is not 0, and how much of its present piece is yet to come.
	head, body  []byte
	size, piece int
	placed      bool
}

// NewReceiver returns the other end of [NewSender].
func NewReceiver(epoch uint64) *Receiver { return &Receiver{epoch: epoch} }

// Receive takes a chunk, and hands on the messages that it completes.
func (r *Receiver) Receive(c *Chunk, data []byte, h Handler) error {
	switch {
	case c.Epoch != r.epoch:
		r.ackDue = true // tells the peer of the reset
		return checkEpoch(c.Epoch, r.epoch)
	case c.Offset > r.handled:
		r.gap, r.ackDue = max(r.gap, c.Round), true
		return nil
	}
	data = data[min(r.handled-c.Offset, uint64(len(data))):]
	r.handled += uint64(len(data))
	r.ackDue = r.ackDue || c.Prompt || len(data) == 0 // after a repeat, the sender lacks an acknowledgement
	for len(data) > 0 {
		if r.piece == 0 && len(r.cut) == 0 && len(data) > shortPrefix {
			if n := shortPrefix + int(binary.LittleEndian.Uint16(data)); n > shortPrefix && n <= len(data) { // most messages
				h.Deliver(data[shortPrefix:n], nil)
				data = data[n:]
				continue
			}
		}
		n, err := r.take(data, h)
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

// take handles the start of data, and returns how much of it.
func (r *Receiver) take(data []byte, h Handler) (n int, err error) {
	switch {
	case r.piece > 0:
		return r.takePiece(data, h), nil
	case len(r.cut) > 0:
		return r.completeItem(data, h)
	}
	if n, err = r.takeItem(data, h); n > len(data) {
		r.cut, n = append(r.cut, data...), len(data)
	}
	return n, err
}

// takeItem handles the item at the start of b, up to the bytes of a piece, and returns its
// size. If that is more than b has, it is a lower bound, and nothing has been handled.
func (r *Receiver) takeItem(b []byte, h Handler) (size int, err error) {
	headLen, bodyLen, start, err := readPrefix(b)
	if size = start + headLen; headLen > 0 && bodyLen < LongBody {
		size += bodyLen
	}
	switch {
	case start == 0:
		return len(b) + 1, err
	case size > len(b):
	case headLen > 0 && bodyLen < LongBody:
		h.Deliver(b[start:start+headLen], buffer.Clone(b[start+headLen:size]))
	case headLen > 0 && r.size == 0:
		r.beginBody(b[start:size], bodyLen, h)
	case headLen == 0 && bodyLen > 0 && bodyLen <= r.size-len(r.body):
		r.piece = bodyLen
	default:
		return 0, fmt.Errorf("%w: the pieces of a body do not add up", ErrCorrupt)
	}
	return size, nil
}

// completeItem adds to an item that was cut short, and returns how much of data it has taken.
func (r *Receiver) completeItem(data []byte, h Handler) (taken int, err error) {
	for {
		size, err := r.takeItem(r.cut, h)
		if size <= len(r.cut) || err != nil {
			if r.cut = r.cut[:0]; cap(r.cut) > MaxChunk {
				r.cut = nil // too rare to keep
			}
			return taken, err
		}
		if taken == len(data) {
			return taken, nil
		}
		n := min(size-len(r.cut), len(data)-taken)
		r.cut, taken = append(r.cut, data[taken:taken+n]...), taken+n
	}
}

func (r *Receiver) beginBody(head []byte, size int, h Handler) {
	r.head, r.size = append(r.head[:0], head...), size
	r.body = h.Place(r.head, size)
	switch r.placed = r.body != nil; {
	case r.placed:
		r.body = r.body[:0]
	case size > trustedBytes:
		r.body = make([]byte, 0, earnestBytes)
	default:
		r.body = buffer.Get(size)[:0]
	}
}

func (r *Receiver) takePiece(data []byte, h Handler) (taken int) {
	have, taken := len(r.body), min(r.piece, len(data))
	if have+taken > cap(r.body) {
		r.moveBody()
	}
	r.body = r.body[:have+taken]
	r.piece -= buffer.Copy(r.body[have:], data)
	if body := r.body; len(body) == r.size {
		r.body, r.size, r.placed = nil, 0, false
		if h.Deliver(r.head, body); cap(r.head) > MaxChunk {
			r.head = nil
		}
	}
	return taken
}

// Reclaim ends the use of the memory that [Handler.Place] gave for the body under way, if it gave any.
func (r *Receiver) Reclaim() {
	if r.placed {
		r.moveBody()
	}
}

func (r *Receiver) moveBody() { r.body, r.placed = append(buffer.Get(r.size)[:0], r.body...), false }

// AckDue reports whether an acknowledgement should go out now.
func (r *Receiver) AckDue() bool { return r.ackDue }

// Unreported reports whether one should go out at the next tick.
func (r *Receiver) Unreported() bool { return r.reported < r.handled }

// Ack returns an acknowledgement, which counts as sent.
func (r *Receiver) Ack() Ack {
	a := Ack{Epoch: r.epoch, Offset: r.handled, Gap: r.gap}
	r.reported, r.gap, r.ackDue = r.handled, 0, false
	return a
}

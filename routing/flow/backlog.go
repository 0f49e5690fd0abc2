package flow

import (
	"slices"

	"github.com/phx-grid/phx/routing/buffer"
)

const (
	// pieceBytes is how much of a long body enters the stream at a time.
	pieceBytes = 64 << 10
	// maxRanges is how many ranges a backlog keeps apart before it merges those of a sender.
	maxRanges = 32
)

// backlog is the records that have yet to enter the stream: those with long bodies,
// and those that may not overtake one of them.
type backlog struct {
	records        buffer.Queue[Record]
	pushed, popped uint64
	bytes          int
	ranges         []blockedRange
}

// blockedRange is the orders that must wait until so many records have been popped.
type blockedRange struct {
	Order
	until uint64
}

func (a Order) overlaps(b Order) bool {
	return a.Sender == b.Sender && a.First <= b.Last && b.First <= a.Last
}

// blocks reports whether a record of that order must stay behind one of the backlog's.
func (b *backlog) blocks(o Order) bool {
	return slices.ContainsFunc(b.ranges, func(r blockedRange) bool { return r.until > b.popped && r.overlaps(o) })
}

func (b *backlog) push(r *Record) {
	r.Hold()
	b.records.Push(*r)
	b.pushed++
	b.bytes += len(r.Front.Bytes) + len(r.Bulk.Bytes)

	o := r.Order
	b.ranges = slices.DeleteFunc(b.ranges, func(old blockedRange) bool { return old.until <= b.popped || old.Order == o })
	if len(b.ranges) >= maxRanges { // a wider range only lets less overtake
		if i := slices.IndexFunc(b.ranges, func(old blockedRange) bool { return old.Sender == o.Sender }); i >= 0 {
			o.First, o.Last = min(o.First, b.ranges[i].First), max(o.Last, b.ranges[i].Last)
			b.ranges = slices.Delete(b.ranges, i, i+1)
		}
	}
	b.ranges = append(b.ranges, blockedRange{o, b.pushed})
}

// feed moves about a piece's worth of records to the stream. It stops at the end of a body of
// several pieces, and reports that, since its memory is worth freeing soon. So the next message
// begins in a later chunk, when its receiver may be waiting for it.
func (b *backlog) feed(stream *stream) (ended bool) {
	for start := stream.bytes; b.records.Len() > 0 && stream.bytes-start < pieceBytes && !ended; {
		r := &b.records.Items()[0]
		begun := len(r.Front.Bytes) == 0
		if !begun {
			b.move(stream, &r.Front, len(r.Front.Bytes))
		}
		if n := min(len(r.Bulk.Bytes), pieceBytes); n > 0 {
			stream.push(&buffer.Slice{Bytes: piecePrefix(n)})
			b.move(stream, &r.Bulk, n)
		}
		if len(r.Bulk.Bytes) == 0 {
			b.records.Pop()
			b.popped++
			ended = begun
		}
	}
	return ended
}

var wholePiecePrefix = appendPrefix(nil, 0, pieceBytes)

func piecePrefix(size int) []byte {
	if size == pieceBytes {
		return wholePiecePrefix
	}
	return appendPrefix(nil, 0, size)
}

// move moves the first n bytes of s to the stream.
func (b *backlog) move(stream *stream, s *buffer.Slice, n int) {
	stream.push(&buffer.Slice{Bytes: s.Bytes[:n], Owner: s.Owner})
	b.bytes -= n
	if s.Bytes = s.Bytes[n:]; len(s.Bytes) == 0 {
		s.Owner.Release()
	}
}

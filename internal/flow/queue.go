package flow

const (
	// copyBelow is the size under which a body is cheaper to copy than to track.
	copyBelow = 2 << 10
	// minBlock and maxBlock bound the blocks that small writes share. A block is
	// as large as the backlog, so a quiet flow holds little.
	minBlock = 1 << 10
	maxBlock = 64 << 10
)

// queue is the unacknowledged part of a stream, with a cursor.
//
// Blocks are never reused, because a link may still be writing a chunk that has
// been acknowledged over another path.
type queue struct {
	pieces           [][]byte
	start, next, end uint64 // offsets in the stream
	index, within    int    // where next is in pieces

	spare []byte // the empty rest of the latest block
	open  bool   // whether spare directly follows the last piece
}

// copy appends a copy of b.
func (q *queue) copy(b []byte) {
	if len(b) == 0 {
		return
	}
	if len(b) > cap(q.spare) {
		size := int(min(max(q.end-q.start, minBlock), maxBlock))
		q.spare, q.open = make([]byte, 0, max(size, len(b))), false
	}
	written := append(q.spare, b...) //nolint:gocritic // spare moves past what was written, below
	q.spare = written[len(b):]
	if cap(written) > maxBlock {
		q.spare = nil // it would keep a large block alive
	}
	if q.open {
		last := &q.pieces[len(q.pieces)-1]
		*last = (*last)[:len(*last)+len(b)]
	} else {
		q.pieces, q.open = append(q.pieces, written), true
	}
	q.end += uint64(len(b))
}

// keep appends b, without a copy unless it is small.
func (q *queue) keep(b []byte) {
	if len(b) < copyBelow {
		q.copy(b)
		return
	}
	q.pieces, q.open = append(q.pieces, b), false
	q.end += uint64(len(b))
}

// read appends the n bytes at the cursor to parts, and moves past them.
func (q *queue) read(parts [][]byte, n int) [][]byte {
	q.next += uint64(n)
	for n > 0 {
		rest := q.pieces[q.index][q.within:]
		if len(rest) == 0 {
			q.index, q.within = q.index+1, 0
			continue
		}
		rest = rest[:min(n, len(rest))]
		parts = append(parts, rest)
		q.within += len(rest)
		n -= len(rest)
	}
	return parts
}

func (q *queue) rewind() { q.next, q.index, q.within = q.start, 0, 0 }

// release forgets the bytes before offset.
func (q *queue) release(offset uint64) {
	for n := offset - q.start; n > 0; {
		first := q.pieces[0]
		if n < uint64(len(first)) {
			q.pieces[0] = first[n:]
			if q.index == 0 {
				q.within -= int(n)
			}
			break
		}
		n -= uint64(len(first))
		q.pieces[0] = nil
		q.pieces = q.pieces[1:]
		q.index--
	}
	q.start = offset
	if len(q.pieces) == 0 {
		q.open = false
	}
	if q.next <= offset {
		q.rewind()
	}
}

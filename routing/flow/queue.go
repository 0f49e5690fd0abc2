package flow

import "github.com/phx-grid/phx/internal/wire/buffer"

const (
	// CopyBelow is the size under which a body is cheaper to copy than to track.
	CopyBelow = 2 << 10
	// minBlock and maxBlock bound the blocks that small writes share. A block is
	// as large as the backlog, so a quiet flow holds little.
	minBlock = 1 << 10
	maxBlock = 64 << 10
)

// queue is the unacknowledged part of a stream, with a cursor.
type queue struct {
	pieces           [][]byte
	start, next, end uint64 // offsets in the stream
	index, within    int    // where next is in pieces

	block   []byte // the latest, as far as it is used
	open    bool   // whether the last piece ends where block does
	retired []retiree
}

// retiree is a buffer that no piece beyond an offset lies in.
type retiree struct {
	buffer []byte
	end    uint64
}

// room returns an empty slice with room for n bytes, to be filled and given to wrote.
func (q *queue) room(n int) []byte {
	if n > cap(q.block)-len(q.block) {
		q.retireBlock()
		size := minBlock
		for size < maxBlock && uint64(size) < q.end-q.start {
			size *= 4
		}
		q.block = buffer.Get(max(size, n))[:0]
	}
	return q.block[len(q.block):]
}

func (q *queue) wrote(b []byte) {
	q.block = q.block[:len(q.block)+len(b)]
	if q.open {
		last := &q.pieces[len(q.pieces)-1]
		*last = (*last)[:len(*last)+len(b)]
	} else {
		q.pieces, q.open = append(q.pieces, b), true
	}
	q.end += uint64(len(b))
	if cap(q.block) > maxBlock {
		q.retireBlock() // a quiet flow would hold it for ever
	}
}

// keep appends b without a copy.
func (q *queue) keep(b []byte) {
	q.pieces, q.open = append(q.pieces, b), false
	q.end += uint64(len(b))
}

func (q *queue) retireBlock() {
	if q.block != nil {
		q.retire(q.block)
	}
	q.block, q.open = nil, false
}

func (q *queue) retire(b []byte) { q.retired = append(q.retired, retiree{b, q.end}) }

// reclaim frees the retired buffers that the peer has all of.
func (q *queue) reclaim() {
	n := 0
	for ; n < len(q.retired) && q.retired[n].end <= q.start; n++ {
		buffer.Put(q.retired[n].buffer)
	}
	if n > 0 {
		q.retired = dropFirst(q.retired, n)
	}
}

// dropFirst moves the rest of s to its front if that is cheap, so that a queue which
// is drained as fast as it is filled stays in one array.
func dropFirst[T any](s []T, n int) []T {
	if len(s)-n > 16*n {
		clear(s[:n])
		return s[n:]
	}
	rest := copy(s, s[n:])
	clear(s[rest:])
	return s[:rest]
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
	n, whole := offset-q.start, 0
	for ; n > 0 && n >= uint64(len(q.pieces[whole])); whole++ {
		n -= uint64(len(q.pieces[whole]))
	}
	q.pieces, q.index = dropFirst(q.pieces, whole), q.index-whole
	if n > 0 {
		q.pieces[0] = q.pieces[0][n:]
		if q.index == 0 {
			q.within -= int(n)
		}
	}
	q.start = offset
	if len(q.pieces) == 0 {
		q.open = false
	}
	if q.next <= offset {
		q.rewind()
	}
}

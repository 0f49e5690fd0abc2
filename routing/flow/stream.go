package flow

import "github.com/phx-grid/phx/routing/buffer"

// stream is a queue of bytes that stay where they were written, with a cursor.
type stream struct {
	slices buffer.Queue[buffer.Slice]
	bytes  int
	// The cursor is within bytes after the start of slice number index. That may be beyond the slice's end.
	index, within int
}

// push appends s, and holds its owner. Bytes that follow the last slice in its buffer extend it.
func (q *stream) push(s *buffer.Slice) {
	q.bytes += len(s.Bytes)
	if all := q.slices.Items(); len(all) > 0 {
		last := &all[len(all)-1]
		if n := len(last.Bytes); s.Owner != nil && last.Owner == s.Owner && cap(last.Bytes) > n && &last.Bytes[:n+1][n] == &s.Bytes[0] {
			last.Bytes = last.Bytes[:n+len(s.Bytes)]
			return
		}
	}
	s.Owner.Hold()
	q.slices.Push(*s)
}

// read appends the n bytes at the cursor to parts, and moves past them.
func (q *stream) read(parts []buffer.Slice, n int) []buffer.Slice {
	for all := q.slices.Items(); n > 0; {
		s := &all[q.index]
		if size := min(n, len(s.Bytes)-q.within); size <= 0 {
			q.index, q.within = q.index+1, q.within-len(s.Bytes)
		} else {
			parts = append(parts, buffer.Slice{Bytes: s.Bytes[q.within:][:size], Owner: s.Owner})
			q.within, n = q.within+size, n-size
		}
	}
	return parts
}

// drop removes the first n bytes. If the cursor is among them, it moves to their end.
func (q *stream) drop(n int) {
	for q.bytes -= n; n > 0; {
		first := &q.slices.Items()[0]
		if q.index == 0 {
			q.within = max(0, q.within-min(n, len(first.Bytes)))
		}
		if n < len(first.Bytes) {
			first.Bytes = first.Bytes[n:]
			return
		}
		n, q.index = n-len(first.Bytes), max(0, q.index-1)
		q.slices.Pop().Owner.Release()
	}
}

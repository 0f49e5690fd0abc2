package cellexec

import (
	"bytes"
	"math/bits"
)

// queued is a message in a [reorderQueue].
type queued struct {
	message
	behind *queued
	// due is its arrival, less any head start; see [scheduler.headStart].
	due uint64
}

// reorderQueue puts the messages from one sender to one receiver back in order.
type reorderQueue struct {
	// first is the message to be handled next, or nil. Those behind it have no gap.
	first, last *queued
	// next is the number of the message to be handled next, and end the first that is missing.
	next, end uint32
	early     map[uint32]*queued
}

func newReorderQueue(next uint32) reorderQueue { return reorderQueue{next: next, end: next} }

func (q *reorderQueue) add(m *queued) {
	if m.seq != q.end {
		if q.early == nil {
			q.early = map[uint32]*queued{}
		}
		q.early[m.seq] = m
		return
	}
	for {
		if q.first == nil {
			q.first = m
		} else {
			q.last.behind = m
		}
		if q.last, q.end = m, q.end+1; len(q.early) == 0 || q.early[q.end] == nil {
			return
		}
		m = q.early[q.end]
		delete(q.early, q.end)
	}
}

func (q *reorderQueue) pop() *queued {
	m := q.first
	if q.first, q.next = m.behind, q.next+1; q.first == nil {
		q.last = nil
	}
	return m
}

// all yields the messages, and whether each is in order.
func (q *reorderQueue) all(yield func(m message, inOrder bool) bool) {
	for m := q.first; m != nil; m = m.behind {
		if !yield(m.message, true) {
			return
		}
	}
	for _, m := range q.early {
		if !yield(m.message, false) {
			return
		}
	}
}

const (
	// Data of up to maxSmall bytes is copied into a slab.
	smallBits = 10
	maxSmall  = 1 << smallBits
	// slabMessages is how many messages of its largest size a slab has room for.
	slabMessages = 16
)

// slabs copies small data without an allocation for each message. A slab is never
// reused, since a cell may keep a message. It has only data of about one size, so what
// a cell keeps holds on to at most 2*slabMessages times as much.
type slabs [smallBits + 1][]byte

// clone returns a copy that is aligned to 8 bytes.
func (s *slabs) clone(data []byte) []byte {
	switch {
	case len(data) > maxSmall:
		return clone(data)
	case len(data) == 0:
		return bytes.Clone(data)
	}
	size := (len(data) + 7) &^ 7
	class := bits.Len(uint(size - 1))
	if len(s[class]) < size {
		s[class] = make([]byte, slabMessages<<class)
	}
	// Cutting from the end changes only the slab's length, which needs no write barrier.
	rest := len(s[class]) - size
	s[class] = s[class][:rest]
	copied := s[class][rest : rest+len(data) : rest+len(data)]
	copy(copied, data)
	return copied
}

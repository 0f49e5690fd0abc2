package offheap

import (
	"errors"
	"math/bits"
	"slices"
	"sync"
)

// A Buffer that grows slowly would waste most of a huge page, and ordinary pages
// cost ten times as much to touch. So tapes share huge pages: each has segments,
// which are cut from slabs. A slab is freed once none of its segments is in use.
const (
	segmentBytes = 64 << 10
	slabSegments = 64 // one for each bit of slab.used
	full         = 1<<slabSegments - 1
)

// Tape is a sequence of bytes that grows at its end. Its owner must free it. The
// zero Tape is empty.
type Tape struct {
	segments []segment `cell:"scratch"` // a decoded tape has its bytes in others
	size     int
}

// Len returns the number of bytes.
func (t *Tape) Len() int { return t.size }

// Append adds a copy of data.
func (t *Tape) Append(data []byte) error {
	for len(data) > 0 {
		if t.size == len(t.segments)*segmentBytes {
			s, err := slabs.get()
			if err != nil {
				return err
			}
			t.segments = append(t.segments, s)
		}
		n := copy(t.from(t.size), data)
		t.size, data = t.size+n, data[n:]
	}
	return nil
}

// AppendTo appends the bytes from start to end to dst.
func (t *Tape) AppendTo(dst []byte, start, end int) []byte {
	if end > t.size {
		panic("offheap: read beyond the end of a tape")
	}
	for dst = slices.Grow(dst, end-start); start < end; {
		part := t.from(start)
		part = part[:min(len(part), end-start)]
		dst, start = append(dst, part...), start+len(part)
	}
	return dst
}

// from returns the memory from an offset to the end of its segment.
func (t *Tape) from(offset int) []byte {
	s := t.segments[offset/segmentBytes]
	return s.slab.memory.Bytes()[s.index*segmentBytes:][offset%segmentBytes : segmentBytes]
}

// Rewind empties the tape, and keeps its memory for what is appended next.
func (t *Tape) Rewind() { t.size = 0 }

// Free empties the tape, and gives its memory back.
func (t *Tape) Free() error {
	segments := t.segments
	*t = Tape{}
	return slabs.put(segments)
}

type segment struct {
	slab  *slab
	index int
}

type slab struct {
	memory Buffer
	used   uint64
}

type slabPool struct {
	mu   sync.Mutex
	open []*slab // those with unused segments
}

var slabs slabPool

func (p *slabPool) get() (segment, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.open) == 0 {
		memory, err := New(slabSegments * segmentBytes)
		if err != nil {
			return segment{}, err
		}
		p.open = append(p.open, &slab{memory: memory})
	}
	s := p.open[len(p.open)-1]
	index := bits.TrailingZeros64(^s.used)
	if s.used |= 1 << index; s.used == full {
		p.open = p.open[:len(p.open)-1]
	}
	return segment{s, index}, nil
}

func (p *slabPool) put(segments []segment) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, seg := range segments {
		s := seg.slab
		if s.used == full {
			p.open = append(p.open, s)
		}
		if s.used &^= 1 << seg.index; s.used == 0 {
			err = errors.Join(err, s.memory.Free())
		}
	}
	p.open = slices.DeleteFunc(p.open, func(s *slab) bool { return s.used == 0 })
	return err
}

package qsort

import (
	"bytes"
	"iter"
	"slices"
)

var newline = []byte{'\n'}

// scratch is a handler's working memory. It is used again, since fresh memory
// costs more in page faults than the work that is done in it.
type scratch struct {
	// text has the records to work on. For lines, the next two have its current run.
	text        []byte
	lines, keys list

	encoded      list // the memory of keys, unless they are the lines
	pieceOf      []uint16
	words, spare []uint64
	touched      byte // keeps the compiler from dropping the loads in gather
}

// scratchPool keeps one scratch for each handler of a job that a node runs at once.
// A [sync.Pool] would keep one for each processor, which may be far more.
type scratchPool chan *scratch

func (p scratchPool) get() *scratch {
	select {
	case s := <-p:
		return s
	default:
		return &scratch{}
	}
}

func (p scratchPool) put(s *scratch) {
	select {
	case p <- s:
	default:
	}
}

// resized returns n elements of any content, in the memory of s if they fit.
func resized[T uint16 | uint64](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// list is strings that lie one after the other, each with a newline behind it.
type list struct {
	bytes  []byte
	starts []uint32 // and the end of the last
}

func (l *list) len() int { return len(l.starts) - 1 }

// withNewline returns string i with its newline, and line without.
func (l *list) withNewline(i int) []byte { return l.bytes[l.starts[i]:l.starts[i+1]] }
func (l *list) line(i int) []byte        { return l.bytes[l.starts[i] : l.starts[i+1]-1] }

// runs cuts the text into runs of lines, so that their index and their sort keys have a bound
// however short the lines and however many the keys. It indexes each in turn, and yields its offset.
func (s *scratch) runs(l layout) iter.Seq[int] {
	return func(yield func(int) bool) {
		for offset := 0; offset < len(s.text); offset += len(s.lines.bytes) {
			if s.index(&l, s.text[offset:]); !yield(offset) {
				return
			}
		}
	}
}

// index finds the lines of the run at the start of a text, and their sort keys.
func (s *scratch) index(l *layout, text []byte) {
	starts, start := s.lines.starts[:0], 0
	for end, lines := min(len(text), maxRunBytes), l.runLines(); start < end && len(starts) < lines; start += bytes.IndexByte(text[start:], '\n') + 1 {
		starts = append(starts, uint32(start))
	}
	s.lines = list{text[:start], append(starts, uint32(start))}
	if s.keys = s.lines; len(l.keys) == 0 {
		return
	}
	// The last eighth is room for the key that ends the run.
	room := l.runKeyBytes()
	keys, starts := slices.Grow(s.encoded.bytes[:0], room), s.encoded.starts[:0]
	for i := 0; i < s.lines.len() && len(keys) < room-room/8; i++ {
		starts = append(starts, uint32(len(keys)))
		keys = append(l.appendKey(keys, s.lines.line(i)), '\n')
	}
	s.lines = list{text[:s.lines.starts[len(starts)]], s.lines.starts[:len(starts)+1]}
	s.encoded = list{keys, append(starts, uint32(len(keys)))}
	s.keys = s.encoded
}

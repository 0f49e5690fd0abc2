package qsort

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
)

// sortLines sorts the lines of the pieces, which are in the order of the input.
func (o Order) sortLines(pieces [][]byte) ([]byte, summary) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)

	// In one place, the lines also come into the processor's cache.
	text, starts := slices.Grow(s.text[:0], totalSize(pieces)), append(s.starts[:0], 0)
	for _, piece := range pieces {
		text = append(text, piece...)
	}
	for end := 0; end < len(text); starts = append(starts, end) {
		end += bytes.IndexByte(text[end:], '\n') + 1
	}
	n := len(starts) - 1
	s.text, s.starts, s.words, s.spare = text, starts, resized(s.words, n), resized(s.spare, n)

	sorter := newLineSorter(text, starts, s.spare, o.Unique)
	if o.Numeric {
		s.keys, s.keyStarts = s.keys[:0], append(s.keyStarts[:0], 0)
		for i := range n {
			s.keys = append(o.appendNumericKey(s.keys, text[starts[i]:starts[i+1]-1]), '\n')
			s.keyStarts = append(s.keyStarts, len(s.keys))
		}
		sorter.keys, sorter.starts = s.keys, s.keyStarts
	}
	words, size := s.words, len(text)
	for i := range words {
		words[i] = uint64(i)
	}
	sorter.sort(words, 0)
	if o.Unique {
		words, size = slices.DeleteFunc(words, func(w uint64) bool { return w == duplicate }), 0
		for _, w := range words {
			size += starts[w&sorter.indexMask+1] - starts[w&sorter.indexMask]
		}
	}
	if o.Reverse {
		slices.Reverse(words)
	}
	sorted := make([]byte, 0, size)
	for _, w := range words {
		i := w & sorter.indexMask
		sorted = append(sorted, text[starts[i]:starts[i+1]]...)
	}
	return sorted, summary{Count: int64(len(words)), Bytes: int64(len(sorted)), Duplicates: int64(n - len(words))}
}

// lineSorter sorts lines as words. From its highest bit down, a line's word has
// the next few bytes of its key, how many of them the key has, and the line's
// index. Lines that this does not tell apart are sorted again by the next bytes.
type lineSorter struct {
	// Key i is keys[starts[i]:starts[i+1]], without the last byte.
	keys   []byte
	starts []int
	spare  []uint64
	unique bool

	indexMask uint64
	indexBits int
	width     int // the bytes of key in a word
}

const (
	// The count goes up to width+1, which stands for a key that goes on.
	countBits = 3
	countMask = 1<<countBits - 1
	// duplicate takes the place of a word. No index has all its bits set.
	duplicate = math.MaxUint64
)

func newLineSorter(keys []byte, starts []int, spare []uint64, unique bool) *lineSorter {
	indexBits := bits.Len(uint(len(spare)))
	return &lineSorter{
		keys: keys, starts: starts, spare: spare, unique: unique,
		indexMask: 1<<indexBits - 1, indexBits: indexBits, width: min((64-countBits-indexBits)/8, countMask-1),
	}
}

// key returns that of a word's line, from a depth on.
func (s *lineSorter) key(word uint64, depth int) []byte {
	i := word & s.indexMask
	return s.keys[s.starts[i]+depth : s.starts[i+1]-1]
}

// sort sorts lines whose keys are alike up to depth.
func (s *lineSorter) sort(words []uint64, depth int) {
	if len(words) < 2 {
		return
	}
	depth = s.skipAlike(words, depth)
	keyMask := ^uint64(0) << (64 - 8*s.width)
	for i, w := range words {
		key := s.key(w, depth)
		words[i] = head(key)&keyMask | uint64(min(len(key), s.width+1))<<(s.indexBits&63) | w&s.indexMask
	}
	sortWords(words, s.spare[:len(words)])

	for start, end := 0, 1; start < len(words); start, end = end, end+1 {
		for end < len(words) && words[start]^words[end] <= s.indexMask {
			end++
		}
		switch {
		case end == start+1:
		case int(words[start]>>s.indexBits&countMask) > s.width:
			s.sort(words[start:end], depth+s.width)
		case s.unique:
			for i := start + 1; i < end; i++ {
				words[i] = duplicate
			}
		}
	}
}

// skipAlike returns the depth at which the keys first differ, or one ends. It looks
// ahead in doubling steps, so that it never reads much more than it skips.
func (s *lineSorter) skipAlike(words []uint64, depth int) int {
	for step := 32; ; step *= 2 {
		alike := s.key(words[0], depth)
		alike = alike[:min(len(alike), step)]
		for _, w := range words[1:] {
			if alike = alike[:commonPrefix(alike, s.key(w, depth))]; len(alike) == 0 {
				break
			}
		}
		if depth += len(alike); len(alike) < step {
			return depth
		}
	}
}

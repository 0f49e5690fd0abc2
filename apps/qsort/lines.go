package qsort

import (
	"math"
	"math/bits"
	"slices"

	"github.com/phx-grid/phx/apps/internal/offheap"
)

// sortLines appends the lines of the text to out, which is empty, in order.
func (s *scratch) sortLines(l layout, out *offheap.Tape) (sum summary, err error) {
	var ends []int
	for range s.runs(l) {
		kept, err := s.sortRun(&l.collation, out)
		if err != nil {
			return sum, err
		}
		sum.Count, sum.Duplicates = sum.Count+int64(kept), sum.Duplicates+int64(s.lines.len()-kept)
		ends = append(ends, out.Len())
	}
	if len(ends) > 1 {
		s.text = out.AppendTo(s.text[:0], 0, out.Len())
		out.Rewind()
		var duplicates int64
		duplicates, err = merge(&l.collation, s.text, ends, out)
		sum.Count, sum.Duplicates = sum.Count-duplicates, sum.Duplicates+duplicates
	}
	sum.Bytes = int64(out.Len())
	return sum, err
}

// sortRun appends the lines of the current run to out, in order. It counts those that are no duplicates.
func (s *scratch) sortRun(c *collation, out *offheap.Tape) (kept int, err error) {
	n := s.lines.len()
	s.words, s.spare = resized(s.words, n), resized(s.spare, n)
	for i := range s.words {
		s.words[i] = uint64(i)
	}
	sorter := newLineSorter(s.keys, s.spare, c.order.Unique)
	if sorter.sort(s.words, 0); c.backwards {
		slices.Reverse(s.words)
	}
	words := slices.DeleteFunc(s.words, func(w uint64) bool { return w == duplicate })
	return len(words), s.gather(out, words, sorter.indexMask)
}

// gather appends the lines of the words to out. They lie all over the text, so it
// touches a batch of them first: those cache misses overlap, as the ones of one
// copy after another would not.
func (s *scratch) gather(out *offheap.Tape, words []uint64, indexMask uint64) error {
	var lines [128][]byte
	var joined []byte
	for batch := range slices.Chunk(words, len(lines)) {
		for i, w := range batch {
			lines[i] = s.lines.withNewline(int(w & indexMask))
		}
		var touched byte
		for _, line := range lines[:len(batch)] {
			touched ^= line[0] ^ line[len(line)-1]
		}
		s.touched, joined = touched, joined[:0]
		for _, line := range lines[:len(batch)] {
			joined = append(joined, line...)
		}
		if err := out.Append(joined); err != nil {
			return err
		}
	}
	return nil
}

// lineSorter sorts lines as words. From its highest bit down, a line's word has
// the next few bytes of its key, how many of them the key has, and the line's
// index. Lines that this does not tell apart are sorted again by the next bytes.
type lineSorter struct {
	keys   list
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

func newLineSorter(keys list, spare []uint64, unique bool) *lineSorter {
	indexBits := bits.Len(uint(len(spare)))
	return &lineSorter{
		keys: keys, spare: spare, unique: unique,
		indexMask: 1<<indexBits - 1, indexBits: indexBits, width: min((64-countBits-indexBits)/8, countMask-1),
	}
}

// key returns the sort key of a word's line, without its first depth bytes.
func (s *lineSorter) key(word uint64, depth int) []byte {
	return s.keys.line(int(word & s.indexMask))[depth:]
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

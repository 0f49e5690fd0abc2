package qsort

import (
	"bytes"
	"math"
	"slices"
	"sync"
)

var newline = []byte{'\n'}

// terminated returns lines of which the last has its newline too.
func terminated(lines []byte) []byte {
	if len(lines) == 0 || bytes.HasSuffix(lines, newline) {
		return lines
	}
	return slices.Concat(lines, newline)
}

// scratch is a handler's working memory. It is used again, since fresh memory
// costs more in page faults than the work that is done in it.
type scratch struct {
	text, keys        []byte
	starts, keyStarts []int
	pieceOf           []uint16
	words, spare      []uint64
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// noPiece is that of a line that is left out.
const noPiece = math.MaxUint16

// splitLines returns one piece more than there are pivots, each in the order of the
// input, which begins at a position. It counts the duplicates that it leaves out.
func (o Order) splitLines(input [][]byte, pivots []pivot, at int64) (pieces [][]byte, duplicates int64) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)

	f, sizes := newFinder(pivots, o.Unique), make([]int, len(pivots)+1)
	pieceOf, ends := s.pieceOf[:0], s.starts[:0]
	for _, block := range input {
		for start := 0; start < len(block); {
			end := start + bytes.IndexByte(block[start:], '\n') + 1
			piece := f.find(pivot{o.sortKey(&s.keys, block[start:end-1]), at + int64(start)})
			if piece == noPiece {
				duplicates++
			} else {
				sizes[piece] += end - start
			}
			pieceOf, ends, start = append(pieceOf, uint16(piece)), append(ends, end), end
		}
		at += int64(len(block))
	}
	s.pieceOf, s.starts = pieceOf, ends

	// Each piece is an allocation of its own, since they are freed at different times.
	pieces = make([][]byte, len(sizes))
	for i, size := range sizes {
		pieces[i] = make([]byte, size)
	}
	filled, line := make([]int, len(sizes)), 0
	for _, block := range input {
		for start := 0; start < len(block); start, line = ends[line], line+1 {
			if piece := pieceOf[line]; piece != noPiece {
				filled[piece] += copy(pieces[piece][filled[piece]:], block[start:ends[line]])
			}
		}
	}
	return pieces, duplicates
}

// finder places lines among the pivots. For most, a look at eight bytes will do:
// those after the prefix that all pivots have in common.
type finder struct {
	pivots []pivot
	unique bool
	prefix []byte
	heads  []uint64
	tree   tree
}

func newFinder(pivots []pivot, unique bool) *finder {
	f := &finder{pivots: pivots, unique: unique}
	if len(pivots) > 0 {
		first, last := pivots[0].key, pivots[len(pivots)-1].key
		f.prefix = first[:commonPrefix(first, last)]
	}
	for _, p := range pivots {
		f.heads = append(f.heads, head(p.key[len(f.prefix):]))
	}
	f.tree = newTree(f.heads)
	return f
}

// find returns the piece of a line.
func (f *finder) find(line pivot) int {
	if len(f.prefix) > 0 && !bytes.HasPrefix(line.key, f.prefix) {
		if bytes.Compare(line.key, f.prefix) < 0 {
			return 0
		}
		return len(f.pivots)
	}
	h := head(line.key[len(f.prefix):])
	first := f.tree.below(h)
	if first == len(f.heads) || f.heads[first] != h {
		return first
	}
	end := len(f.heads)
	if h < math.MaxUint64 {
		end = f.tree.below(h + 1)
	}
	ties := f.pivots[first:end]
	i, _ := slices.BinarySearchFunc(ties, line, pivot.compare)
	// A pivot with the same key is an earlier line, which goes to another cell.
	if f.unique && i > 0 && bytes.Equal(ties[i-1].key, line.key) {
		return noPiece
	}
	return first + i
}

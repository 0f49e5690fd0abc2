package qsort

import (
	"bytes"
	"math"
	"slices"

	"github.com/phx-grid/phx/vnode/cell"
)

// noPiece is the piece of a duplicate that is dropped.
const noPiece = math.MaxUint16

// splitLines cuts the text, which begins at a position, into one piece more than
// there are pivots. Each keeps its order. It counts the duplicates that it leaves out.
func (s *scratch) splitLines(l layout, pivots []pivot, at int64) (pieces [][]byte, duplicates int64) {
	pieces = make([][]byte, len(pivots)+1)
	for offset := range s.runs(l) {
		duplicates += s.splitRun(l.order.Unique, pivots, at+int64(offset), pieces)
	}
	return pieces, duplicates
}

// splitRun appends the lines of the current run to their pieces.
func (s *scratch) splitRun(unique bool, pivots []pivot, at int64, pieces [][]byte) (duplicates int64) {
	// For most lines, a look at eight bytes will do: those after the prefix that all
	// pivots have in common.
	var prefix []byte
	if len(pivots) > 0 {
		first, last := pivots[0].key, pivots[len(pivots)-1].key
		prefix = first[:commonPrefix(first, last)]
	}
	heads := make([]uint64, len(pivots))
	for i, p := range pivots {
		heads[i] = head(p.key[len(prefix):])
	}
	s.words = resized(s.words, s.lines.len())
	for i := range s.words {
		if key := s.keys.line(i); len(prefix) == 0 || bytes.HasPrefix(key, prefix) {
			s.words[i] = head(key[len(prefix):])
		} else if s.words[i] = 0; bytes.Compare(key, prefix) > 0 {
			s.words[i] = math.MaxUint64
		}
	}
	s.pieceOf = rank(s.pieceOf, s.words, heads)

	sizes := make([]int, len(pivots)+1)
	for i, piece := range s.pieceOf {
		if int(piece) < len(heads) && heads[piece] == s.words[i] {
			piece = place(pivots, int(piece), pivot{s.keys.line(i), at + int64(s.lines.starts[i])}, unique)
		}
		if s.pieceOf[i] = piece; piece == noPiece {
			duplicates++
		} else {
			sizes[piece] += len(s.lines.withNewline(i))
		}
	}
	// Each piece is an allocation of its own, so that one that waits to be sent does not keep the rest alive.
	filled := make([]int, len(pieces))
	for i, size := range sizes {
		filled[i] = len(pieces[i])
		pieces[i] = slices.Grow(pieces[i], size)[:filled[i]+size]
	}
	for i, piece := range s.pieceOf {
		if piece != noPiece {
			filled[piece] += copy(pieces[piece][filled[piece]:], s.lines.withNewline(i))
		}
	}
	return duplicates
}

// place returns the piece of a line that is above the pivots before first.
func place(pivots []pivot, first int, line pivot, unique bool) uint16 {
	i, _ := slices.BinarySearchFunc(pivots[first:], line, pivot.compare)
	// A pivot with the same key is an earlier line, which goes to another cell.
	if i += first; unique && i > 0 && bytes.Equal(pivots[i-1].key, line.key) {
		return noPiece
	}
	return uint16(i)
}

// splitKeys cuts the text into one piece more than there are pivots.
func (s *scratch) splitKeys(pivots []uint64) [][]byte {
	keys, counts := cell.View[uint64](s.text), make([]int, len(pivots)+1)
	s.pieceOf = rank(s.pieceOf, keys, pivots)
	for _, piece := range s.pieceOf {
		counts[piece]++
	}
	words, pieces := make([][]uint64, len(counts)), make([][]byte, len(counts))
	for i, count := range counts {
		words[i] = make([]uint64, count)
		pieces[i] = cell.Bytes(words[i])
	}
	for i, piece := range s.pieceOf {
		counts[piece]--
		words[piece][counts[piece]] = keys[i]
	}
	return pieces
}

package qsort

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"
)

// wordsOf and bytesOf see the same memory in the other way. Every platform that
// the runtime supports is little-endian.
func wordsOf(b []byte) []uint64 {
	if len(b) < keySize {
		return nil
	}
	return unsafe.Slice((*uint64)(unsafe.Pointer(&b[0])), len(b)/keySize)
}

func bytesOf(w []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(w))), len(w)*keySize)
}

// resized returns n elements of any content, in the memory of s if they fit.
func resized[T uint16 | uint64](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

const (
	// A pass of the radix sort has at most 2^radixBits bins, so that the ends of
	// all stay in the processor's nearest cache.
	radixBits = 10
	// fewWords are left to insertion.
	fewWords = 24
)

// sortWords is a radix sort from the highest bit down. spare is as long as words.
func sortWords(words, spare []uint64) {
	if len(words) <= fewWords {
		insert(words)
		return
	}
	copy(spare, words)
	sortInto(words, spare)
}

// sortInto sorts src into dst, which is as long, and spoils src.
func sortInto(dst, src []uint64) {
	least, most := uint64(math.MaxUint64), uint64(0)
	for _, w := range src {
		least, most = min(least, w), max(most, w)
	}
	// The bins cover only the range that is in use, and get about one word each
	// if there are enough of them.
	const mask = 1<<radixBits - 1
	shift := max(bits.Len64(most-least)-min(bits.Len(uint(len(src))), radixBits), 0) & 63
	var next [1 << radixBits]int
	for _, w := range src {
		next[(w-least)>>shift&mask]++
	}
	bins, sum, fullest := next[:(most-least)>>shift+1], 0, 0
	for i, count := range bins {
		bins[i], sum, fullest = sum, sum+count, max(fullest, count)
	}
	for _, w := range src {
		at := &next[(w-least)>>shift&mask]
		dst[*at] = w
		*at++
	}
	switch {
	case shift == 0:
	case fullest <= fewWords:
		insert(dst)
	default:
		start := 0
		for _, end := range bins {
			sortWords(dst[start:end], src[:end-start])
			start = end
		}
	}
}

// insert is an insertion sort.
func insert(words []uint64) {
	for i, w := range words {
		for ; i > 0 && words[i-1] > w; i-- {
			words[i] = words[i-1]
		}
		words[i] = w
	}
}

// tree is a search tree of words, with the children of node i at 2i and 2i+1.
type tree []uint64

func newTree(sorted []uint64) tree {
	depth := bits.Len(uint(len(sorted)))
	t := slices.Repeat(tree{math.MaxUint64}, 1<<depth)
	for i, w := range sorted {
		t[(len(t)+i+1)>>(bits.TrailingZeros(uint(i+1))+1)] = w
	}
	return t
}

// below counts the words that are less than w. It has no branch to mispredict.
func (t tree) below(w uint64) int {
	i := uint64(1)
	for i < uint64(len(t)) {
		_, less := bits.Sub64(t[i], w, 0)
		i, _ = bits.Add64(i, i, less)
	}
	return int(i) - len(t)
}

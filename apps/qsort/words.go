package qsort

import (
	"math"
	"math/bits"
	"slices"
)

const (
	// A pass of the radix sort has at most 2^radixBits bins, so that the ends of
	// all stay in the processor's nearest cache.
	radixBits = 10
	// Up to fewWords are sorted by insertion.
	fewWords = 24
)

// sortWords is a radix sort from the highest bit down. spare is as long as words.
func sortWords(words, spare []uint64) {
	switch {
	case len(words) > fewWords:
		copy(spare, words)
		sortInto(words, spare)
	case len(words) > 1:
		insert(words)
	}
}

// sortInto sorts src into dst, which is as long, and overwrites src.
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

// insert is an insertion sort, of at least one word. The greatest so far stays in
// a register, which spares the branch for a word that is just one place off.
func insert(words []uint64) {
	top := words[0]
	for i, next := range words[1:] {
		w := min(top, next)
		for top = max(top, next); i > 0 && words[i-1] > w; i-- {
			words[i] = words[i-1]
		}
		words[i] = w
	}
	words[len(words)-1] = top
}

// rank counts for each word how many of sorted are less. It uses the memory of ranks.
func rank(ranks []uint16, words, sorted []uint64) []uint16 {
	// A search tree, with the children of node i at 2i and 2i+1.
	depth := bits.Len(uint(len(sorted)))
	tree := slices.Repeat([]uint64{math.MaxUint64}, 1<<depth)
	for i, w := range sorted {
		tree[(len(tree)+i+1)>>(bits.TrailingZeros(uint(i+1))+1)] = w
	}
	// The steps have no branch to mispredict, and four searches overlap.
	step := func(node, w uint64) uint64 {
		_, less := bits.Sub64(tree[node], w, 0)
		node, _ = bits.Add64(node, node, less)
		return node
	}
	ranks = resized(ranks, len(words)+3)
	leaves := uint64(len(tree))
	for i := 0; i < len(words); i += 4 {
		var w [4]uint64
		if len(words)-i >= len(w) {
			w = [4]uint64(words[i:])
		} else {
			copy(w[:], words[i:])
		}
		var a, b, c, d uint64 = 1, 1, 1, 1
		for range depth {
			a, b, c, d = step(a, w[0]), step(b, w[1]), step(c, w[2]), step(d, w[3])
		}
		r := ranks[i : i+4]
		r[0], r[1], r[2], r[3] = uint16(a-leaves), uint16(b-leaves), uint16(c-leaves), uint16(d-leaves)
	}
	return ranks[:len(words)]
}

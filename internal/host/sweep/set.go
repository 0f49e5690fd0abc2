package sweep

import "math/bits"

// Set is a set of sequence numbers. It takes a few bits for each, and is plain data.
type Set map[int]uint64 // bit b of the value for key k stands for 64k + b

// Has reports whether seq is in the set.
func (s Set) Has(seq int) bool { return s[seq>>6]&(1<<(seq&63)) != 0 }

// Len returns the size of the set.
func (s Set) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

func (s Set) add(seq int) { s[seq>>6] |= 1 << (seq & 63) }

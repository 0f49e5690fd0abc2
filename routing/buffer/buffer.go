// Package buffer recycles the memory of messages, so that steady traffic leaves
// the collector nothing to do and stays in the processor's caches.
package buffer

import (
	"math/bits"
	"sync"
	"unsafe"
)

const (
	// Sizes are rounded up to a multiple of the grain, which also aligns them, and
	// to one of eight steps between two powers of two.
	grainBits = 4
	stepBits  = 3
	// Larger buffers are too rare, and too costly, to keep.
	maxBits  = 24
	maxBytes = 1 << maxBits
)

// pools hold each buffer by its first byte. A slice would have to be allocated.
var pools [(maxBits - grainBits - stepBits + 1) << stepBits]sync.Pool

// class returns the pool for buffers of n > 0 bytes, and the size of those in it.
func class(n int) (pool *sync.Pool, size int) {
	shift := max(bits.Len(uint(n-1))-1-stepBits, grainBits)
	steps := (n - 1) >> shift
	return &pools[(shift-grainBits)<<stepBits+steps], (steps + 1) << shift
}

// Get returns n bytes of any content, aligned to 8, or nil for none.
func Get(n int) []byte {
	switch {
	case n == 0:
		return nil
	case n > maxBytes:
		return make([]byte, n)
	}
	pool, size := class(n)
	if first, ok := pool.Get().(*byte); ok {
		return unsafe.Slice(first, size)[:n]
	}
	return make([]byte, n, size)
}

// Clone returns a copy of b in a buffer from [Get].
func Clone(b []byte) []byte {
	clone := Get(len(b))
	Copy(clone, b)
	return clone
}

// Put takes back a buffer that nobody will read or write again, up to its
// capacity. One that is never put back is ordinary garbage.
func Put(b []byte) {
	if cap(b) == 0 || cap(b) > maxBytes {
		return
	}
	if pool, size := class(cap(b)); size == cap(b) {
		pool.Put(unsafe.SliceData(b))
	}
}

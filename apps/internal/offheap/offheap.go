// Package offheap allocates an app's bulk data outside Go's heap.
//
// The collector lets the heap grow to twice what is live. With the bulk data in
// it, a trickle of garbage would double a node's memory.
package offheap

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
)

// minMapped is the smallest size that is worth whole pages and a system call.
const minMapped = 32 << 10

// Buffer is memory that its owner must free. The zero Buffer is empty.
type Buffer struct{ data []byte }

// New returns size bytes of zeros. A multiple of 8 bytes is aligned to 8.
func New(size int) (Buffer, error) {
	if size < minMapped {
		return Buffer{make([]byte, size)}, nil
	}
	data, err := allocate(size)
	if err != nil {
		return Buffer{}, fmt.Errorf("allocate %s: %w", humanize.IBytes(uint64(size)), err)
	}
	preferHugePages(data)
	return Buffer{data}, nil
}

// Bytes returns the memory. To touch it after Free crashes the process, so it
// must never be handed to anything that keeps it, such as a cell's Send.
func (b *Buffer) Bytes() []byte { return b.data }

// Discard says that the bytes from an offset on are not needed until they are next
// written. Where it can, the system takes their memory back meanwhile.
func (b *Buffer) Discard(offset int) {
	page := os.Getpagesize()
	if offset = (offset + page - 1) / page * page; len(b.data)-offset >= minMapped {
		discard(b.data[offset:])
	}
}

// Free gives the memory back, and leaves b empty.
func (b *Buffer) Free() error {
	data := b.data
	b.data = nil
	if len(data) < minMapped {
		return nil
	}
	return free(data)
}

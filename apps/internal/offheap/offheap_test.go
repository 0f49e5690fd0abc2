package offheap

import (
	"bytes"
	"testing"
)

func TestBufferIsZeroedWritableAndFreedOnce(t *testing.T) {
	for _, size := range []int{0, 8, minMapped - 1, minMapped, 1<<20 + 1} {
		b, err := New(size)
		if err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(b.Bytes(), make([]byte, size)) {
			t.Errorf("%d bytes: not that many zeros", size)
		}
		copy(b.Bytes(), bytes.Repeat([]byte{1}, size))
		for range 2 {
			if err := b.Free(); err != nil || b.Bytes() != nil {
				t.Errorf("%d bytes: Free returned %v and left %d", size, err, len(b.Bytes()))
			}
		}
	}
}

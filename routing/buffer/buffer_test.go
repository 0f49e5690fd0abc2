package buffer

import (
	"bytes"
	"sync"
	"testing"
)

func TestEachPoolHasOneSizeThatWastesLittle(t *testing.T) {
	sizes := map[*sync.Pool]int{}
	for n := 1; n <= maxBytes; n += 1 + n/100 {
		pool, size := class(n)
		if size < n || size-n >= max(16, n/8+1) || size%16 != 0 {
			t.Fatalf("%d bytes get %d", n, size)
		}
		if again, _ := class(size); again != pool || sizes[pool] != 0 && sizes[pool] != size {
			t.Fatalf("buffers of %d bytes share a pool with those of %d", size, sizes[pool])
		}
		sizes[pool] = size
	}
	if last, _ := class(maxBytes); last != &pools[len(pools)-1] {
		t.Error("the largest buffers are not in the last pool")
	}
}

func TestABufferOfAnOddCapacityIsNotKept(t *testing.T) {
	odd := make([]byte, 1000)
	Put(odd)
	if b := Get(len(odd)); &b[0] == &odd[0] {
		t.Errorf("1000 bytes came back as %d", cap(b))
	}
}

func TestCopyStaysWithinItsSlices(t *testing.T) {
	src := make([]byte, 1<<16)
	for i := range src {
		src[i] = byte(i%255 + 1)
	}
	for _, n := range []int{0, 1, 4095, 4096, 4097, 40_001} {
		got, want := make([]byte, len(src)), make([]byte, len(src))
		if Copy(got[3:3+n], src[1:]) != copy(want[3:3+n], src[1:]) || !bytes.Equal(got, want) {
			t.Errorf("a copy of %d bytes differs", n)
		}
	}
}

package offheap

import (
	"bytes"
	"os"
	"testing"
)

func TestDiscardGivesBackWholePagesOnly(t *testing.T) {
	page := os.Getpagesize()
	b, err := New(3*page + minMapped)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Free() //nolint:errcheck // other tests check Free
	copy(b.Bytes(), bytes.Repeat([]byte{1}, len(b.Bytes())))
	b.Discard(len(b.Bytes()))
	b.Discard(page + 1)
	// A page that Linux has taken back reads as zeros.
	if first, last := bytes.IndexByte(b.Bytes(), 0), bytes.LastIndexByte(b.Bytes(), 1); first != 2*page || last != first-1 {
		t.Errorf("the zeros begin at %d and the ones end at %d, with pages of %d", first, last, page)
	}
}

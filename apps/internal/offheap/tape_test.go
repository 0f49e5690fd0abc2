package offheap

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestTapesKeepTheirBytesApartAndFreeTheirSlabs(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	rng := rand.New(source)
	var tapes [5]Tape
	var want [len(tapes)][]byte
	for range 600 {
		i := rng.IntN(len(tapes))
		var err error
		switch rng.IntN(30) {
		case 0:
			err, want[i] = tapes[i].Free(), nil
		case 1:
			tapes[i].Rewind()
			want[i] = nil
		default:
			data := make([]byte, rng.IntN(3)*segmentBytes+rng.IntN(2)*rng.IntN(segmentBytes))
			_, _ = source.Read(data)
			err, want[i] = tapes[i].Append(data), append(want[i], data...)
		}
		end := rng.IntN(len(want[i]) + 1)
		start := rng.IntN(end + 1)
		if err != nil || tapes[i].Len() != len(want[i]) || !bytes.Equal(tapes[i].AppendTo([]byte{0}, start, end)[1:], want[i][start:end]) {
			t.Fatalf("tape %d differs between %d and %d of %d bytes: %v", i, start, end, len(want[i]), err)
		}
	}
	for i := range tapes {
		if err := tapes[i].Free(); err != nil {
			t.Fatal(err)
		}
	}
	if len(slabs.open) != 0 {
		t.Errorf("%d slabs are left", len(slabs.open))
	}
}

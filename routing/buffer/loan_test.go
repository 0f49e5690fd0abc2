package buffer

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestABorrowedBufferReadsAsItsSourceDid(t *testing.T) {
	want := make([]byte, 5*fillBytes+7)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	source := bytes.Clone(want)
	s := Borrow(nil, source)
	s.Hold()
	check := func() {
		t.Helper()
		var got bytes.Buffer
		const from, to = fillBytes / 2, 3 * fillBytes
		if err := (Slice{s.Bytes[from:to], s}).WriteNow(&got); err != nil || !bytes.Equal(got.Bytes(), want[from:to]) {
			t.Fatalf("it gives other bytes (%v)", err)
		}
	}
	check()
	s.Return(check)
	clear(source)
	if check(); !bytes.Equal(s.Bytes, want) {
		t.Error("the copy is not whole")
	}
}

func TestTheCopyStopsWhenNobodyNeedsIt(t *testing.T) {
	s, pieces := Borrow(nil, make([]byte, 100*fillBytes)), 0
	s.Hold()
	s.Return(func() {
		if pieces++; pieces == 2 {
			s.Release()
		}
	})
	if pieces != 2 {
		t.Errorf("%d pieces were copied", pieces)
	}
}

func TestAnyPartOfALoanHasItsBytes(t *testing.T) {
	const whole = "header and body"
	s := Borrow([]byte(whole[:6]), []byte(whole[6:]))
	for range 2 {
		for lo := range len(whole) {
			for hi := lo; hi <= len(whole); hi++ {
				var got bytes.Buffer
				if err := (Slice{s.Bytes[lo:hi], s}).WriteNow(&got); err != nil || got.String() != whole[lo:hi] {
					t.Fatalf("got %q, %v; want %q", &got, err, whole[lo:hi])
				}
			}
		}
		s.Fill()
	}
}

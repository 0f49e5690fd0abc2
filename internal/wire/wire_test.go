package wire

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/phx-grid/phx/routing/peer"
)

func TestFieldsComeBackAndEveryPrefixIsRefused(t *testing.T) {
	var w Writer
	w.Bool(true)
	w.Uint(math.MaxUint64)
	w.Int(math.MinInt64)
	w.Float(-1.5)
	w.Text("text")
	w.Peer(peer.ID{1, 2})
	read := func(frame []byte) (same bool, err error) {
		r := NewReader(frame)
		fields := []bool{
			r.Bool(), r.Uint() == math.MaxUint64, r.Int() == math.MinInt64,
			r.Float() == -1.5, r.Text() == "text", r.Peer() == peer.ID{1, 2},
		}
		return !slices.Contains(fields, false), r.Done()
	}
	if same, err := read(w); !same || err != nil {
		t.Errorf("same = %v, error %v", same, err)
	}
	for n := range w {
		if _, err := read(w[:n]); !errors.Is(err, ErrMalformed) {
			t.Errorf("the first %d bytes: %v", n, err)
		}
	}
	if _, err := read(append(w, 0)); !errors.Is(err, ErrMalformed) {
		t.Errorf("a byte too many: %v", err)
	}
}

func TestFieldsOutOfRange(t *testing.T) {
	for name, read := range map[string]func(*Reader){
		"Bool":  func(r *Reader) { r.Bool() },
		"Count": func(r *Reader) { r.Count() },
		"Take":  func(r *Reader) { r.Take(math.MaxUint64) },
	} {
		r := NewReader([]byte{2, 0})
		if read(r); !errors.Is(r.Err(), ErrMalformed) {
			t.Errorf("%s: %v", name, r.Err())
		}
	}
}

// FuzzFields reads the fields that a script names. What is accepted must survive
// being written and read again.
func FuzzFields(f *testing.F) {
	f.Add([]byte{0, 1, 2, 3}, []byte{7, 1, 0x80, 1, 3})
	f.Add([]byte{6, 7}, []byte("\x02ab\x02\x01c\x00"))
	f.Add([]byte{4, 5, 8}, make([]byte, 32))
	f.Fuzz(func(t *testing.T, script, frame []byte) {
		transcribe := func(frame []byte) (w Writer, err error) {
			r := NewReader(frame)
			fields := []func(){
				func() { w.Byte(r.Byte()) }, func() { w.Bool(r.Bool()) }, func() { w.Uint(r.Uint()) },
				func() { w.Int(r.Int()) }, func() { w.Word(r.Word()) }, func() { w.Float(r.Float()) },
				func() { w.Bytes(r.Bytes()) }, func() { w.Texts(r.Texts()) }, func() { w.Peer(r.Peer()) },
			}
			for _, field := range script {
				fields[int(field)%len(fields)]()
			}
			return w, r.Done()
		}
		first, err := transcribe(frame)
		if err != nil {
			return
		}
		// Only a padded varint may change, and it gets shorter.
		if again, err := transcribe(first); err != nil || !slices.Equal(again, first) || len(first) >= len(frame) && !slices.Equal(first, frame) {
			t.Errorf("%x became %x and then %x (%v)", frame, first, again, err)
		}
	})
}

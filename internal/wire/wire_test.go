package wire

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/peer"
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

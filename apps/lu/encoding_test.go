package lu

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
)

// eachEncoding solves a small system, and shows visit the cells on their way.
func eachEncoding(t testing.TB, visit func(id vnode.ID, data []byte)) layout {
	l, err := newLayout(variant{format: format}, 9, 3*sweepsAtOnce, 2, 3)
	if err != nil {
		t.Fatal(err)
	}
	rhs := writeArray(t, randomMatrix(1, l.n, l.nrhs))
	for seed := range uint64(3) {
		solve(t, &shuffler{seed: seed, encodings: visit}, Config{N: l.n, RHS: rhs, Block: l.block, RowClasses: l.classes})
	}
	return l
}

func TestDamagedEncodingIsRefused(t *testing.T) {
	var id vnode.ID
	var sound []byte
	l := eachEncoding(t, func(cell vnode.ID, data []byte) {
		if kind(data[9]) == kindRows {
			id, sound = cell, data
		}
	})
	decode := func(data []byte) error { return newTileCell[float64](l, kernel.Best(), id).UnmarshalBinary(data) }
	for size := range len(sound) + 1 {
		if err := decode(sound[:size]); (err == nil) != (size == len(sound)) {
			t.Errorf("%d of %d bytes: %v", size, len(sound), err)
		}
	}
	for what, at := range map[string]int{"step": 4, "awaited kind": 9, "row to come": 19} {
		data := slices.Clone(sound)
		if data[at] = 0xff; !errors.Is(decode(data), errEncoding) {
			t.Errorf("an impossible %s was accepted", what)
		}
	}
}

func TestALaterFormatIsRefusedAsSuch(t *testing.T) {
	l, _ := newLayout(variant{format: format}, 4, 1, 0, 0)
	_, paramsErr := App.Plan([]byte{format + 1})
	for _, err := range []error{paramsErr, newTileCell[float64](l, kernel.Best(), 0).UnmarshalBinary([]byte{format + 1})} {
		if err == nil || !strings.Contains(err.Error(), "a later phx") {
			t.Errorf("got %v, want advice to use a later release", err)
		}
	}
}

func FuzzCellEncoding(f *testing.F) {
	seen := map[kind]bool{}
	l := eachEncoding(f, func(id vnode.ID, data []byte) {
		if await := kind(data[9]); !seen[await] {
			seen[await] = true
			f.Add(uint8(id), data)
		}
	})
	f.Fuzz(func(t *testing.T, id uint8, data []byte) { decodeAndEncode(t, l, id, data) })
}

func decodeAndEncode(t *testing.T, l layout, id uint8, data []byte) {
	s := newTileCell[float64](l, kernel.Best(), vnode.ID(int(id)%(l.classes*l.cols())))
	defer s.Close()
	if s.UnmarshalBinary(data) != nil {
		return
	}
	// Any byte but 0 is a true Loaded, which ends the header.
	again, _ := s.AppendBinary(nil)
	if !bytes.Equal(again[:11], data[:11]) || !bytes.Equal(again[12:], data[12:]) || s.Cost().Work < 0 {
		t.Fatalf("%x came back as %x, with %v work", data, again, s.Cost().Work)
	}
}

func FuzzKeeperEncoding(f *testing.F) {
	const n = 17
	opts, seen := Options{Block: 1, RowClasses: 2}, map[int]bool{}
	finish(f, factor(f, &shuffler{encodings: func(id vnode.ID, data []byte) {
		if !seen[len(data)] {
			seen[len(data)] = true
			f.Add(uint8(id), data)
		}
	}}, randomMatrix(1, n, n), opts))
	l, _ := newLayout(variant{format: format, keepsFactors: true}, n, 0, opts.Block, opts.RowClasses)
	f.Fuzz(func(t *testing.T, id uint8, data []byte) { decodeAndEncode(t, l, id, data) })
}

func FuzzParams(f *testing.F) {
	l, _ := newLayout(variant{format: format}, 1000, 5, 0, 3)
	f.Add(l.params())
	l, _ = newLayout(variant{format, true, true}, 1000, 0, 0, 3)
	f.Add(l.params())
	f.Fuzz(func(t *testing.T, data []byte) {
		plan, err := App.Plan(data)
		if err != nil {
			return
		}
		for _, id := range []int{0, plan.Rows*plan.Cols - 1} {
			if cost := plan.Cost(vnode.ID(id)); cost.Bytes <= 0 || cost.Work < 0 || plan.Overhead <= 0 {
				t.Fatalf("%x gives cell %d the cost %+v, and an overhead of %d", data, id, cost, plan.Overhead)
			}
		}
	})
}

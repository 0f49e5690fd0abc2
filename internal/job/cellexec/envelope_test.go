package cellexec

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func TestEnvelopeRoundTrip(t *testing.T) {
	for _, e := range []envelope{
		{&parcel{from: cell.Driver, tag: math.MinInt}, []target{{0, 0}}},
		{&parcel{from: 3, tag: 7, colour: 5, data: []byte("output")}, []target{{cell.Driver, math.MaxUint32}}},
		{&parcel{from: cell.MaxCells - 1, tag: -1, data: []byte("to many")}, []target{{1, 9}, {2, 0}, {70, 4}, {cell.MaxCells - 1, 1}}},
	} {
		b := e.label()
		open := func(label []byte, to vnode.ID) (parcel, target, error) {
			return openEnvelope(delivery.Delivery{To: uint64(to), Label: label, Data: e.data})
		}
		for _, want := range e.targets {
			p, got, err := open(b, want.to)
			if err != nil || got != want || p.from != e.from || p.tag != e.tag || p.colour != e.colour || !bytes.Equal(p.data, e.data) {
				t.Errorf("opened %+v for %v (%v), want %+v for %v", p, got, err, *e.parcel, want)
			}
			if cap(p.data) != len(p.data) {
				t.Error("an append to the data would overwrite what another cell has appended")
			}
		}
		if _, _, err := open(b, 5); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("opening for another cell gives %v", err)
		}
		for size := range footerSize + targetSize*len(e.targets) {
			if _, _, err := open(b[len(b)-size:], e.targets[0].to); !errors.Is(err, wire.ErrMalformed) {
				t.Errorf("opening the last %d bytes gives %v", size, err)
			}
		}
	}
}

func TestLaneRestoresTheOrder(t *testing.T) {
	const letters = 50
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		first := uint32(math.MaxUint32 - letters/2) // the numbers wrap around
		ln, want := lane{next: first}, first
		take := func() {
			if got := ln.pop().seq; got != want {
				t.Fatalf("seed %d: got letter %d, want %d", seed, got, want)
			}
			want++
		}
		for _, i := range rng.Perm(letters) {
			ln.add(letter{target: target{to: vnode.ID(1), seq: first + uint32(i)}})
			if len(ln.queue) > 0 && rng.IntN(2) == 0 {
				take()
			}
		}
		for len(ln.queue) > 0 {
			take()
		}
		if want != first+letters || len(ln.early) > 0 {
			t.Fatalf("seed %d: %d letters came out, and %d are left", seed, want-first, len(ln.early))
		}
	}
}

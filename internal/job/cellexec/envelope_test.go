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
		{&payload{from: cell.Driver, tag: math.MinInt}, []target{{0, 0}}},
		{&payload{from: 3, tag: 7, colour: 5, data: []byte("output")}, []target{{cell.Driver, math.MaxUint32}}},
		{&payload{from: cell.MaxCells - 1, tag: -1, data: []byte("to many")}, []target{{1, 9}, {2, 0}, {70, 4}, {cell.MaxCells - 1, 1}}},
	} {
		b := e.label()
		open := func(label []byte, to vnode.ID) (payload, target, error) {
			return openEnvelope(delivery.Delivery{To: uint64(to), Label: label, Data: e.data})
		}
		for _, want := range e.targets {
			p, got, err := open(b, want.to)
			if err != nil || got != want || p.from != e.from || p.tag != e.tag || p.colour != e.colour || !bytes.Equal(p.data, e.data) {
				t.Errorf("opened %+v for %v (%v), want %+v for %v", p, got, err, *e.payload, want)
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

func TestReorderQueueRestoresTheOrder(t *testing.T) {
	const messages = 50
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		first := uint32(math.MaxUint32 - messages/2) // the numbers wrap around
		q, want := reorderQueue{next: first}, first
		take := func() {
			if got := q.pop().seq; got != want {
				t.Fatalf("seed %d: got message %d, want %d", seed, got, want)
			}
			want++
		}
		for _, i := range rng.Perm(messages) {
			q.add(message{target: target{to: vnode.ID(1), seq: first + uint32(i)}})
			if len(q.queue) > 0 && rng.IntN(2) == 0 {
				take()
			}
		}
		for len(q.queue) > 0 {
			take()
		}
		if want != first+messages || len(q.early) > 0 {
			t.Fatalf("seed %d: %d messages came out, and %d are left", seed, want-first, len(q.early))
		}
	}
}

package cellexec

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"math/bits"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"unsafe"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

var sampleEnvelopes = []envelope{
	{payload{from: cell.Driver, tag: math.MinInt}, []target{{0, 0}}},
	{payload{from: 3, tag: 7, colour: 5}, []target{{cell.Driver, math.MaxUint32}}},
	{payload{from: cell.MaxCells - 1, tag: -1}, []target{{1, 9}, {70, 4}}},
	// A multicast and a part of it that was forwarded begin alike.
	{payload{from: cell.MaxCells - 1, tag: -1}, []target{{1, 9}, {2, 0}, {70, 4}, {cell.MaxCells - 1, 1}}},
}

func TestLabelRoundTrip(t *testing.T) {
	var got envelope
	for no, e := range sampleEnvelopes {
		label, decoded := e.appendLabel(nil), 0
		for _, want := range e.targets {
			target, again, err := got.readLabel(label, want.to)
			if err != nil || target != want || got.from != e.from || got.tag != e.tag || got.colour != e.colour {
				t.Errorf("read %+v for %v (%v), want %+v for %v", got.payload, target, err, e.payload, want)
			}
			if !again {
				decoded++
			}
		}
		if decoded != 1 {
			t.Errorf("envelope %d was decoded %d times", no, decoded)
		}
		if _, _, err := new(envelope).readLabel(label, 5); len(e.targets) > 1 && !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("reading envelope %d for another cell gives %v", no, err)
		}
		for size := range 4 {
			if _, _, err := new(envelope).readLabel(label[:size], e.targets[0].to); !errors.Is(err, wire.ErrMalformed) {
				t.Errorf("reading %d bytes of envelope %d gives %v", size, no, err)
			}
		}
	}
	usual := envelope{payload{from: 63, tag: 3, colour: 10}, []target{{1000, 1_000_000}}}
	if size := len(usual.appendLabel(nil)); size > 6 {
		t.Errorf("a usual label takes %d bytes", size)
	}
}

func TestAMessagesRecordKeepsItsFormat(t *testing.T) {
	const stored = "data" + "\x01\x00\x00\x00\x09\x00\x00\x00" + "\x03\x00\x00\x00\x00\x01\x00\x00" +
		"\xfe\xff\xff\xff\xff\xff\xff\xff" + "\xff\xff\xff\xff" + "\x05\x00\x00\x00" + "\x02\x00\x00\x00"
	want := &envelope{payload{from: cell.Driver, tag: -2, colour: 5, data: []byte("data")}, []target{{1, 9}, {3, 256}}}
	l, err := newLayout(relayApp, nil)
	must(t, err)
	if got, err := readEnvelope(l, []byte(stored)); !reflect.DeepEqual(got, want) || string(want.record()) != stored {
		t.Errorf("read %+v (%v), and wrote %q", got, err, want.record())
	}
}

func TestSlabsGiveAlignedCopiesThatPinLittle(t *testing.T) {
	var s slabs
	var originals, copies [][]byte
	rng := rand.New(rand.NewPCG(1, 0))
	for i := range 2000 {
		data := bytes.Repeat([]byte{byte(i)}, 1+rng.IntN(1<<rng.IntN(smallBits+1)))
		copied := s.clone(data)
		if uintptr(unsafe.Pointer(&copied[0]))%8 != 0 || cap(copied) != len(data) {
			t.Fatalf("a copy of %d bytes is at %p, with room for %d", len(data), copied, cap(copied))
		}
		if slab := s[bits.Len(uint(max(len(data), 8)-1))]; cap(slab) > 2*slabMessages*max(len(data), 8) {
			t.Fatalf("a copy of %d bytes holds on to %d", len(data), cap(slab))
		}
		originals, copies = append(originals, data), append(copies, copied)
	}
	if !slices.EqualFunc(originals, copies, bytes.Equal) {
		t.Error("a copy has changed")
	}
}

func TestTableAgreesWithAMap(t *testing.T) {
	var got table[int]
	want, rng := map[vnode.ID]int{}, rand.New(rand.NewPCG(1, 0))
	for range 5000 {
		id := []vnode.ID{cell.Driver, vnode.ID(rng.IntN(100)), vnode.ID(rng.IntN(1024) * 1024)}[rng.IntN(3)]
		got.at(id).value++
		if want[id]++; got.at(id).value != want[id] || got.count != len(want) {
			t.Fatalf("ID %d has %d, want %d; there are %d IDs, want %d", id, got.at(id).value, want[id], got.count, len(want))
		}
	}
	if !slices.EqualFunc(got.sorted(), slices.Sorted(maps.Keys(want)), func(s slot[int], id vnode.ID) bool { return unpackID(s.id()) == id && s.value == want[id] }) {
		t.Error("the sorted slots differ")
	}
}

func TestReorderQueueRestoresTheOrder(t *testing.T) {
	const messages = 50
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		first := uint32(math.MaxUint32 - messages/2) // the numbers wrap around
		q, want := newReorderQueue(first), first
		take := func() {
			if got := q.pop().seq; got != want {
				t.Fatalf("seed %d: got message %d, want %d", seed, got, want)
			}
			want++
		}
		for _, i := range rng.Perm(messages) {
			q.add(&queued{message: message{target: target{to: 1, seq: first + uint32(i)}}})
			if q.first != nil && rng.IntN(2) == 0 {
				take()
			}
		}
		for q.first != nil {
			take()
		}
		if want != first+messages || len(q.early) > 0 {
			t.Fatalf("seed %d: %d messages came out, and %d are left", seed, want-first, len(q.early))
		}
	}
}

package vnode_test

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/phx-grid/phx/vnode"
)

// model is a set of the IDs below 64, a bit each.
type model uint64

func (m model) ids() (ids []vnode.ID) {
	for id := range vnode.ID(64) {
		if m>>id&1 == 1 {
			ids = append(ids, id)
		}
	}
	return ids
}

func randomSet(rng *rand.Rand) (s vnode.Set, m model) {
	for range rng.IntN(8) {
		lo := rng.Uint64N(56)
		hi := lo + rng.Uint64N(9)
		s, m = s.Union(vnode.Range(vnode.ID(lo), vnode.ID(hi))), m|model(1<<hi-1<<lo)
	}
	return s, m
}

func checkSet(t *testing.T, what string, s vnode.Set, m model) {
	t.Helper()
	ids := m.ids()
	ranges := 0
	for range s.Ranges() {
		ranges++
	}
	if !slices.Equal(slices.Collect(s.All()), ids) || s.Len() != uint64(len(ids)) || s.Empty() != (m == 0) ||
		ranges != bits.OnesCount64(uint64(m&^(m<<1))) {
		t.Fatalf("%s is %v, want %v", what, s, ids)
	}
}

func TestSetAgreesWithABitmap(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		s, m := randomSet(rng)
		u, n := randomSet(rng)
		checkSet(t, "the union", s.Union(u), m|n)
		checkSet(t, "the intersection", s.Intersect(u), m&n)
		checkSet(t, "the difference", s.Subtract(u), m&^n)

		ids := slices.Repeat(m.ids(), 2)
		rng.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
		checkSet(t, "Of", vnode.Of(ids...), m)

		id := vnode.ID(rng.IntN(65))
		if s.Contains(id) != (m>>id&1 == 1) || s.Equal(u) != (m == n) || !s.Equal(vnode.Of(ids...)) {
			t.Fatalf("Contains(%d) or Equal(%v) is wrong for %v", id, u, s)
		}

		count, above := rng.Uint64N(20), m
		for range count {
			above &= above - 1
		}
		low, rest := s.Split(count)
		checkSet(t, "the low part", low, m&^above)
		checkSet(t, "the rest", rest, above)

		var decoded vnode.Set
		if err := decoded.UnmarshalBinary(must(s.MarshalBinary())); err != nil {
			t.Fatal(err)
		}
		checkSet(t, "the decoded set", decoded, m)

		checkSet(t, "the first operand, afterwards,", s, m)
		checkSet(t, "the second operand, afterwards,", u, n)
	}
}

func TestSetRefusesBadEncodings(t *testing.T) {
	for name, data := range map[string][]byte{
		"nothing":            {},
		"cut short":          {2, 1, 1},
		"a byte too many":    {1, 1, 1, 0},
		"an empty interval":  {1, 1, 0},
		"touching intervals": {2, 1, 1, 0, 1},
		"an overflow":        {1, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 2},
	} {
		s := vnode.Of(7)
		if err := s.UnmarshalBinary(data); err == nil || !s.Equal(vnode.Of(7)) {
			t.Errorf("%s: got %v and error %v", name, s, err)
		}
	}
}

func TestOfPanicsOnMinusOne(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("no panic")
		}
	}()
	vnode.Of(math.MaxUint64)
}

package interval

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/wire"
)

// The algebra of sets is tested through vnode.Set.

const universe = 48

func randomSet(rng *rand.Rand) Set {
	spans := make([]Span, rng.IntN(4))
	for i := range spans {
		lo := rng.Uint64N(universe)
		spans[i] = Span{lo, min(lo+rng.Uint64N(12), universe)}
	}
	return Collect(spans)
}

func TestCoversAndOverlaps(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		s, u := randomSet(rng), randomSet(rng)
		covers, overlaps := true, false
		for x := range uint64(universe) {
			covers = covers && (s.Contains(x) || !u.Contains(x))
			overlaps = overlaps || s.Contains(x) && u.Contains(x)
		}
		if s.Covers(u) != covers || s.Overlaps(u) != overlaps {
			t.Fatalf("%v and %v: want covers %v and overlaps %v", s, u, covers, overlaps)
		}
	}
}

func TestMapAgreesWithAnArray(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	var m Map[int]
	var want [universe]int
	for range 5000 {
		s, v, query := randomSet(rng), rng.IntN(4), randomSet(rng)
		m.Put(s, v)
		var odd []Span
		for x := range uint64(universe) {
			if s.Contains(x) {
				want[x] = v
			}
			if query.Contains(x) && want[x]%2 == 1 {
				odd = append(odd, Span{x, x + 1})
			}
		}
		if got := m.Where(query, func(v int) bool { return v%2 == 1 }); !slices.Equal(got, Collect(odd)) {
			t.Fatalf("in %v, the odd of %v are %v", want, query, got)
		}

		for x := range uint64(universe) {
			v, same := m.At(x)
			differs := func(other int) bool { return other != v }
			if x < same.Lo || x >= same.Hi || slices.ContainsFunc(want[same.Lo:min(same.Hi, universe)], differs) {
				t.Fatalf("in %v, At(%d) = %d, %v", want, x, v, same)
			}
		}

		var got [universe]int
		var end uint64
		for sp, v := range m.Within(Range(0, ^uint64(0))) {
			if sp.Lo < end || sp.Lo >= sp.Hi || v == 0 {
				t.Fatalf("after %d comes %v with value %d", end, sp, v)
			}
			for end = sp.Lo; end < sp.Hi; end++ {
				got[end] = v
			}
		}
		if got != want {
			t.Fatalf("the map has %v, want %v", got, want)
		}
	}
}

// Here the map has many leaves, which grow, shrink and are cleared by long spans.
func TestLargeMapAgreesWithAnArray(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	var m Map[int]
	var want [4096]int
	for step := range 20_000 {
		lo, length, v := rng.IntN(len(want)), 1+rng.IntN(3), rng.IntN(4)
		if rng.IntN(1000) == 0 {
			length = rng.IntN(len(want))
		}
		hi := min(lo+length, len(want))
		change := func(old int) int { return (old + v) % 4 }
		if step/4000%2 == 1 {
			change = func(int) int { return 0 }
			m.Put(Range(uint64(lo), uint64(hi)), 0)
		} else {
			m.Update(Range(uint64(lo), uint64(hi)), change)
		}
		for x := lo; x < hi; x++ {
			want[x] = change(want[x])
		}
		if step%50 != 0 {
			continue
		}
		var runs []Run[int]
		for x, end := 0, 0; x < len(want); x = end {
			for end < len(want) && want[end] == want[x] {
				end++
			}
			v, same := m.At(uint64(x))
			if v != want[x] || same.Lo != uint64(x) || min(same.Hi, uint64(len(want))) != uint64(end) {
				t.Fatalf("step %d: At(%d) = %d, %v; want %d up to %d", step, x, v, same, want[x], end)
			}
			if v != 0 {
				runs = append(runs, Run[int]{Span: same, Value: v})
			}
		}
		var within []Run[int]
		for sp, v := range m.Within(Range(0, ^uint64(0))) {
			within = append(within, Run[int]{Span: sp, Value: v})
		}
		if !slices.Equal(m.Runs(), runs) || !slices.Equal(within, runs) || m.Intervals() != len(runs) {
			t.Fatalf("step %d: the map counts %d runs and has %v, want %v", step, m.Intervals(), within, runs)
		}
		if slices.ContainsFunc(m.leaves, func(leaf []Run[int]) bool { return len(leaf) > 2*maxLeaf }) || len(m.leaves) > 1+len(runs)/minLeaf {
			t.Fatalf("step %d: %d runs lie unevenly in %d leaves", step, len(runs), len(m.leaves))
		}
	}
}

func TestStringCutsALongSetShort(t *testing.T) {
	var s Set
	for x := range uint64(20) {
		s = s.Union(Range(2*x, 2*x+1))
	}
	if got, want := s.String(), "{0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, and 4 more intervals}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestReadRefusesTooManySpans(t *testing.T) {
	var w wire.Writer
	w.Count(MaxSpans + 1)
	r := wire.NewReader(append(w, bytes.Repeat([]byte{1, 1}, MaxSpans+1)...))
	if s := Read(r); s != nil || r.Err() == nil {
		t.Errorf("read %d spans", len(s))
	}
}

func FuzzRead(f *testing.F) {
	for _, s := range []Set{nil, {{0, 1}, {2, 1 << 62}}, {{math.MaxUint64 - 1, math.MaxUint64}}} {
		var w wire.Writer
		s.Write(&w)
		f.Add([]byte(w))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s := Read(wire.NewReader(data))
		var w wire.Writer
		s.Write(&w)
		if !slices.Equal(s, Collect(slices.Clone(s))) || !slices.Equal(s, Read(wire.NewReader(w))) {
			t.Fatalf("read %#v, which is no set", s)
		}
	})
}

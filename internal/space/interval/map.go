package interval

import (
	"iter"
	"slices"
	"sort"
)

// Map gives values to some integers, as runs that are sorted, not empty and do not overlap.
type Map[V comparable] []Run[V]

// Run is a span whose members have one value.
type Run[V comparable] struct {
	_ struct{} `cbor:",toarray"`
	Span
	Value V
}

// from returns the runs that end after x.
func (m Map[V]) from(x uint64) Map[V] {
	return m[sort.Search(len(m), func(i int) bool { return m[i].Hi > x }):]
}

// At returns x's value, or the zero V if it has none, and a span around x for
// which the answer is the same.
func (m Map[V]) At(x uint64) (value V, same Span) {
	rest := m.from(x)
	if len(rest) > 0 && rest[0].Lo <= x {
		return rest[0].Value, rest[0].Span
	}
	same = Span{0, ^uint64(0)}
	if before := len(m) - len(rest); before > 0 {
		same.Lo = m[before-1].Hi
	}
	if len(rest) > 0 {
		same.Hi = rest[0].Lo
	}
	return value, same
}

// Within yields, in ascending order, the parts of s that have a value.
func (m Map[V]) Within(s Set) iter.Seq2[Span, V] {
	return func(yield func(Span, V) bool) {
		for _, sp := range s {
			for _, r := range m.from(sp.Lo) {
				if r.Lo >= sp.Hi {
					break
				}
				if !yield(Span{max(r.Lo, sp.Lo), min(r.Hi, sp.Hi)}, r.Value) {
					return
				}
			}
		}
	}
}

// Put gives all of s the value v. The zero V takes their values away.
func (m *Map[V]) Put(s Set, v V) {
	if len(s) == 0 {
		return
	}
	// The runs that s can touch are merged with it in one pass, and replaced once.
	old := m.from(s[0].Lo)
	first := len(*m) - len(old)
	old = old[:sort.Search(len(old), func(i int) bool { return old[i].Lo >= s[len(s)-1].Hi })]
	end := first + len(old)
	with := make(Map[V], 0, len(old)+len(s)+1)
	var none V
	for _, sp := range s {
		for len(old) > 0 && old[0].Lo < sp.Hi {
			r := &old[0]
			if r.Lo < sp.Lo {
				with = append(with, Run[V]{Span: Span{r.Lo, min(r.Hi, sp.Lo)}, Value: r.Value})
			}
			if r.Hi > sp.Hi {
				r.Lo = sp.Hi
			} else {
				old = old[1:]
			}
		}
		if v != none {
			with = append(with, Run[V]{Span: sp, Value: v})
		}
	}
	*m = slices.Replace(*m, first, end, append(with, old...)...)
}

// Cuts returns how many ends of s lie inside an interval of m. Giving a value
// to members of m, or taking it away, adds at most that many intervals.
func (m Map[V]) Cuts(s Set) (n int) {
	for _, sp := range s {
		for _, x := range [...]uint64{sp.Lo, sp.Hi} {
			if rest := m.from(x); len(rest) > 0 && rest[0].Lo < x {
				n++
			}
		}
	}
	return n
}

// Where returns the members of s that have a value which keep accepts.
func (m Map[V]) Where(s Set, keep func(V) bool) (out Set) {
	for sp, v := range m.Within(s) {
		if keep(v) {
			out = out.extend(sp)
		}
	}
	return out
}

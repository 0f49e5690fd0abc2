package interval

import (
	"iter"
	"slices"
	"sort"
)

// Map gives values to some integers. The zero Map is empty.
type Map[V comparable] struct{ runs []run[V] }

type run[V comparable] struct {
	Span
	value V
}

// from returns the runs that end after x.
func (m *Map[V]) from(x uint64) []run[V] {
	return m.runs[sort.Search(len(m.runs), func(i int) bool { return m.runs[i].Hi > x }):]
}

// Len returns the number of intervals in m.
func (m *Map[V]) Len() int { return len(m.runs) }

// At returns x's value, or the zero V if it has none, and a span around x for
// which the answer is the same.
func (m *Map[V]) At(x uint64) (value V, same Span) {
	rest := m.from(x)
	if len(rest) > 0 && rest[0].Lo <= x {
		return rest[0].value, rest[0].Span
	}
	same = Span{0, ^uint64(0)}
	if before := len(m.runs) - len(rest); before > 0 {
		same.Lo = m.runs[before-1].Hi
	}
	if len(rest) > 0 {
		same.Hi = rest[0].Lo
	}
	return value, same
}

// All yields every interval of m in ascending order.
func (m *Map[V]) All() iter.Seq2[Span, V] { return m.Within(Range(0, ^uint64(0))) }

// Within yields, in ascending order, the parts of s that have a value.
func (m *Map[V]) Within(s Set) iter.Seq2[Span, V] {
	return func(yield func(Span, V) bool) {
		for _, sp := range s {
			for _, r := range m.from(sp.Lo) {
				if r.Lo >= sp.Hi {
					break
				}
				if !yield(Span{max(r.Lo, sp.Lo), min(r.Hi, sp.Hi)}, r.value) {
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
	first := len(m.runs) - len(old)
	old = old[:sort.Search(len(old), func(i int) bool { return old[i].Lo >= s[len(s)-1].Hi })]
	end := first + len(old)
	with := make([]run[V], 0, len(old)+len(s)+1)
	var none V
	for _, sp := range s {
		for len(old) > 0 && old[0].Lo < sp.Hi {
			r := &old[0]
			if r.Lo < sp.Lo {
				with = append(with, run[V]{Span{r.Lo, min(r.Hi, sp.Lo)}, r.value})
			}
			if r.Hi > sp.Hi {
				r.Lo = sp.Hi
			} else {
				old = old[1:]
			}
		}
		if v != none {
			with = append(with, run[V]{sp, v})
		}
	}
	m.runs = slices.Replace(m.runs, first, end, append(with, old...)...)
}

// Cuts returns how many ends of s lie inside an interval of m. Giving a value
// to members of m, or taking it away, adds at most that many intervals.
func (m *Map[V]) Cuts(s Set) (n int) {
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
func (m *Map[V]) Where(s Set, keep func(V) bool) (out Set) {
	for sp, v := range m.Within(s) {
		if keep(v) {
			out = out.extend(sp)
		}
	}
	return out
}

package interval

import (
	"iter"
	"slices"
	"sort"
)

// A leaf of a [Map] is split when it has more than maxLeaf runs, and joined
// with a neighbour when it has fewer than minLeaf.
const minLeaf, maxLeaf = 16, 64

// Map gives values to some integers, as runs that are sorted, not empty and do not overlap.
// Runs that touch have different values. It is a B-tree of two levels, so that a change
// moves only the runs near it. The zero Map is empty.
type Map[V comparable] struct {
	leaves [][]Run[V] // none is empty, unless it is the only one
	runs   int
}

// Run is a span whose members have one value.
type Run[V comparable] struct {
	_ struct{} `cbor:",toarray"`
	Span
	Value V
}

// Intervals returns the number of runs.
func (m *Map[V]) Intervals() int { return m.runs }

// Empty reports whether no integer has a value.
func (m *Map[V]) Empty() bool { return m.runs == 0 }

// Runs returns a copy of the runs.
func (m *Map[V]) Runs() []Run[V] { return slices.Concat(m.leaves...) }

// find returns the leaf of the first run that ends after x, and its index there.
// If there is no such run, that is the end of the last leaf. The map must have a leaf.
func (m *Map[V]) find(x uint64) (leaf, index int) {
	leaf = sort.Search(len(m.leaves)-1, func(i int) bool { return m.leaves[i][len(m.leaves[i])-1].Hi > x })
	runs := m.leaves[leaf]
	return leaf, sort.Search(len(runs), func(i int) bool { return runs[i].Hi > x })
}

// At returns x's value, or the zero V if it has none, and a span around x for
// which the answer is the same.
func (m *Map[V]) At(x uint64) (value V, same Span) {
	same = Span{0, ^uint64(0)}
	if m.Empty() {
		return value, same
	}
	leaf, i := m.find(x)
	runs := m.leaves[leaf]
	if i < len(runs) {
		if runs[i].Lo <= x {
			return runs[i].Value, runs[i].Span
		}
		same.Hi = runs[i].Lo
	}
	if i > 0 {
		same.Lo = runs[i-1].Hi
	} else if leaf > 0 {
		same.Lo = m.leaves[leaf-1][len(m.leaves[leaf-1])-1].Hi
	}
	return value, same
}

// Within yields, in ascending order, the parts of s that have a value. The loop must not change the map.
func (m *Map[V]) Within(s Set) iter.Seq2[Span, V] {
	return func(yield func(Span, V) bool) {
		for rest := s; len(rest) > 0 && !m.Empty(); {
			sp := rest[0]
			leaf, i := m.find(sp.Lo)
			for {
				if i == len(m.leaves[leaf]) {
					if leaf, i = leaf+1, 0; leaf == len(m.leaves) {
						return
					}
				}
				r := &m.leaves[leaf][i]
				if r.Lo < sp.Hi && !yield(Span{max(r.Lo, sp.Lo), min(r.Hi, sp.Hi)}, r.Value) {
					return
				}
				if i++; r.Hi >= sp.Hi {
					rest = rest[1:].from(r.Lo) // so a small map is quick with a large set
					break
				}
			}
		}
	}
}

// Put gives all of s the value v. The zero V takes their values away.
func (m *Map[V]) Put(s Set, v V) {
	for _, sp := range s {
		m.put(sp, v)
	}
}

// Update gives each member of s the value that f makes of its present one.
func (m *Map[V]) Update(s Set, f func(V) V) {
	for _, sp := range s {
		for sp.Lo < sp.Hi {
			v, same := m.At(sp.Lo)
			end := min(sp.Hi, same.Hi)
			m.put(Span{sp.Lo, end}, f(v))
			sp.Lo = end
		}
	}
}

// put replaces the runs that overlap or touch sp with up to three: what is left of
// the first, sp itself, and what is left of the last.
func (m *Map[V]) put(sp Span, v V) {
	if m.leaves == nil {
		m.leaves = [][]Run[V]{nil}
	}
	first, i := m.find(max(sp.Lo, 1) - 1)
	last, j := m.find(sp.Hi)
	var before, after Run[V]
	if runs := m.leaves[first]; i < len(runs) && runs[i].Lo < sp.Lo {
		before = Run[V]{Span: Span{runs[i].Lo, sp.Lo}, Value: runs[i].Value}
	}
	if runs := m.leaves[last]; j < len(runs) && runs[j].Lo <= sp.Hi {
		after = Run[V]{Span: Span{sp.Hi, runs[j].Hi}, Value: runs[j].Value}
		j++
	}
	var none V
	with := make([]Run[V], 0, 3)
	for _, r := range [...]Run[V]{before, {Span: sp, Value: v}, after} {
		switch n := len(with); {
		case r.Value == none:
		case n > 0 && with[n-1].Hi == r.Lo && with[n-1].Value == r.Value:
			with[n-1].Hi = r.Hi
		default:
			with = append(with, r)
		}
	}
	for _, runs := range m.leaves[first:last] {
		j += len(runs)
	}
	m.join(first, last)
	m.leaves[first] = slices.Replace(m.leaves[first], i, j, with...)
	m.runs += len(with) - (j - i)
	m.balance(first)
}

// join makes one leaf of those from first to last.
func (m *Map[V]) join(first, last int) {
	if first < last {
		m.leaves = slices.Replace(m.leaves, first, last+1, slices.Concat(m.leaves[first:last+1]...))
	}
}

// balance joins or splits a leaf that has changed, if its size asks for that.
func (m *Map[V]) balance(leaf int) {
	if len(m.leaves[leaf]) < minLeaf && len(m.leaves) > 1 {
		leaf = max(leaf-1, 0)
		m.join(leaf, leaf+1)
	}
	switch runs := m.leaves[leaf]; {
	case len(runs) > maxLeaf:
		m.leaves = slices.Replace(m.leaves, leaf, leaf+1, slices.Clone(runs[:len(runs)/2]), slices.Clone(runs[len(runs)/2:]))
	case cap(runs) > 4*maxLeaf: // a long span has cleared many leaves
		m.leaves[leaf] = append([]Run[V](nil), runs...)
	}
}

// Cuts returns how many ends of s lie inside an interval of m. Giving a value
// to members of m, or taking it away, adds at most that many intervals.
func (m *Map[V]) Cuts(s Set) (n int) {
	var none V
	for _, sp := range s {
		for _, x := range [...]uint64{sp.Lo, sp.Hi} {
			if v, same := m.At(x); v != none && same.Lo < x {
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

// Among returns the members of s that have a value.
func (m *Map[V]) Among(s Set) Set { return m.Where(s, func(V) bool { return true }) }

// Overlaps reports whether a member of s has a value.
func (m *Map[V]) Overlaps(s Set) bool {
	for range m.Within(s) {
		return true
	}
	return false
}

// Values returns the values that members of s have, each once, in the order of their lowest members.
func (m *Map[V]) Values(s Set) (values []V) {
	seen := map[V]bool{}
	for _, v := range m.Within(s) {
		if !seen[v] {
			seen[v], values = true, append(values, v)
		}
	}
	return values
}

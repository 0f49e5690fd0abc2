// Package interval holds sets of integers, and maps from them, as sorted
// intervals: the cost follows the number of intervals and not their size.
package interval

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/phx-grid/phx/internal/wire"
)

// MaxSpans is the most spans that [Read] accepts.
const MaxSpans = 1 << 21

// Span is the integers from Lo up to, but without, Hi.
type Span struct{ Lo, Hi uint64 }

// Set is a list of spans that are sorted, not empty and do not touch. No
// operation changes a Set, and results may share memory with operands.
type Set []Span

// Range returns [lo, hi), which is empty unless lo < hi.
func Range(lo, hi uint64) Set {
	if lo >= hi {
		return nil
	}
	return Set{{lo, hi}}
}

// Collect returns the union of spans, and takes over the slice.
func Collect(spans []Span) Set {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Lo, b.Lo) })
	s := Set(spans[:0])
	for _, sp := range spans {
		s = s.extend(sp)
	}
	if len(s) == 0 {
		return nil
	}
	return s
}

// extend adds, in place, a span that starts no lower than the last one.
func (s Set) extend(sp Span) Set {
	if sp.Lo >= sp.Hi {
		return s
	}
	if n := len(s); n > 0 && sp.Lo <= s[n-1].Hi {
		s[n-1].Hi = max(s[n-1].Hi, sp.Hi)
		return s
	}
	return append(s, sp)
}

// from returns the spans that end after x.
func (s Set) from(x uint64) Set {
	if len(s) == 0 || s[0].Hi > x { // as for most sets that a message meets
		return s
	}
	return s.search(x)
}

// search is apart from [Set.from] so that the compiler inlines that.
//
//go:noinline
func (s Set) search(x uint64) Set {
	return s[sort.Search(len(s), func(i int) bool { return s[i].Hi > x }):]
}

// Empty reports whether s has no member.
func (s Set) Empty() bool { return len(s) == 0 }

// Len returns the number of members.
func (s Set) Len() (n uint64) {
	for _, sp := range s {
		n += sp.Hi - sp.Lo
	}
	return n
}

// All yields the members in ascending order.
func (s Set) All(yield func(uint64) bool) {
	for _, sp := range s {
		for x := sp.Lo; x < sp.Hi; x++ {
			if !yield(x) {
				return
			}
		}
	}
}

// Contains reports whether x is a member.
func (s Set) Contains(x uint64) bool {
	s = s.from(x)
	return len(s) > 0 && s[0].Lo <= x
}

// Covers reports whether every member of t is one of s.
func (s Set) Covers(t Set) bool {
	for _, sp := range t {
		if s = s.from(sp.Lo); len(s) == 0 || s[0].Lo > sp.Lo || s[0].Hi < sp.Hi {
			return false
		}
	}
	return true
}

// Overlaps reports whether s and t have a member in common.
func (s Set) Overlaps(t Set) bool {
	if len(s) < len(t) {
		s, t = t, s
	}
	for _, sp := range t {
		if s = s.from(sp.Lo); len(s) > 0 && s[0].Lo < sp.Hi {
			return true
		}
	}
	return false
}

// Union returns the members of s or t.
func (s Set) Union(t Set) Set {
	if len(s) == 0 {
		return t
	}
	if len(t) == 0 {
		return s
	}
	out := make(Set, 0, len(s)+len(t))
	for len(s) > 0 || len(t) > 0 {
		if len(s) == 0 || len(t) > 0 && t[0].Lo < s[0].Lo {
			s, t = t, s
		}
		out, s = out.extend(s[0]), s[1:]
	}
	return out
}

// Intersect returns the members of both s and t.
func (s Set) Intersect(t Set) (out Set) {
	for _, a := range s {
		t = t.from(a.Lo)
		for _, b := range t {
			if b.Lo >= a.Hi {
				break
			}
			out = append(out, Span{max(a.Lo, b.Lo), min(a.Hi, b.Hi)})
		}
	}
	return out
}

// Subtract returns the members of s that are not in t.
func (s Set) Subtract(t Set) Set {
	if len(t) == 0 { // without a call
		return s
	}
	return s.subtract(t)
}

func (s Set) subtract(t Set) (out Set) {
	if !t.Overlaps(s) {
		return s
	}
	if len(t) == 1 && len(s) > 1 && t[0] == s[0] { // a set that is used up in order is not copied
		return s[1:]
	}
	for _, a := range s {
		t = t.from(a.Lo)
		for _, b := range t {
			if b.Lo >= a.Hi {
				break
			}
			out = out.extend(Span{a.Lo, b.Lo})
			a.Lo = b.Hi
		}
		out = out.extend(a)
	}
	return out
}

// String lists the first few spans, as in "{3, [8,16)}".
func (s Set) String() string {
	const shown = 16
	var parts []string
	for _, sp := range s[:min(len(s), shown)] {
		if sp.Hi-sp.Lo == 1 {
			parts = append(parts, fmt.Sprint(sp.Lo))
		} else {
			parts = append(parts, fmt.Sprintf("[%d,%d)", sp.Lo, sp.Hi))
		}
	}
	if len(s) > shown {
		parts = append(parts, fmt.Sprintf("and %d more intervals", len(s)-shown))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// Write appends s as a count and then each span's gap and length.
func (s Set) Write(w *wire.Writer) {
	w.Count(len(s))
	var end uint64
	for _, sp := range s {
		w.Uint(sp.Lo - end)
		w.Uint(sp.Hi - sp.Lo)
		end = sp.Hi
	}
}

// MarshalBinary returns what [Set.Write] appends.
func (s Set) MarshalBinary() ([]byte, error) {
	var w wire.Writer
	s.Write(&w)
	return w, nil
}

// UnmarshalBinary is the inverse of [Set.MarshalBinary].
func (s *Set) UnmarshalBinary(data []byte) error {
	r := wire.NewReader(data)
	*s = Read(r)
	return r.Done()
}

// Read is the inverse of [Set.Write]. It fails r unless the spans form a Set,
// of at most [MaxSpans].
func Read(r *wire.Reader) Set { return ReadInto(r, nil) }

// ReadInto is [Read] that puts the spans into room, if they fit.
func ReadInto(r *wire.Reader, room []Span) Set {
	s := Set(room[:0])
	n := r.Count()
	if n > MaxSpans {
		r.Fail()
		return nil
	}
	var end uint64
	for i := range n {
		lo := end + r.Uint()
		hi := lo + r.Uint()
		if lo < end || hi <= lo || i > 0 && lo == end {
			r.Fail()
			return nil
		}
		s, end = append(s, Span{lo, hi}), hi
	}
	return s
}

package vnode

import (
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
)

// ID is a virtual node: an address that outlives the processes that hold it.
type ID uint64

// Limit bounds the IDs that can be assumed: they are below it. The addresses
// above it belong to single processes; see [Space.Self].
const Limit ID = 1 << 62

// Set is an immutable set of IDs. It is kept as intervals, so a range of 2^40
// IDs costs what one ID does. The zero Set is empty, and stands for a field of a
// [Match] that is not set. No function or method returns it.
type Set struct {
	spans interval.Set // nil only in the zero Set
}

func newSet(spans interval.Set) Set {
	if spans == nil {
		spans = interval.Set{}
	}
	return Set{spans}
}

// Range returns the IDs from lo up to, but without, hi. It is empty unless
// lo < hi.
func Range(lo, hi ID) Set { return newSet(interval.Range(uint64(lo), uint64(hi))) }

// Of returns the set of the given IDs, which may repeat and come in any order.
// It panics on the largest uint64, which is no address and fits no interval.
func Of(ids ...ID) Set {
	spans := make([]interval.Span, len(ids))
	for i, id := range ids {
		if id == math.MaxUint64 {
			panic("vnode.Of: ID out of range (a converted -1?)")
		}
		spans[i] = interval.Span{Lo: uint64(id), Hi: uint64(id) + 1}
	}
	return newSet(interval.Collect(spans))
}

// Empty reports whether s has no ID.
func (s Set) Empty() bool { return s.spans.Empty() }

// Len returns the number of IDs in s.
func (s Set) Len() uint64 { return s.spans.Len() }

// Contains reports whether id is in s.
func (s Set) Contains(id ID) bool { return s.spans.Contains(uint64(id)) }

// Equal reports whether s and t have the same IDs.
func (s Set) Equal(t Set) bool { return slices.Equal(s.spans, t.spans) }

// Union returns the IDs in s or t.
func (s Set) Union(t Set) Set { return newSet(s.spans.Union(t.spans)) }

// Intersect returns the IDs in both s and t.
func (s Set) Intersect(t Set) Set { return newSet(s.spans.Intersect(t.spans)) }

// Subtract returns the IDs in s that are not in t.
func (s Set) Subtract(t Set) Set { return newSet(s.spans.Subtract(t.spans)) }

// Split returns the lowest n IDs of s, and the rest.
func (s Set) Split(n uint64) (low, rest Set) {
	for _, sp := range s.spans {
		if n < sp.Hi-sp.Lo {
			below := Range(0, ID(sp.Lo+n))
			return s.Intersect(below), s.Subtract(below)
		}
		n -= sp.Hi - sp.Lo
	}
	return newSet(s.spans), Of()
}

// All yields the IDs in ascending order.
func (s Set) All() iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for lo, hi := range s.Ranges() {
			for id := lo; id < hi; id++ {
				if !yield(id) {
					return
				}
			}
		}
	}
}

// Ranges yields the longest intervals [lo, hi) of s in ascending order.
func (s Set) Ranges() iter.Seq2[ID, ID] {
	return func(yield func(lo, hi ID) bool) {
		for _, sp := range s.spans {
			if !yield(ID(sp.Lo), ID(sp.Hi)) {
				return
			}
		}
	}
}

// String describes s for people, as in "{3, [8,16)}". It cuts a long set short.
func (s Set) String() string { return s.spans.String() }

// MarshalBinary encodes s, for sending it in a message. It fails if s has more
// than 2,097,152 intervals.
func (s Set) MarshalBinary() ([]byte, error) {
	if len(s.spans) > interval.MaxSpans {
		return nil, fmt.Errorf("encode a set of IDs: it has %d intervals, and the limit is %d", len(s.spans), interval.MaxSpans)
	}
	return s.spans.MarshalBinary()
}

// UnmarshalBinary sets s to what [Set.MarshalBinary] encoded.
func (s *Set) UnmarshalBinary(data []byte) error {
	var spans interval.Set
	if err := spans.UnmarshalBinary(data); err != nil {
		return fmt.Errorf("decode a set of IDs: %w", err)
	}
	*s = newSet(spans)
	return nil
}

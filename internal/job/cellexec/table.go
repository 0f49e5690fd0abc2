package cellexec

import (
	"cmp"
	"slices"

	"github.com/phx-grid/phx/vnode"
)

// table maps the IDs that one cell talks to, and never forgets one. A node's cells take
// turns, so each finds its tables out of the cache. A lookup here touches one cache line,
// and in a Go map three. The zero table is empty.
type table[T any] struct {
	slots []slot[T] // open addressing; the length is a power of two
	count int
}

type slot[T any] struct {
	id    uint32 // packed
	used  bool
	value T
}

// at returns the place of an ID's value, which is zero if the ID is new. It is valid until the next call.
func (t *table[T]) at(id vnode.ID) *T {
	if 4*t.count >= 3*len(t.slots) {
		t.grow()
	}
	key := packID(id)
	for i := int(uint64(key) * 0x9e3779b97f4a7c15 >> 33); ; i++ {
		s := &t.slots[i&(len(t.slots)-1)]
		if !s.used {
			s.id, s.used, t.count = key, true, t.count+1
		}
		if s.id == key {
			return &s.value
		}
	}
}

func (t *table[T]) grow() {
	old := t.slots
	t.slots, t.count = make([]slot[T], max(2*len(old), 2)), 0
	for _, s := range old {
		if s.used {
			*t.at(unpackID(s.id)) = s.value
		}
	}
}

// sorted returns the slots that are used, by ID.
func (t *table[T]) sorted() []slot[T] {
	slots := slices.DeleteFunc(slices.Clone(t.slots), func(s slot[T]) bool { return !s.used })
	slices.SortFunc(slots, func(a, b slot[T]) int { return cmp.Compare(a.id, b.id) })
	return slots
}

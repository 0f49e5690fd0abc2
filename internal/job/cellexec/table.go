package cellexec

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/phx-grid/phx/vnode"
)

// table has a counter for each ID that one cell talks to, and never forgets one. A node's
// cells take turns, so each finds its tables out of the cache. A lookup here touches one
// cache line, and in a Go map three. The zero table is empty.
type table[T any] struct {
	slots []slot[T] // open addressing; the length is a power of two
	count int
}

type slot[T any] struct {
	value T      // first, or an empty one would be padded
	key   uint32 // 0 if the slot is free
	next  uint32 // the number of the pair's next message
}

// keyOffset keeps every packed ID, also the driver's, from the key 0.
const keyOffset = 2

// id returns the packed ID of a slot that is used.
func (s *slot[T]) id() uint32 { return s.key - keyOffset }

// at returns an ID's slot, which is zero if the ID is new. It is valid until the next call.
func (t *table[T]) at(id vnode.ID) *slot[T] {
	key := packID(id) + keyOffset
	if len(t.slots) > 0 {
		if s := t.find(key); s.key != 0 {
			return s
		}
	}
	if t.count++; 4*t.count > 3*len(t.slots) {
		t.grow()
	}
	s := t.find(key)
	s.key = key
	return s
}

// find returns the slot that has a key, or else the free one where it belongs.
func (t *table[T]) find(key uint32) *slot[T] {
	for i := int(uint64(key) * 0x9e3779b97f4a7c15 >> 33); ; i++ {
		if s := &t.slots[i&(len(t.slots)-1)]; s.key == key || s.key == 0 {
			return s
		}
	}
}

func (t *table[T]) grow() {
	old := t.slots
	t.slots = make([]slot[T], max(2*len(old), 2))
	for _, s := range old {
		if s.key != 0 {
			*t.find(s.key) = s
		}
	}
}

func (t *table[T]) bytes() int { return len(t.slots) * int(unsafe.Sizeof(slot[T]{})) }

// sorted returns the slots that are used, by ID.
func (t *table[T]) sorted() []slot[T] {
	slots := slices.DeleteFunc(slices.Clone(t.slots), func(s slot[T]) bool { return s.key == 0 })
	slices.SortFunc(slots, func(a, b slot[T]) int { return cmp.Compare(a.id(), b.id()) })
	return slots
}

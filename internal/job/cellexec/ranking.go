package cellexec

import "slices"

// ranking is a [heap.Interface] of items that know their place in it.
type ranking[T interface {
	Before(other T) bool
	SetIndex(index int)
}] []T

// slot is an item's place in a ranking.
type slot struct{ index int }

// unranked is the index of an item that is in no ranking.
const unranked = -1

func (s *slot) SetIndex(index int) { s.index = index }

func (h ranking[T]) Len() int { return len(h) }

func (h ranking[T]) Less(i, j int) bool { return h[i].Before(h[j]) }

func (h ranking[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].SetIndex(i)
	h[j].SetIndex(j)
}

func (h *ranking[T]) Push(x any) {
	item := x.(T)
	item.SetIndex(len(*h))
	*h = append(*h, item)
}

func (h *ranking[T]) Pop() any {
	last := len(*h) - 1
	item := (*h)[last]
	item.SetIndex(unranked)
	*h = slices.Delete(*h, last, last+1)
	return item
}

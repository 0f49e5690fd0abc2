package buffer

// maxIdleItems is the most room that an empty Queue keeps.
const maxIdleItems = 4096

// Queue is first in, first out. One that is emptied as fast as it is filled allocates
// nothing. The zero Queue is empty.
type Queue[T any] struct {
	items []T
	first int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return len(q.items) - q.first }

// Items returns the items, oldest first, until the next Push or Pop.
func (q *Queue[T]) Items() []T { return q.items[q.first:] }

// Push adds an item.
func (q *Queue[T]) Push(item T) {
	if len(q.items) == cap(q.items) && q.first > len(q.items)/2 {
		n := copy(q.items, q.Items())
		clear(q.items[n:])
		q.items, q.first = q.items[:n], 0
	}
	q.items = append(q.items, item)
}

// Pop removes the oldest item, and returns it.
func (q *Queue[T]) Pop() (item T) {
	item, q.items[q.first] = q.items[q.first], item
	if q.first++; q.first == len(q.items) {
		if q.items, q.first = q.items[:0], 0; cap(q.items) > maxIdleItems {
			q.items = nil
		}
	}
	return item
}

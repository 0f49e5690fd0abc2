package delivery

// list is a doubly linked list whose links live in its elements, so that one
// element can be in several lists and joining one allocates nothing.
type list[T any] struct{ first, last *link[T] }

type link[T any] struct {
	prev, next *link[T]
	owner      *T
}

func (l *list[T]) push(n *link[T], owner *T) { l.insertAfter(l.last, n, owner) }

// insertAfter puts n behind prev, which is nil only in an empty list.
func (l *list[T]) insertAfter(prev, n *link[T], owner *T) {
	*n = link[T]{prev: prev, owner: owner}
	if prev == nil {
		l.first = n
	} else {
		n.next, prev.next = prev.next, n
	}
	if n.next == nil {
		l.last = n
	} else {
		n.next.prev = n
	}
}

func (l *list[T]) remove(n *link[T]) {
	if n.prev == nil {
		l.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.last = n.prev
	} else {
		n.next.prev = n.prev
	}
	*n = link[T]{}
}

// all yields the elements in order. The loop may remove the element that it is
// at, and does not see what it inserts right behind it.
func (l *list[T]) all(yield func(*T) bool) { l.first.onwards(yield) }

// onwards is all from one element on.
func (n *link[T]) onwards(yield func(*T) bool) {
	for n != nil {
		next := n.next
		if !yield(n.owner) {
			return
		}
		n = next
	}
}

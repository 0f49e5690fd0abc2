package cellexec

// urgency orders messages: the lowest rank first, and equals by their arrival.
type urgency struct {
	rank    int
	arrival uint64
}

func (u urgency) before(other urgency) bool {
	return u.rank < other.rank || u.rank == other.rank && u.arrival < other.arrival
}

// heap has its most urgent item first. It is used several times for each message, where
// the indirect calls of container/heap would cost more than all the rest.
type heap[T any] []*heapNode[T]

// heapNode is an item's place in a heap. The item embeds it.
type heapNode[T any] struct {
	urgency
	item  T
	place int // its index plus one, or 0 outside the heap
}

// set gives a node a new urgency, and adds it if it is outside the heap.
func (h *heap[T]) set(n *heapNode[T], u urgency) {
	if n.urgency = u; n.place == 0 {
		*h = append(*h, n)
		n.place = len(*h)
	}
	h.sift(n, n.place-1)
}

// remove takes a node out, if it is in the heap.
func (h *heap[T]) remove(n *heapNode[T]) {
	if n.place == 0 {
		return
	}
	end := len(*h) - 1
	last := (*h)[end]
	(*h)[end] = nil
	if *h = (*h)[:end]; last != n {
		h.sift(last, n.place-1)
	}
	n.place = 0
}

// sift puts n where it belongs, starting from the free index i.
func (h heap[T]) sift(n *heapNode[T], i int) {
	for i > 0 && n.before(h[(i-1)/2].urgency) {
		h[i] = h[(i-1)/2]
		h[i].place, i = i+1, (i-1)/2
	}
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].before(h[child].urgency) {
			child++
		}
		if !h[child].before(n.urgency) {
			break
		}
		h[i] = h[child]
		h[i].place, i = i+1, child
	}
	h[i], n.place = n, i+1
}

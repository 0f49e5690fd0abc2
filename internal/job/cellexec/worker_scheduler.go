package cellexec

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// scheduler has the cells of one job on one node, their mailboxes, and the
// order in which they run. It does not lock, wait or send.
type scheduler struct {
	cells    map[vnode.ID]*localCell
	ready    indexedHeap[*localCell]
	holds    int // on all cells
	arrivals uint64
	queued   int64
	// cellBytes and messageBytes are the memory in use.
	cellBytes, messageBytes int64
	// priorityErr is the first failure of a cell's Priority.
	priorityErr error
}

// runState is where a cell stands with the scheduler.
type runState struct {
	waiting indexedHeap[*reorderQueue] // the queues whose next message has come
	// holds counts the reasons not to schedule it: its handler runs, or it is
	// being loaded, saved or moved.
	holds int
	// If it is ready, it is in the heap, and best and rank give its most urgent message.
	heapSlot
	best *reorderQueue
	rank int
}

func (s *scheduler) add(c *localCell) {
	s.cells[c.id] = c
	s.cellBytes += c.cost.Bytes
}

// idle reports whether no cell can run, or is held.
func (s *scheduler) idle() bool { return s.holds == 0 && len(s.ready) == 0 }

// enqueue puts a message into a cell's mailbox.
func (s *scheduler) enqueue(c *localCell, p *payload, t target) message {
	q := c.queues[p.from]
	if q == nil {
		q = &reorderQueue{}
		c.queues[p.from] = q
	}
	s.arrivals++
	s.queued++
	s.messageBytes += job.MessageOverhead
	if p.refs++; p.refs == 1 {
		s.messageBytes += int64(len(p.data))
	}
	m, wasEmpty := message{p, t, s.arrivals}, len(q.queue) == 0
	if q.add(m); wasEmpty && len(q.queue) > 0 {
		heap.Push(&c.waiting, q)
		s.consider(c, q)
	}
	return m
}

func (s *scheduler) uncount(m message) {
	s.queued--
	s.messageBytes -= job.MessageOverhead
	if m.refs--; m.refs == 0 {
		s.messageBytes -= int64(len(m.data))
	}
}

// consider makes the head of q the cell's next message, if it is the most urgent.
func (s *scheduler) consider(c *localCell, q *reorderQueue) {
	if c.holds > 0 {
		return
	}
	switch rank, err := c.priority(q.queue[0]); {
	case err != nil:
		s.priorityErr = cmp.Or(s.priorityErr, err)
	case rank == cell.Later:
	case c.index == notInHeap:
		c.best, c.rank = q, rank
		heap.Push(&s.ready, c)
	case !c.outranks(rank, q):
		c.best, c.rank = q, rank
		heap.Fix(&s.ready, c.index)
	}
}

// start takes the most urgent message, and holds its cell until finish.
func (s *scheduler) start() (*localCell, message) {
	c := s.ready[0]
	s.hold(c)
	m := c.best.pop()
	if len(c.best.queue) == 0 {
		heap.Remove(&c.waiting, c.best.index)
	} else {
		heap.Fix(&c.waiting, c.best.index)
	}
	s.uncount(m)
	return c, m
}

func (s *scheduler) finish(c *localCell, cost cell.Cost) {
	s.cellBytes += cost.Bytes - c.cost.Bytes
	c.cost, c.tasks = cost, c.tasks+1
	s.release(c)
}

// hold starts no more handlers of the cell. One may still be running.
func (s *scheduler) hold(c *localCell) {
	if c.index != notInHeap {
		heap.Remove(&s.ready, c.index)
	}
	c.holds++
	s.holds++
}

func (s *scheduler) release(c *localCell) {
	c.holds--
	s.holds--
	queues := c.waiting
	// Without priorities the oldest message wins, however many senders wait.
	if _, chooses := c.cell.(cell.Prioritizer); !chooses {
		queues = queues[:min(len(queues), 1)]
	}
	for _, q := range queues {
		s.consider(c, q)
	}
}

// remove takes a held cell away, and returns the messages in its mailbox.
func (s *scheduler) remove(c *localCell) []message {
	messages := c.mailbox()
	for _, m := range messages {
		s.uncount(m)
	}
	delete(s.cells, c.id)
	s.cellBytes -= c.cost.Bytes
	s.holds -= c.holds
	return messages
}

// Before orders the cells that are ready.
func (c *localCell) Before(other *localCell) bool { return c.outranks(other.rank, other.best) }

// outranks reports whether the cell's next message goes before the head of q.
func (c *localCell) outranks(rank int, q *reorderQueue) bool {
	return c.rank < rank || c.rank == rank && c.best.Before(q)
}

// Before orders queues by the arrival of their first messages.
func (q *reorderQueue) Before(other *reorderQueue) bool {
	return q.queue[0].arrival < other.queue[0].arrival
}

// indexedHeap is a [heap.Interface] of items that know their place in it.
type indexedHeap[T interface {
	Before(other T) bool
	SetIndex(index int)
}] []T

// heapSlot is an item's place in an indexedHeap, or notInHeap.
type heapSlot struct{ index int }

const notInHeap = -1

func (s *heapSlot) SetIndex(index int) { s.index = index }

func (h indexedHeap[T]) Len() int           { return len(h) }
func (h indexedHeap[T]) Less(i, j int) bool { return h[i].Before(h[j]) }

func (h indexedHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].SetIndex(i)
	h[j].SetIndex(j)
}

func (h *indexedHeap[T]) Push(x any) {
	x.(T).SetIndex(len(*h))
	*h = append(*h, x.(T))
}

func (h *indexedHeap[T]) Pop() any {
	last := len(*h) - 1
	item := (*h)[last]
	item.SetIndex(notInHeap)
	*h = slices.Delete(*h, last, last+1)
	return item
}

package cellexec

import (
	"math"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// maxFree bounds the records of messages that are kept for reuse.
const maxFree = 1024

// scheduler has the cells of one job on one node, their mailboxes, and the order in
// which they run. It does not lock, wait, send or call the app.
//
// Only the app can rank the messages of a cell that has a Priority. So a cell with
// unranked messages goes before all others, and its turn on a core is used to rank them.
type scheduler struct {
	byID     []*localCell     // nil for those that are elsewhere
	cells    int              // that are here
	ready    heap[*localCell] // by their most urgent messages
	holds    int              // on all cells
	arrivals uint64
	queued   int64
	// newest is the latest arrival among the messages taken since [session.liftPassedOver].
	newest uint64
	// cellBytes and messageBytes are the memory in use.
	cellBytes, messageBytes int64

	free     []*queued
	counters []int32 // a slab of them, for [payload.refs]
}

// runState is where a cell stands with the scheduler.
type runState struct {
	// Each queue whose next message has come is in one of these two.
	ranked   heap[*senderQueue]
	unranked []*senderQueue
	// holds counts the reasons not to schedule it: it has its turn, or it is
	// being loaded, saved, moved or slowed.
	holds int
	// backlog is the bytes in its mailbox, shared or not. newest is like the scheduler's.
	backlog int64
	newest  uint64
	heapNode[*localCell]
}

// senderQueue is the part of a cell's mailbox that is from one sender.
type senderQueue struct {
	reorderQueue
	heapNode[*senderQueue]
	// throttle is set while the sender is told to stop. With passedOver, it is not told so again.
	throttle   *throttle
	passedOver bool
}

func newSenderQueue(next uint32) *senderQueue {
	q := &senderQueue{reorderQueue: newReorderQueue(next)}
	q.item = q
	return q
}

func (s *scheduler) add(c *localCell) {
	s.byID = append(s.byID, make([]*localCell, max(int(c.id)+1-len(s.byID), 0))...)
	s.byID[c.id], s.cells = c, s.cells+1
	s.cellBytes += c.cost.Bytes
}

// cell returns a cell if it is here, or else nil.
func (s *scheduler) cell(id vnode.ID) *localCell {
	if id < vnode.ID(len(s.byID)) {
		return s.byID[id]
	}
	return nil
}

// allCells returns the cells that are here, by ID.
func (s *scheduler) allCells() []*localCell {
	return slices.DeleteFunc(slices.Clone(s.byID), func(c *localCell) bool { return c == nil })
}

// idle reports whether no cell can run, or is held.
func (s *scheduler) idle() bool { return s.holds == 0 && len(s.ready) == 0 }

// enqueue puts a message into a cell's mailbox. Those that are given the same p share its data.
func (s *scheduler) enqueue(c *localCell, p *payload, t target) *queued {
	from := c.queues.at(p.from)
	if *from == nil {
		*from = newSenderQueue(0)
	}
	q := *from
	if p.refs == nil {
		if len(s.counters) == 0 {
			s.counters = make([]int32, 64)
		}
		p.refs, s.counters = &s.counters[len(s.counters)-1], s.counters[:len(s.counters)-1]
	}
	s.arrivals++
	s.queued++
	s.messageBytes += job.MessageOverhead
	c.backlog += job.MessageOverhead + int64(len(p.data))
	if *p.refs++; *p.refs == 1 {
		s.messageBytes += int64(len(p.data))
	}
	m, wasEmpty := reuse(&s.free), q.first == nil
	m.payload, m.target, m.arrival = *p, t, s.arrivals
	if q.add(m); wasEmpty && q.first != nil {
		c.file(q)
		s.schedule(c)
	}
	return m
}

// reuse takes an item off a list of free ones, or else allocates one.
func reuse[T any](free *[]*T) *T {
	last := len(*free) - 1
	if last < 0 {
		return new(T)
	}
	item := (*free)[last]
	*free = (*free)[:last]
	return item
}

func (s *scheduler) uncount(m *message) {
	s.queued--
	s.messageBytes -= job.MessageOverhead
	if *m.refs--; *m.refs == 0 {
		s.messageBytes -= int64(len(m.data))
	}
}

// file takes note of a queue that has a new first message.
func (c *localCell) file(q *senderQueue) {
	if c.prioritizer == nil {
		c.setRank(q, 0)
	} else {
		c.ranked.remove(&q.heapNode)
		c.unranked = append(c.unranked, q)
	}
}

func (c *localCell) setRank(q *senderQueue, rank int) {
	c.ranked.set(&q.heapNode, urgency{rank, q.first.arrival})
}

// forgetRanks follows a change in the cell's state, on which its Priority may depend.
func (c *localCell) forgetRanks() {
	if c.prioritizer != nil {
		for _, n := range c.ranked {
			n.place, c.unranked = 0, append(c.unranked, n.item)
		}
		c.ranked = c.ranked[:0]
	}
}

// schedule makes a cell ready, if it is free and has something to do.
func (s *scheduler) schedule(c *localCell) {
	switch {
	case c.holds > 0:
	case len(c.unranked) > 0:
		s.ready.set(&c.heapNode, urgency{rank: math.MinInt})
	case len(c.ranked) > 0 && c.ranked[0].rank != cell.Later:
		s.ready.set(&c.heapNode, c.ranked[0].urgency)
	}
}

// asleep reports whether a cell has no message, but those that it has put off.
func (c *localCell) asleep() bool { return c.holds == 0 && c.place == 0 }

// take removes the most urgent message of a cell that is held, and has none unranked.
func (s *scheduler) take(c *localCell) (*senderQueue, *queued) {
	q := c.ranked[0].item
	m := q.pop()
	if q.first == nil {
		c.ranked.remove(&q.heapNode)
	} else {
		c.file(q)
	}
	s.uncount(&m.message)
	c.backlog -= job.MessageOverhead + int64(len(m.data))
	c.newest, s.newest = max(c.newest, m.arrival), max(s.newest, m.arrival)
	return q, m
}

// handled notes the outcome of a handler, and reuses the record of its message.
func (s *scheduler) handled(c *localCell, m *queued, cost cell.Cost) {
	s.cellBytes += cost.Bytes - c.cost.Bytes
	c.cost, c.tasks = cost, c.tasks+1
	c.forgetRanks()
	if m.data, m.behind = nil, nil; len(s.free) < maxFree {
		s.free = append(s.free, m)
	}
}

// hold gives the cell no more turns. It may still be in one.
func (s *scheduler) hold(c *localCell) {
	s.ready.remove(&c.heapNode)
	c.holds++
	s.holds++
}

func (s *scheduler) release(c *localCell) {
	c.holds--
	s.holds--
	s.schedule(c)
}

// remove takes a held cell away, and returns the messages in its mailbox.
func (s *scheduler) remove(c *localCell) []message {
	messages := c.mailbox()
	for i := range messages {
		s.uncount(&messages[i])
	}
	s.byID[c.id], s.cells = nil, s.cells-1
	s.cellBytes -= c.cost.Bytes
	s.holds -= c.holds
	return messages
}

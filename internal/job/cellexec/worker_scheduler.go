package cellexec

import (
	"math"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// maxFree bounds the records of messages and the queues that are kept for reuse.
	maxFree = 1024
	// Beyond keptQueues on a node, a pair of cells has a queue only while it has messages.
	keptQueues = 1 << 13
	// headStartFactor scales [scheduler.headStart].
	headStartFactor = 8
)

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
	// loads has the last [cell.Cost.Load] of each cell that has stated one here.
	loads map[vnode.ID]float32
	// newest is the latest arrival among the messages taken since [session.liftPassedOver].
	newest uint64
	// These tell the memory in use; see worker_memory.go.
	cellBytes, messageBytes, queueCount int64
	// Above fullAt bytes the mailboxes are full. queuedWithRoom is queued as of when they last were not.
	fullAt, queuedWithRoom int64

	free       []*queued
	freeQueues []*senderQueue
	counters   []int32 // a slab of them, for [payload.refs]
}

// runState is where a cell stands with the scheduler.
type runState struct {
	// Each queue whose next message has come is in ranked, or else waits in ranking.
	ranked  heap[*senderQueue]
	ranking *ranking // nil unless the cell has a Priority
	// holds counts the reasons not to schedule it: it has its turn, or it is
	// being loaded, saved, moved or slowed.
	holds int32
	// tableBytes is what is counted for its tables; see worker_memory.go.
	tableBytes uint32
	// backlog is the bytes in its mailbox, shared or not.
	backlog int64
	heapNode[*localCell]
}

// ranking is a cell's Priority, and the queues that it has yet to rank.
type ranking struct {
	cell.Prioritizer
	unranked []*senderQueue
}

func (c *localCell) mustRank() bool { return c.ranking != nil && len(c.ranking.unranked) > 0 }

// senderQueue is the part of a cell's mailbox that is from one sender.
type senderQueue struct {
	reorderQueue
	heapNode[*senderQueue]
	// throttle is set while the sender is told to stop. With passedOver, it is not told so again.
	throttle   *throttle
	passedOver bool
}

func (s *scheduler) newQueue(next uint32) *senderQueue {
	q := reuse(&s.freeQueues)
	q.reorderQueue, q.item = newReorderQueue(next), q
	s.queueCount++
	return q
}

// dropIfIdle takes away a sender's queue if it has no message and no throttle.
func (s *scheduler) dropIfIdle(c *localCell, sender vnode.ID) {
	from := c.queues.at(sender)
	q := from.value
	if q.first != nil || len(q.early) > 0 || q.throttle != nil {
		return
	}
	from.value, from.next = nil, q.next
	if s.queueCount--; len(s.freeQueues) < maxFree {
		s.freeQueues = append(s.freeQueues, q)
	}
}

func (s *scheduler) add(c *localCell) {
	s.byID = append(s.byID, make([]*localCell, max(int(c.id)+1-len(s.byID), 0))...)
	s.byID[c.id], s.cells = c, s.cells+1
	c.tableBytes = c.measureTables()
	s.cellBytes += c.bytes()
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
	if from.value == nil {
		from.value = s.newQueue(from.next)
	}
	q := from.value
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
	p.owner.Fill()
	p.owner.Hold()
	m, wasEmpty := reuse(&s.free), q.first == nil
	m.payload, m.target, m.arrival, m.due = *p, t, s.arrivals, s.arrivals
	if s.messageBytes+s.queued*queueOverhead <= s.fullAt { // each may have a queue to itself
		s.queuedWithRoom = s.queued
	} else if p.from != c.id && (c.pressure == nil || len(c.pressure.throttles) == 0) {
		m.due -= s.headStart()
	}
	if q.add(m); wasEmpty && q.first != nil {
		c.file(q)
		s.schedule(c)
	}
	return m
}

// headStart is by how many arrivals a new message goes ahead of other senders', when the
// mailboxes are full. In the order of arrival, all cells of an all-to-all would send
// before any received. Back pressure cannot help, with one message for each pair. So while
// the mailboxes grow, newer messages go first. A cell that has stopped a sender keeps to the
// order of arrival: to pass that sender over would let it go on.
func (s *scheduler) headStart() uint64 {
	return min(headStartFactor*uint64(max(s.queued-s.queuedWithRoom, 0)), s.arrivals)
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
	if c.ranking == nil {
		c.setRank(q, 0)
	} else {
		c.ranked.remove(&q.heapNode)
		c.ranking.unranked = append(c.ranking.unranked, q)
	}
}

func (c *localCell) setRank(q *senderQueue, rank int) {
	c.ranked.set(&q.heapNode, urgency{rank, q.first.due})
}

// forgetRanks follows a change in the cell's state, on which its Priority may depend.
func (c *localCell) forgetRanks() {
	if r := c.ranking; r != nil {
		for _, n := range c.ranked {
			n.place, r.unranked = 0, append(r.unranked, n.item)
		}
		c.ranked = c.ranked[:0]
	}
}

// schedule makes a cell ready, if it is free and has something to do.
func (s *scheduler) schedule(c *localCell) {
	switch {
	case c.holds > 0:
	case c.mustRank():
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
	if s.newest = max(s.newest, m.arrival); c.pressure != nil {
		c.pressure.newest = max(c.pressure.newest, m.arrival)
	}
	return q, m
}

// setCost updates what a cell has and needs, and reports whether that has changed.
func (s *scheduler) setCost(c *localCell, cost cell.Cost) bool {
	tableBytes := c.measureTables()
	sameLoad := float32(cost.Load) == s.loads[c.id]
	if sameLoad && keep(cost) == c.cost && tableBytes == c.tableBytes {
		return false
	}
	if !sameLoad {
		if s.loads == nil {
			s.loads = map[vnode.ID]float32{}
		}
		s.loads[c.id] = float32(cost.Load)
	}
	s.cellBytes -= c.bytes()
	c.cost, c.tableBytes = keep(cost), tableBytes
	s.cellBytes += c.bytes()
	return true
}

// handled follows a handler, and reuses the record of its message.
func (s *scheduler) handled(c *localCell, m *queued) {
	c.tasks++
	if c.forgetRanks(); s.queueCount > keptQueues {
		s.dropIfIdle(c, m.from)
	}
	if m.data, m.owner, m.behind = nil, nil, nil; len(s.free) < maxFree {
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
	for _, from := range c.queues.slots {
		if from.value != nil {
			s.queueCount--
		}
	}
	s.byID[c.id], s.cells = nil, s.cells-1
	s.cellBytes -= c.bytes()
	s.holds -= int(c.holds)
	return messages
}

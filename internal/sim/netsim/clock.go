package netsim

import (
	"container/heap"
	"time"
)

// Clock runs events by their time, and those of one time in the order given.
type Clock struct {
	now    time.Duration
	events events
	serial uint64
}

type event struct {
	at     time.Duration
	serial uint64
	run    func()
}

// Now returns the simulated time.
func (c *Clock) Now() time.Duration { return c.now }

// After has run called once d has passed.
func (c *Clock) After(d time.Duration, run func()) {
	c.serial++
	heap.Push(&c.events, &event{c.now + d, c.serial, run})
}

// Run lets time pass.
func (c *Clock) Run(d time.Duration) {
	end := c.now + d
	for len(c.events) > 0 && c.events[0].at <= end {
		e := heap.Pop(&c.events).(*event)
		c.now = e.at
		e.run()
	}
	c.now = end
}

type events []*event

func (q events) Len() int      { return len(q) }
func (q events) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *events) Push(e any)   { *q = append(*q, e.(*event)) }

func (q events) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].serial < q[j].serial
}

func (q *events) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return e
}

package sim

import (
	"slices"
	"sort"
	"time"
)

// clock is the event queue. Events of the same time run in the order of their scheduling.
type clock struct {
	now time.Duration
	// events has the next event last, so that adding one for the near future is cheap.
	events []event
}

type event struct {
	at  time.Duration
	run func()
}

func (c *clock) after(d time.Duration, run func()) {
	at := c.now + d
	i := sort.Search(len(c.events), func(i int) bool { return c.events[i].at <= at })
	c.events = slices.Insert(c.events, i, event{at, run})
}

// pass lets time pass, and runs the events that fall due.
func (c *clock) pass(d time.Duration) {
	end := c.now + d
	for len(c.events) > 0 && c.events[len(c.events)-1].at <= end {
		e := c.events[len(c.events)-1]
		c.now, c.events = e.at, c.events[:len(c.events)-1]
		e.run()
	}
	c.now = end
}

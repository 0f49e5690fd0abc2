package celltest

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/phx-grid/phx/phoenix"
)

// A job may run ten handlers or a million, and nobody knows beforehand. So events
// come at growing distances, each a fraction of the handlers so far. Handlers get
// quicker in step, which leaves about the same simulated time between any two
// events: enough for some moves and a checkpoint.
const (
	// Handler number n takes handlerTime/n.
	handlerTime     = 4 * time.Second
	checkpointEvery = 300 * time.Millisecond
)

// Churn has nodes join, leave and crash for the rest of the test, whenever a job
// runs. It first brings the workers up to three. A job of 100 handlers meets about
// ten such events, and one of 100,000 about forty.
//
// The seed picks the events and their moments. Goroutines are still scheduled
// freely, so a seed does not repeat a run exactly.
func (c *Cluster) Churn(seed uint64) {
	c.t.Helper()
	if c.churning.Swap(true) {
		c.t.Fatal("Churn was called twice: for another seed, call celltest.Run again")
	}
	for len(c.present()) < 3 {
		c.Join()
	}
	rng := rand.New(rand.NewPCG(seed, 0))
	join := func() {
		if _, err := c.join(); err != nil {
			c.t.Error(err)
		}
	}
	// The last worker stays. It comes to that if the test removes nodes too.
	remove := func(how func(*phoenix.Node)) func() {
		return func() {
			if nodes := c.present(); len(nodes) > 1 {
				how(nodes[rng.IntN(len(nodes))])
			}
		}
	}
	leave, crash := remove(c.Leave), remove(c.Crash)

	var churning sync.WaitGroup
	c.t.Cleanup(churning.Wait)
	churning.Go(func() {
		for events := []func(){join, leave, join, crash}; ; {
			rng.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
			for _, event := range events {
				c.pace.ringAfter(rng.Float64() / 2)
				select {
				case <-c.pace.due:
					event()
				case <-c.t.Context().Done():
					return
				}
			}
		}
	})
}

// pace counts a job's handlers.
type pace struct {
	due chan struct{}

	mu      sync.Mutex
	handled int
	ringAt  int // 0 for never
}

// headStart stands for handlers before the first, which would otherwise take long.
const headStart = 8

func (p *pace) restart() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handled, p.ringAt = 0, min(p.ringAt, headStart/2)
}

// ringAfter has due receive when the count has grown by a fraction.
func (p *pace) ringAfter(fraction float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ringAt = p.handled + 1 + int(fraction*float64(headStart+p.handled))
}

// count returns how long the next handler is to take.
func (p *pace) count() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.handled++; p.ringAt != 0 && p.handled >= p.ringAt {
		p.ringAt = 0
		p.due <- struct{}{}
	}
	return handlerTime / time.Duration(headStart+p.handled)
}

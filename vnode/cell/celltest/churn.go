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
	// The last worker is never removed. That matters if the test removes nodes too.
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
				c.clock.signalAfter(rng.Float64() / 2)
				select {
				case <-c.clock.due:
					event()
				case <-c.t.Context().Done():
					return
				}
			}
		}
	})
}

// handlerClock counts a job's handlers, and says when the next event of the churn is due.
type handlerClock struct {
	due chan struct{}

	mu       sync.Mutex
	handled  int
	signalAt int // 0 for never
}

// headStart is added to the count, so that the first handlers do not take long.
const headStart = 8

func (p *handlerClock) restart() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handled, p.signalAt = 0, min(p.signalAt, headStart/2)
}

// signalAfter sends on due once the count has grown by a fraction.
func (p *handlerClock) signalAfter(fraction float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.signalAt = p.handled + 1 + int(fraction*float64(headStart+p.handled))
}

// count returns how long the next handler is to take.
func (p *handlerClock) count() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.handled++; p.signalAt != 0 && p.handled >= p.signalAt {
		p.signalAt = 0
		p.due <- struct{}{}
	}
	return handlerTime / time.Duration(headStart+p.handled)
}

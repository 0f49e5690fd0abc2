// Package spin waits by trying again and again, for as long as that pays.
//
// To sleep and be woken takes tens of microseconds, and a message between two cores
// less than one. But a spinning thread must not keep others from the core, least of
// all the one that it waits for. So a [Spinner] soon offers its core to other
// threads, stops if another goroutine wants its place, and after a failure lets more
// and more waits pass without a try.
package spin

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// greedyFor is how long a spinner keeps the core to itself.
	greedyFor = 10 * time.Microsecond
	// switchTime is less than another thread takes if it gets the core.
	switchTime = 2 * time.Microsecond
	// limit is how long it goes on without progress. It covers the time that a peer
	// needs to wake up, or two that sleep by turns would never start to spin.
	limit = 200 * time.Microsecond
	// triesPerLook is how many tries are made for each look at the clock.
	triesPerLook = 8
	// maxCrowds is how many looks in a row must find a goroutine without a place. One
	// that has just been woken seems so, until its thread has started.
	maxCrowds = 8
	// maxRest is the most waits that pass between two that are spun in vain.
	maxRest = 255
)

// Outcome is what one try has come to.
type Outcome int

// The outcomes of a try.
const (
	Nothing Outcome = iota
	Progress
	Done
)

// Spinner remembers whether one kind of wait has lately been short. It is for one
// goroutine at a time. The zero value is ready.
type Spinner struct {
	rest, nextRest int
	shared         bool // whether another thread took the core when it was last offered
}

// Until calls try until it is done, and reports false if the caller should sleep
// instead. It may not call try at all.
func (s *Spinner) Until(try func() Outcome) bool {
	if s.rest > 0 {
		s.rest--
		return false
	}
	if s.spin(try) {
		s.nextRest /= 2
		return true
	}
	s.rest, s.nextRest = s.nextRest, min(2*s.nextRest+1, maxRest)
	return false
}

func (s *Spinner) spin(try func() Outcome) bool {
	var since time.Duration // zero until the clock has been read after the last progress
	crowds := 0
	for {
		for range triesPerLook {
			switch try() {
			case Done:
				return true
			case Progress:
				since = 0
			case Nothing:
			}
		}
		offered := now()
		if since == 0 {
			since = offered
		}
		if !s.shared && offered-since < greedyFor {
			continue
		}
		yield()
		back := now()
		if s.shared = back-offered > switchTime; back-since > limit {
			return false // even if the wait is over: whoever took the core needs it
		}
		if !crowded() {
			crowds = 0
		} else if crowds++; crowds == maxCrowds {
			return false
		}
	}
}

var start = time.Now()

func now() time.Duration { return time.Since(start) }

// A [Busy] goroutine offers its core every offerEvery. A thread that then keeps it for
// greedyTime had more to do than to handle a message. Such losses are paid for by
// greedyPause times as long without an offer, but for a first few: on a busy
// machine, each offer would cost a time slice.
const (
	offerEvery  = 50 * time.Microsecond
	greedyTime  = time.Millisecond
	greedyPause = 16
	greedyGrace = 100 * time.Millisecond
)

// Busy is work that goes on for long and never waits, such as the sending of a stream.
// The threads that it works for may share its core, and the system would have them wait
// for a whole time slice. It is safe for concurrent use, and the zero value is ready.
type Busy struct {
	mu              sync.Mutex
	nextOffer, paid time.Duration
}

// GiveWay lets other goroutines and threads run, if it is time to. Unlike
// [runtime.Gosched], it wakes no thread unless a goroutine is ready.
func (b *Busy) GiveWay() {
	if !b.mu.TryLock() {
		return
	}
	defer b.mu.Unlock()
	if now() < b.nextOffer {
		return
	}
	if ready, _ := count(); ready {
		runtime.Gosched()
	}
	offered := now()
	yield()
	b.plan(offered, now())
}

// plan sets the time of the next offer.
func (b *Busy) plan(offered, back time.Duration) {
	if lost := back - offered; lost >= greedyTime {
		b.paid = max(b.paid, back) + greedyPause*lost
	}
	b.nextOffer = max(back+offerEvery, b.paid-greedyGrace)
}

var census = struct {
	sync.Mutex
	samples [3]metrics.Sample
}{samples: [...]metrics.Sample{
	{Name: "/sched/goroutines/runnable:goroutines"},
	{Name: "/sched/goroutines/running:goroutines"},
	{Name: "/sched/gomaxprocs:threads"},
}}

// crowded reports whether a goroutine is ready to run, and Go has no place for it.
func crowded() bool {
	ready, full := count()
	return ready && full
}

// count reports whether any goroutine is ready to run, and whether all places are taken.
func count() (ready, full bool) {
	if !census.TryLock() {
		return false, false // the one that is asking will act on it
	}
	defer census.Unlock()
	metrics.Read(census.samples[:])
	runnable, running, places := census.samples[0].Value, census.samples[1].Value, census.samples[2].Value
	return runnable.Uint64() > 0, running.Uint64() >= places.Uint64()
}

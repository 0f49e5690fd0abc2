// Package spin waits by trying again and again, for as long as that pays.
//
// To sleep and be woken takes tens of microseconds, and a message between two cores
// less than one. But a spinning thread must not keep others from the core, least of
// all the one that it waits for. So a [Spinner] soon offers its core to other
// threads, stops if another goroutine wants its place, and after a failure lets more
// and more waits pass without a try.
package spin

import (
	"runtime/metrics"
	"time"
)

const (
	// greedyFor is how long a spinner keeps the core to itself.
	greedyFor = 4 * time.Microsecond
	// limit is how long it goes on without progress. It covers the time that a peer
	// needs to wake up, or two that sleep by turns would never start to spin.
	limit = 200 * time.Microsecond
	// triesPerLook is how many tries are made for each look at the clock.
	triesPerLook = 8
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
	runnable       [1]metrics.Sample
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
		switch {
		case since == 0:
			since = now()
		case now()-since < greedyFor:
		case s.crowded():
			return false
		default:
			// A thread that takes the core for long makes this wait count as a failure.
			if yield(); now()-since > limit {
				return false
			}
		}
	}
}

var start = time.Now()

func now() time.Duration { return time.Since(start) }

// crowded reports whether any goroutine waits for a thread to run on.
func (s *Spinner) crowded() bool {
	s.runnable[0].Name = "/sched/goroutines/runnable:goroutines"
	metrics.Read(s.runnable[:])
	return s.runnable[0].Value.Uint64() > 0
}

//go:build race

package clustertest

import (
	"runtime"
	"sync"
)

var bubbles struct {
	sync.Mutex
	open, procs int
}

// guardTimers keeps to one thread until the last bubble is done. Go 1.26 runs all of
// a bubble's timers under one state of the race detector, which crashes when two
// threads use it at once. Races are found all the same, by what orders goroutines.
func guardTimers() (done func()) {
	bubbles.Lock()
	defer bubbles.Unlock()
	if bubbles.open++; bubbles.open == 1 {
		bubbles.procs = runtime.GOMAXPROCS(1)
	}
	return func() {
		bubbles.Lock()
		defer bubbles.Unlock()
		if bubbles.open--; bubbles.open == 0 {
			runtime.GOMAXPROCS(bubbles.procs)
		}
	}
}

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

// guardTimers limits the program to one thread until the last synctest bubble ends.
// Go 1.26 runs all of a bubble's timers under one state of the race detector, which
// crashes when two threads use it at once. The detector still finds races, as it goes
// by the order between goroutines and not by their timing.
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

//go:build linux

package main

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/phx-grid/phx/bench/internal/rig"
)

// solverNiceness makes Linux give a solver 39% of a core that it shares with the
// load: their weights are 655 and 1024.
const solverNiceness = 2

type scenario struct {
	name   string
	loaded bool
	// period is how long the load stays on a core. Zero is for good.
	period time.Duration
}

// load is a thread that competes with a solver for one core at a time.
type load struct {
	scenario
	cpus    [2]int
	stopped atomic.Bool
	done    chan struct{} // nil until it is started

	// These are set before done is closed.
	share float64
	err   error
}

// newLoad begins on each core in turn, so that neither rank is always the slow one.
func (s scenario) newLoad(cpus [2]int, round int) *load {
	return &load{scenario: s, cpus: [2]int{cpus[round%2], cpus[1-round%2]}}
}

func (l *load) start() {
	if !l.loaded {
		return
	}
	l.done = make(chan struct{})
	go func() {
		defer close(l.done)
		runtime.LockOSThread() // for good: a pinned thread must end with its goroutine
		l.share, l.err = l.spin()
	}()
}

// spin returns the share of a core that it got.
func (l *load) spin() (float64, error) {
	began, before := time.Now(), threadTime()
	for turn := 0; !l.stopped.Load(); turn++ {
		if err := rig.Pin(l.cpus[turn%2]); err != nil {
			return 0, err
		}
		for since := time.Now(); !l.stopped.Load(); {
			if l.period > 0 && time.Since(since) > l.period {
				break
			}
		}
	}
	return (threadTime() - before).Seconds() / time.Since(began).Seconds(), nil
}

func threadTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // every thread has this clock
	return time.Duration(used.Nano())
}

// stop ends the load, and says what it took, as the end of a list.
func (l *load) stop() (string, error) {
	if l.done == nil {
		return "", nil
	}
	l.stopped.Store(true)
	<-l.done
	return fmt.Sprintf(", the load took %.0f%% of a core", 100*l.share), l.err
}

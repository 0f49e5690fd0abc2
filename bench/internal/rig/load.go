//go:build linux

package rig

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// LoadedNiceness makes Linux give a process 39% of a core that it shares with a
// [Load]: their weights are 655 and 1024.
const LoadedNiceness = 2

// Load is a thread that competes with a benchmark for one core at a time.
type Load struct {
	CPUs [2]int
	// Period is how long it stays on a core. Zero is for good, on the first.
	Period time.Duration

	stopped atomic.Bool
	done    chan struct{} // nil until it is started
	// These are set before done is closed.
	share float64
	err   error
}

// Start begins the load.
func (l *Load) Start() {
	l.done = make(chan struct{})
	go func() {
		defer close(l.done)
		runtime.LockOSThread() // for good: a pinned thread must end with its goroutine
		l.share, l.err = l.spin()
	}()
}

// spin returns the share of a core that it got.
func (l *Load) spin() (float64, error) {
	began, before := time.Now(), threadTime()
	for turn := 0; !l.stopped.Load(); turn++ {
		if err := Pin(l.CPUs[turn%2]); err != nil {
			return 0, err
		}
		for since := time.Now(); !l.stopped.Load(); {
			if l.Period > 0 && time.Since(since) > l.Period {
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

// Stop ends the load, if it has begun, and returns the share of a core that it took.
func (l *Load) Stop() (share float64, _ error) {
	if l.done != nil {
		l.stopped.Store(true)
		<-l.done
	}
	return l.share, l.err
}

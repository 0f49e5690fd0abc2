package space

import (
	"sync"
	"time"
)

// A node that was paused wakes to see the others fail, because they have given it up.
// Its processes would take over their spaces, and their apps everybody's IDs, in the
// moment before the real spaces evict them. So a process that sees another fail soon
// after a pause goes into quarantine: for a while it tells its watchers nothing, assumes
// no IDs, and does not count itself when sides merge.
const (
	// clockInterval is how often the node looks at the clock.
	clockInterval = time.Second
	// minPause is the shortest gap between two looks after which the node can have been failed.
	minPause = 3 * time.Second
	// afterPause is how long after a pause a failure is blamed on it.
	afterPause = 30 * time.Second
	// quarantineTime is how long the real space is given to make contact.
	quarantineTime = 5 * time.Second
)

// pauseDetector notices that the node was stopped, or that its machine slept.
type pauseDetector struct {
	mu            sync.Mutex
	timer         *time.Timer // nil unless it runs
	last, resumed time.Time
}

// run starts or stops the detector, which a node without spaces does not need.
func (d *pauseDetector) run(on bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if on && d.timer == nil {
		d.last, d.timer = time.Now(), time.AfterFunc(clockInterval, func() { d.recentlyPaused() })
	} else if !on && d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
}

// recentlyPaused looks at the clock, and reports whether a pause has lately ended.
func (d *pauseDetector) recentlyPaused() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer == nil {
		return false
	}
	now := time.Now()
	if now.Round(0).Sub(d.last) >= minPause { // the monotonic clock stands still while a machine sleeps
		d.resumed = now
	}
	d.last = now
	d.timer.Reset(clockInterval)
	return now.Sub(d.resumed) < afterPause
}

// beginQuarantine starts the process's quarantine, or prolongs it.
func (p *process) beginQuarantine() {
	if p.quarantine != nil {
		p.quarantine.Stop()
	}
	var timer *time.Timer
	timer = time.AfterFunc(quarantineTime, func() {
		p.do(func() {
			if p.quarantine == timer {
				p.quarantine = nil
				p.calls.Raise()
			}
		})
	})
	p.quarantine = timer
}

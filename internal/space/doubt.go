package space

import (
	"sync"
	"time"
)

// A node that was stopped wakes to see the others fail, since they have given
// it up. Its processes would take over their spaces, and their apps everybody's
// IDs, in the moment before the real spaces evict them. So a process that sees
// another fail soon after a stop is in doubt for a while: it tells its watchers
// nothing, assumes nothing, and does not count itself in a contest.
const (
	pulseInterval = time.Second
	// shortestStop is the least gap between pulses that can have failed the node.
	shortestStop = 3 * time.Second
	// wakingTime is how long after a stop a failure is put down to it.
	wakingTime = 30 * time.Second
	// doubtTime is how long the real space is given to be heard from.
	doubtTime = 5 * time.Second
)

// pulse notices that the node was stopped, or its machine asleep.
type pulse struct {
	mu         sync.Mutex
	timer      *time.Timer // nil unless it runs
	last, woke time.Time
}

// run starts or stops the pulse, which a node without spaces does not need.
func (p *pulse) run(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if on && p.timer == nil {
		p.last, p.timer = time.Now(), time.AfterFunc(pulseInterval, func() { p.waking() })
	} else if !on && p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
}

// waking takes the pulse, and reports whether a stop has lately ended.
func (p *pulse) waking() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return false
	}
	now := time.Now()
	if now.Round(0).Sub(p.last) >= shortestStop { // the monotonic clock skips a sleep
		p.woke = now
	}
	p.last = now
	p.timer.Reset(pulseInterval)
	return now.Sub(p.woke) < wakingTime
}

// beginDoubt starts the process's doubt, or prolongs it.
func (s *process) beginDoubt() {
	if s.doubt != nil {
		s.doubt.Stop()
	}
	var doubt *time.Timer
	doubt = time.AfterFunc(doubtTime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.doubt == doubt && !s.ended {
			s.doubt = nil
			s.calls.Raise()
		}
	})
	s.doubt = doubt
}

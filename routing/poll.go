package routing

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/routing/internal/spin"
)

// To hand a message from a link's reader to a goroutine that waits for it takes two
// wake-ups, which cost far more than the message. So the one that waits polls the
// direct links itself, for as long as package spin allows.
//
// The poller leases a link: it holds the link's read lock, and stops the link from waking its
// reader. The lease outlasts the wait, because another wait is likely to follow at once. A timer
// checks the leases after each term of a few milliseconds. They end after a term without a
// poll, and as soon as any goroutine sleeps in [Overlay.Wait].
const (
	// Each term is twice as long as the one before, because its timer wakes a thread.
	firstTerm = time.Millisecond
	lastTerm  = 4 * time.Millisecond
	// maxPolled bounds the links that are polled in turn.
	maxPolled = 8
	// A link is no longer polled after this many waits in which it has brought nothing.
	maxEmptyWaits = 64
	// A wait reads only as many frames as it needs, and those behind them must not wait for
	// a slow app. So after a term with fewer than catchUpFrames waits, that many frames are read.
	catchUpFrames = 256
)

// poller is the role of the one goroutine that reads links while it waits.
type poller struct {
	// candidate is a direct link whose reader has just had a chunk.
	candidate atomic.Pointer[neighbour]
	sleepers  atomic.Int32
	waits     atomic.Uint64 // counts the calls of Wait and Yield

	role    sync.Mutex
	links   []polledLink
	spinner spin.Spinner
	polls   int           // in this term
	term    time.Duration // 0 while no link is leased
	expiry  *time.Timer
}

type polledLink struct {
	*neighbour
	emptyWaits int
}

// Wait waits for something that a message will bring about. It delivers messages
// until done returns true, or else calls sleep, which does the rest of the waiting.
// The caller holds no lock that a handler takes.
func (o *Overlay) Wait(done func() bool, sleep func()) {
	p := &o.poller
	p.waits.Add(1)
	if p.role.TryLock() {
		p.polls++
		for i := len(p.links) - 1; i >= 0; i-- {
			if p.links[i].emptyWaits++; p.links[i].emptyWaits > maxEmptyWaits {
				o.endLease(p.links[i].neighbour)
				p.links = slices.Delete(p.links, i, i+1)
			}
		}
		over := (len(p.links) > 0 || p.candidate.Load() != nil) && p.spinner.Until(func() spin.Outcome {
			switch progress := o.poll(); {
			case done():
				return spin.Done
			case progress:
				return spin.Progress
			}
			return spin.Nothing
		})
		if o.endPolling(); over {
			return
		}
	}
	p.sleepers.Add(1)
	defer p.sleepers.Add(-1)
	o.endLeases()
	sleep()
}

// Yield is for a caller that has found no message, and does not wait for one.
// It gives the links back to their readers.
func (o *Overlay) Yield() {
	o.poller.waits.Add(1)
	o.endLeases()
}

// Poll reads a frame of each link that has one. It is for a goroutine that is busy with
// messages and has no need to wait, so that the links' readers do not compete with it.
// waits is how many calls of Wait it stands in for. It reports whether there was a frame.
func (o *Overlay) Poll(waits int) (progress bool) {
	if p := &o.poller; p.role.TryLock() {
		p.polls += waits
		progress = o.poll()
		o.endPolling()
	}
	return progress
}

func (o *Overlay) endPolling() {
	if o.poller.role.Unlock(); o.poller.sleepers.Load() > 0 {
		o.endLeases()
	}
}

// poll handles up to one frame of each link, and reports whether there was any.
func (o *Overlay) poll() (progress bool) {
	p := &o.poller
	if p.candidate.Load() != nil {
		n := p.candidate.Swap(nil)
		if len(p.links) < maxPolled && !slices.ContainsFunc(p.links, func(l polledLink) bool { return l.neighbour == n }) {
			p.links = append(p.links, polledLink{neighbour: n})
		}
	}
	for i := range p.links {
		if l := &p.links[i]; (l.leased.Load() || o.lease(l.neighbour)) && o.readFrame(l.neighbour) {
			l.emptyWaits, progress = 0, true
		}
	}
	return progress
}

// lease fails while the link's reader is at work, and then asks it to stop.
func (o *Overlay) lease(n *neighbour) bool {
	if n.life.Err() != nil {
		return false
	}
	if !n.reading.TryLock() {
		setFlag(&n.wanted)
		return false
	}
	if n.unreadable {
		n.reading.Unlock()
		return false
	}
	n.leased.Store(true)
	n.conn.Direct.Mute(true)
	if p := &o.poller; p.term == 0 {
		p.term = firstTerm
		p.expiry.Reset(p.term)
	}
	return true
}

// endLeases does nothing while a goroutine polls: that one will see to it.
func (o *Overlay) endLeases() {
	p := &o.poller
	if p.role.TryLock() {
		defer p.role.Unlock()
		for _, l := range p.links {
			o.endLease(l.neighbour)
		}
		if p.term != 0 {
			p.term = 0
			p.expiry.Stop()
		}
	}
}

// endLease gives a link back to its reader. What has piled up is read by another goroutine.
func (o *Overlay) endLease(n *neighbour) {
	if !n.leased.Load() {
		return
	}
	n.leased.Store(false)
	n.conn.Direct.Mute(false)
	more := o.readFrame(n)
	if n.reading.Unlock(); more {
		go o.readAll(n) // it ends with the link
	}
}

// forgetPolled lets go of a link that has ended, unless a goroutine polls: that one soon drops it.
func (o *Overlay) forgetPolled(n *neighbour) {
	p := &o.poller
	if p.candidate.CompareAndSwap(n, nil); p.role.TryLock() {
		p.links = slices.DeleteFunc(p.links, func(l polledLink) bool { return l.neighbour == n })
		o.endPolling()
	}
}

// endTerm is called when a term has passed.
func (o *Overlay) endTerm() {
	p := &o.poller
	if !p.role.TryLock() {
		p.expiry.Reset(lastTerm)
		return
	}
	polls := p.polls
	for i := 0; 0 < polls && polls < catchUpFrames && i < catchUpFrames && o.poll(); i++ {
	}
	for _, l := range p.links {
		if polls == 0 || l.life.Err() != nil {
			o.endLease(l.neighbour)
		}
	}
	if p.polls, p.term = 0, min(2*p.term, lastTerm); polls == 0 {
		p.term = 0
	} else if p.term != 0 {
		p.expiry.Reset(p.term)
	}
	o.endPolling()
}

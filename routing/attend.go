package routing

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/routing/internal/spin"
)

// To hand a message from a link's reader to a goroutine that waits for it takes two
// wake-ups, which cost far more than the message. So the one that waits reads the
// direct links itself, for as long as package spin allows.
//
// It takes a link on lease, which mutes it. The lease outlasts the wait, as the next
// is likely to follow at once. It ends when nobody has looked at the link for a
// term, and as soon as any goroutine sleeps in [Overlay.Attend].
const (
	// The terms of one lease double, as the end of each wakes a thread.
	firstTerm = time.Millisecond
	lastTerm  = 4 * time.Millisecond
	// maxAttended bounds the links that are looked at in turn.
	maxAttended = 8
	// maxBarren is for how many waits a link is attended that brings nothing.
	maxBarren = 64
	// glanceFrames is enough for the acknowledgements and receipts of one batch.
	glanceFrames = 4
)

// attendant is the role of the one goroutine that reads links while it waits.
type attendant struct {
	// lively is a direct link whose reader has just had a chunk.
	lively   atomic.Pointer[neighbour]
	sleepers atomic.Int32
	waits    atomic.Uint64 // counts the calls of Attend and Pause

	role    sync.Mutex
	links   []attended
	spinner spin.Spinner
}

type attended struct {
	*neighbour
	fruitful uint64 // the count of waits when it last brought a frame
}

// Attend waits for something that a message will bring about. It delivers messages
// until done returns true, or else calls sleep, which does the rest of the waiting.
// The caller holds no lock that a handler takes.
func (o *Overlay) Attend(done func() bool, sleep func()) {
	o.endBursts()
	a := &o.attendant
	if o.spinUntil(done) {
		return
	}
	a.sleepers.Add(1)
	defer a.sleepers.Add(-1)
	o.endLeases()
	sleep()
}

// Pause is for a caller that has found no message, and does not wait for one.
func (o *Overlay) Pause() {
	o.endBursts()
	o.endLeases()
}

// spinUntil reads the lively links until done returns true, or reports false.
func (o *Overlay) spinUntil(done func() bool) bool {
	if !o.beginAttending() {
		return false
	}
	defer o.endAttending()
	a := &o.attendant
	return len(a.links) > 0 && a.spinner.Until(func() spin.Outcome {
		switch progress := o.lookAround(); {
		case done():
			return spin.Done
		case progress:
			return spin.Progress
		}
		return spin.Nothing
	})
}

// glance reads what has come on the lively links.
func (o *Overlay) glance() {
	if o.beginAttending() {
		defer o.endAttending()
		for i := 0; i < glanceFrames && o.lookAround(); i++ {
		}
	}
}

func (o *Overlay) beginAttending() bool {
	a := &o.attendant
	if !a.role.TryLock() {
		return false
	}
	for i, l := range slices.Backward(a.links) {
		if a.waits.Load()-l.fruitful > maxBarren || l.life.Err() != nil {
			o.endLease(l.neighbour)
			a.links = slices.Delete(a.links, i, i+1)
		}
	}
	a.enlist()
	return true
}

func (o *Overlay) endAttending() {
	o.attendant.role.Unlock()
	if o.attendant.sleepers.Load() > 0 {
		o.endLeases()
	}
}

func (a *attendant) enlist() {
	if a.lively.Load() == nil {
		return
	}
	n := a.lively.Swap(nil)
	if len(a.links) < maxAttended && !slices.ContainsFunc(a.links, func(l attended) bool { return l.neighbour == n }) {
		a.links = append(a.links, attended{n, a.waits.Load()})
	}
}

// lookAround handles up to one frame of each link, and reports whether there was any.
func (o *Overlay) lookAround() (progress bool) {
	a := &o.attendant
	a.enlist()
	for i := range a.links {
		l := &a.links[i]
		if !l.looked.Load() {
			l.looked.Store(true)
		}
		if !l.reading.TryLock() {
			l.wanted.Store(true)
			continue
		}
		if l.lease(); o.readFrame(l.neighbour) {
			l.fruitful, progress = a.waits.Load(), true
		}
		l.reading.Unlock()
	}
	return progress
}

// endLeases does nothing while a goroutine attends: that one will see to it.
func (o *Overlay) endLeases() {
	a := &o.attendant
	if a.role.TryLock() {
		defer a.role.Unlock()
		for _, l := range a.links {
			o.endLease(l.neighbour)
		}
	}
}

// endLease gives a link back to its reader, and leaves what has piled up to expire.
func (o *Overlay) endLease(n *neighbour) {
	n.wanted.Store(false)
	if !n.looked.Swap(false) && !n.leased.Load() {
		return
	}
	if n.reading.TryLock() {
		defer n.reading.Unlock()
		if n.unlease(); !o.readFrame(n) {
			n.term.Stop()
			return
		}
	}
	n.term.Reset(0)
}

// lease and unlease are for the holder of n.reading.
func (n *neighbour) lease() {
	if !n.leased.Load() && !n.unreadable {
		n.leased.Store(true)
		n.conn.Direct.Mute(true)
		n.term.Reset(firstTerm)
	}
}

func (n *neighbour) unlease() {
	if n.leased.Swap(false) && !n.unreadable {
		n.conn.Direct.Mute(false)
	}
}

// expireLeases ends each lease of a direct link that has run out, until the link ends.
func (o *Overlay) expireLeases(n *neighbour) {
	defer n.term.Stop()
	for term := firstTerm; ; {
		select {
		case <-n.life.Done():
			return
		case <-n.term.C:
		}
		if n.looked.Swap(false) {
			term = min(2*term, lastTerm)
			n.term.Reset(term)
			o.catchUp(n)
			continue
		}
		term = firstTerm
		n.reading.Lock()
		n.wanted.Store(false)
		n.unlease()
		o.readAll(n)
		n.reading.Unlock()
	}
}

// catchUp reads what has piled up on a leased link. Its tenant takes only as many
// frames as it needs, and those behind them must not wait for the app.
func (o *Overlay) catchUp(n *neighbour) {
	if n.reading.TryLock() {
		defer n.reading.Unlock()
		n.wanted.Store(false)
		for o.readFrame(n) && !n.wanted.Load() {
		}
	}
}

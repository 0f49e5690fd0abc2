package routing

import (
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/routing/internal/spin"
	"github.com/phx-grid/phx/routing/peer"
)

// A lone message is best written by the goroutine that sends it, and the messages of
// a burst together. So a sender writes to a direct link itself, until it has done
// that twice burstWrites times in quick succession without waiting for anything. From
// then on its messages linger: until they fill lingerBytes, until any goroutine
// begins to wait, or for lingerTime.
const (
	burstWrites = 8
	burstSpan   = 200 * time.Microsecond // for burstWrites
	lingerBytes = 32 << 10
	lingerTime  = 500 * time.Microsecond

	// errandBatches bounds what a sender writes before it leaves the rest to the
	// link's writer.
	errandBatches = 7
)

// burst is the recent writes of senders to one link.
type burst struct {
	waits     uint64 // the node's count when it began
	writes    int
	mark      time.Time // of the last write whose number divides by burstWrites
	lingering bool
}

// lingerers is the links whose messages linger.
type lingerers struct {
	links []*neighbour
	some  atomic.Bool // whether there are any; it can be read without Overlay.mu
	due   *time.Timer
}

// Errand is the writing that [Overlay.Post] has left to its caller. The zero Errand
// has nothing to do.
type Errand struct {
	link      *neighbour
	streaming bool
}

// Post is [Overlay.Send] for a caller that has time to write to the link. It must
// soon run the errand, once it holds no lock that a handler takes.
func (o *Overlay) Post(to peer.ID, ch Channel, head, body []byte) Errand {
	o.mu.Lock()
	defer o.mu.Unlock()
	r := o.enqueue(to, ch, head, body)
	switch {
	case r == nil:
	case r.via == nil || r.via.conn.Direct == nil:
		o.schedule(r)
	case !o.enlist(r):
	case r.flow.Unsent() >= lingerBytes:
		return Errand{r.via, true}
	case !o.lingers(r.via):
		return Errand{r.via, false}
	}
	return Errand{}
}

// lingers counts a small message, and reports whether it is to wait for more.
func (o *Overlay) lingers(n *neighbour) bool {
	b := &n.burst
	if b.lingering {
		return true
	}
	if waits := o.attendant.waits.Load(); waits != b.waits {
		b.waits, b.writes = waits, 0
	}
	if b.writes++; b.writes%burstWrites != 0 {
		return false
	}
	now := time.Now()
	b.lingering, b.mark = b.writes > burstWrites && now.Sub(b.mark) < burstSpan, now
	if l := &o.lingerers; b.lingering {
		if l.links = append(l.links, n); !l.some.Swap(true) {
			l.due.Reset(lingerTime)
		}
	}
	return b.lingering
}

// endBursts is called before every wait, which may be for an answer to what lingers.
func (o *Overlay) endBursts() {
	o.attendant.waits.Add(1)
	if o.lingerers.some.Load() {
		o.writeLingering()
	}
}

func (o *Overlay) writeLingering() {
	o.mu.Lock()
	defer o.mu.Unlock()
	l := &o.lingerers
	for len(l.links) > 0 {
		last := len(l.links) - 1
		n := l.links[last]
		l.links[last], l.links = nil, l.links[:last]
		n.burst.lingering = false
		o.writeOrWake(n)
	}
	l.some.Store(false)
}

// writeOrWake writes one batch to a direct link, and leaves any more to its writer.
func (o *Overlay) writeOrWake(n *neighbour) {
	if left := o.writeBatch(n); left == moreToWrite || left == noRoom {
		n.wake.raise()
	}
}

// Run does an errand. It waits for room only as long as that is worth spinning for.
//
// A sender that sees its large message onto the link finds the bytes still in its
// cache, and keeps the queue short for the small messages that follow.
func (o *Overlay) Run(e Errand) {
	if e.link != nil && !o.seeThrough(e) {
		e.link.wake.raise()
	}
}

func (o *Overlay) seeThrough(e Errand) (done bool) {
	for range errandBatches {
		left := o.writeNow(e.link)
		if left == noRoom {
			left = o.spinForRoom(e.link)
		}
		if e.streaming {
			o.glance() // or the acknowledgements would wake the link's reader
			e.link.writer.streaming.GiveWay()
		}
		switch {
		case left == turnTaken && e.streaming:
			e.link.writer.awaitTurn()
		case left != moreToWrite:
			return left != noRoom
		}
	}
	return false
}

func (o *Overlay) writeNow(n *neighbour) leftover {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.writeBatch(n)
}

func (o *Overlay) spinForRoom(n *neighbour) leftover {
	left, w := noRoom, &n.writer
	if w.spinning.TryLock() {
		defer w.spinning.Unlock()
		w.spinner.Until(func() spin.Outcome {
			o.glance() // the peer may be waiting for room too
			if left = o.writeNow(n); left == noRoom {
				return spin.Nothing
			}
			return spin.Done
		})
	}
	return left
}

package delivery

import (
	"fmt"
	"math"
	"slices"
)

// flush waits for the messages that no more than so many flushes came before.
type flush struct {
	Call
	before uint64
}

// Flush returns a call that ends once every message admitted so far is with
// its holder, or has been read. Setting the call's Done withdraws it.
func (p *Process) Flush() *Call {
	o := &p.outbox
	for _, c := range p.peers { // so the logs have only what no flush waits for
		p.unpack(c, math.MaxUint64)
	}
	f := &flush{before: o.flushCount}
	o.flushes, o.flushCount, o.flushStale = append(o.flushes, f), o.flushCount+1, true
	p.settle()
	return &f.Call
}

// checkFlushes ends the flushes that are through, and reports whether it looked.
func (p *Process) checkFlushes() bool {
	o := &p.outbox
	if !o.flushStale || len(o.flushes) == 0 {
		return false
	}
	o.flushStale = false
	pending := o.flushCount // the first flush that has to go on waiting
	for _, out := range o.waiting {
		pending = min(pending, out.flushes)
	}
	p.eachPeer(func(c *peer) {
		oldest := o.flushCount
		for _, out := range c.unread {
			// One that is being recalled may have arrived too late, and been dropped.
			if out.no > c.arrived || c.recalling.Overlaps(out.ids) || c.toRecall.Overlaps(out.ids) {
				oldest = min(oldest, out.flushes)
			}
		}
		if pending = min(pending, oldest); oldest < o.flushCount && len(c.fences) == 0 {
			p.sendFence(c, fence{})
		}
	})
	o.flushes = slices.DeleteFunc(o.flushes, func(f *flush) bool {
		if f.before < pending {
			p.finish(&f.Call, nil)
		}
		return f.Done
	})
	return true
}

func (p *Process) failFlushes(lost *outgoing) {
	for _, f := range p.outbox.flushes {
		if lost.flushes <= f.before {
			p.finish(&f.Call, fmt.Errorf("%w: their receiver is gone", ErrUndelivered))
		}
	}
}

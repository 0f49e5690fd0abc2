package delivery

import (
	"fmt"
	"math"
	"slices"
)

// flush is a call of [Process.Flush]. It waits for the messages whose [outgoing.flushes] is at most before.
type flush struct {
	Call
	before uint64
}

// Flush returns a call that ends once every message admitted so far is with
// its holder, or has been read. Setting the call's Done withdraws it.
func (p *Process) Flush() *Call {
	o := &p.outbox
	for _, c := range p.peers { // no flush waits for a message in a log
		p.unpack(c, math.MaxUint64)
	}
	f := &flush{before: o.flushCount}
	o.flushes, o.flushCount, o.flushStale = append(o.flushes, f), o.flushCount+1, true
	p.settle()
	return &f.Call
}

// reviewFlushes has checkFlushes look at the flushes that wait, if there are any.
func (o *outbox) reviewFlushes() { o.flushStale = len(o.flushes) > 0 }

// checkFlushes ends the flushes that are through, and reports whether it looked.
func (p *Process) checkFlushes() bool {
	o := &p.outbox
	if !o.flushStale {
		return false
	}
	o.flushStale = false
	pending := o.flushCount // the first flush that has to go on waiting
	for flushes := range o.waiting.byFlushes {
		pending = min(pending, flushes)
	}
	if pending > o.flushes[0].before { // otherwise none is through, whatever the peers have
		p.eachPeer(func(c *peer) { pending = min(pending, p.confirmArrivals(c)) })
	}
	o.flushes = slices.DeleteFunc(o.flushes, func(f *flush) bool {
		if f.before < pending {
			p.finish(&f.Call, nil)
		}
		return f.Done
	})
	return true
}

// confirmArrivals returns the first flush that waits for a message to reach c, and
// sees to it that a fence is out if there is one.
func (p *Process) confirmArrivals(c *peer) (pending uint64) {
	pending, after := p.outbox.flushCount, c.arrived
	if !c.recalling.Empty() { // a message that is being recalled may have arrived too late, and been dropped
		after = 0
	}
	for out := range c.unreadAfter(after) {
		if out.flushes < pending && (out.no > c.arrived || !c.recalls(out.ids).Empty()) {
			pending = out.flushes
		}
	}
	if pending < p.outbox.flushCount && len(c.fences) == 0 {
		p.sendFence(c, fence{})
	}
	return pending
}

func (p *Process) failFlushes(lost *outgoing) {
	for _, f := range p.outbox.flushes {
		if lost.flushes <= f.before {
			p.finish(&f.Call, fmt.Errorf("%w: their receiver is gone", ErrUndelivered))
		}
	}
}

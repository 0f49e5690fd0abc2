package delivery

import (
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// fence is a question to a correspondent that is not answered yet. The answer
// proves that it has caught up with our log, has had all our earlier frames,
// and that we have all its receipts. The fields say what waits for that.
type fence struct {
	upTo     uint64       // the number of the last message before the fence
	recalled interval.Set // IDs that it no longer holds
	reopens  bool         // its window is full
	transfer *Transfer    // it has taken these IDs
	assume   *claimCall   // it has sent the states that it stores for these IDs
	state    *state       // it knows that this state is no longer its own
	check    bool         // the leader is checking its members
}

func (p *Process) sendFence(c *correspondent, f fence) {
	f.upTo = c.sent
	c.fences = append(c.fences, f)
	w := p.frame(kindFence)
	w.Uint(p.log.Term())
	p.post(c, w, nil)
}

// answerFence answers, unless the sender's log is not ours. By ours we may still
// hold the IDs that it recalls, and their messages would be read on both sides.
func (p *Process) answerFence(c *correspondent, stamp, term uint64) {
	if p.log.Contradicts(stamp, term) {
		p.log.Reject(c.at)
		return
	}
	p.sendReceipts(c)
	p.post(c, p.frame(kindFenced), nil)
}

// recall starts to bring back what a former holder has not read.
func (p *Process) recall(former ownership.HolderIDs) {
	if c := p.peers[former.Holder]; c != nil && c.unread.count > 0 {
		p.outbox.fenced = p.outbox.fenced.Union(former.IDs)
		p.sendFence(c, fence{recalled: former.IDs})
	}
}

func (p *Process) fenceAnswered(c *correspondent) {
	if len(c.fences) == 0 {
		return
	}
	o := &p.outbox
	f := c.fences[0]
	c.fences = c.fences[1:]
	c.arrived, o.flushes.stale = f.upTo, true
	if f.reopens {
		c.used, c.window = 0, min(2*c.window, p.limits.Credit)
		c.backlogged, o.stale = false, true
	}
	if f.transfer != nil {
		p.finish(&f.transfer.Call, nil)
	}
	if f.assume != nil {
		p.gathered(f.assume)
	}
	if f.state != nil {
		p.confirm(f.state, c)
	}
	if f.recalled.Empty() {
		return
	}
	for _, pc := range c.unread.list() { // each parcel keeps its place, so any order will do
		switch {
		case pc.deposit:
		case f.recalled.Covers(pc.ids):
			o.detach(pc, pc.ids)
		case f.recalled.Overlaps(pc.ids):
			o.split(pc, pc.ids.Intersect(f.recalled))
		}
	}
	p.refence()
}

// refence works out anew which IDs wait for a fence.
func (p *Process) refence() {
	o := &p.outbox
	o.fenced, o.stale = nil, true
	for _, c := range p.peers {
		for _, f := range c.fences {
			o.fenced = o.fenced.Union(f.recalled)
		}
	}
}

// receiverGone settles what was sent to a member that is no more. A leaver has
// made sure that we have all its receipts, so the rest is unread. One that
// failed may have read anything, and nothing may be received twice.
func (p *Process) receiverGone(c *correspondent, failed bool) {
	var lost losses
	for _, pc := range c.unread.list() {
		if failed {
			p.giveUp(pc, &lost)
		} else {
			p.outbox.detach(pc, pc.ids)
		}
	}
	p.report(lost)
	if p.exit.phase >= closing && lost.messages > 0 { // no watcher is left to see the event
		p.exit.err = errors.Join(p.exit.err, fmt.Errorf("%w: a process failed with %s for IDs %v",
			ErrUndelivered, count(lost.messages, "message"), lost.ids))
	}
	for _, f := range c.fences {
		if f.assume != nil {
			p.gathered(f.assume)
		}
		if f.state != nil {
			f.state.copied = f.state.copied || failed
			p.confirm(f.state, c)
		}
		if t := f.transfer; t != nil && failed {
			p.finish(&t.Call, fmt.Errorf("IDs %v: %w", t.ids, ErrLost))
		} else if t != nil {
			p.finish(&t.Call, nil)
		}
	}
	c.fences = nil
	p.refence()
}

// flushes are the calls that wait for earlier messages to arrive.
type flushes struct {
	calls []*flush
	stale bool
}

type flush struct {
	Call
	serial uint64
}

// Flush returns a call that ends once every message admitted so far is with
// its holder, or has been read. Setting the call's Done withdraws it.
func (p *Process) Flush() *Call {
	f := &flush{serial: p.outbox.serial}
	p.outbox.flushes.calls = append(p.outbox.flushes.calls, f)
	p.outbox.flushes.stale = true
	p.settle()
	return &f.Call
}

// checkFlushes ends the flushes that are through, and reports whether it looked.
func (p *Process) checkFlushes() bool {
	fl := &p.outbox.flushes
	if !fl.stale || len(fl.calls) == 0 {
		return false
	}
	fl.stale = false
	newest := fl.calls[len(fl.calls)-1].serial
	through := newest
	for pc := range p.outbox.parcels.all {
		c := pc.to
		if pc.serial > newest {
			break
		}
		if c != nil && c.has(pc) {
			continue
		}
		through = min(through, pc.serial-1)
		if c != nil && len(c.fences) == 0 {
			p.sendFence(c, fence{})
		}
	}
	fl.calls = slices.DeleteFunc(fl.calls, func(f *flush) bool {
		if f.serial <= through {
			p.finish(&f.Call, nil)
		}
		return f.Done
	})
	return true
}

// has reports whether a parcel is known to be with the correspondent. One that
// is being recalled may have arrived too late, and been dropped.
func (s *sending) has(pc *parcel) bool {
	return pc.no <= s.arrived && !slices.ContainsFunc(s.fences, func(f fence) bool { return f.recalled.Overlaps(pc.ids) })
}

func (p *Process) failFlushes(lost *parcel) {
	for _, f := range p.outbox.flushes.calls {
		if lost.serial <= f.serial {
			p.finish(&f.Call, fmt.Errorf("%w: their receiver is gone", ErrUndelivered))
		}
	}
}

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
	c.arrived, o.flushStale = f.upTo, true
	if f.reopens {
		c.used, c.window = 0, min(2*c.window, p.limits.Credit)
		c.backlogged, o.stale = false, true
	}
	p.endFence(c, f, false)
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

// endFence resumes what has waited for a fence that c has answered, or never will.
func (p *Process) endFence(c *correspondent, f fence, failed bool) {
	if t := f.transfer; t != nil && failed {
		p.finish(&t.Call, fmt.Errorf("IDs %v: %w", t.ids, ErrLost))
	} else if t != nil {
		p.finish(&t.Call, nil)
	}
	if f.assume != nil {
		p.gathered(f.assume)
	}
	if st := f.state; st != nil {
		if failed {
			st.noteCopy(c.self)
		}
		st.former = slices.DeleteFunc(st.former, func(self uint64) bool { return self == c.self })
		p.news.Mail = true
	}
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
		p.endFence(c, f, failed)
	}
	c.fences = nil
	p.refence()
}

type flush struct {
	Call
	serial uint64
}

// Flush returns a call that ends once every message admitted so far is with
// its holder, or has been read. Setting the call's Done withdraws it.
func (p *Process) Flush() *Call {
	f := &flush{serial: p.outbox.serial}
	p.outbox.flushes = append(p.outbox.flushes, f)
	p.outbox.flushStale = true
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
	newest := o.flushes[len(o.flushes)-1].serial
	through := newest
	for pc := range o.parcels.all {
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
	o.flushes = slices.DeleteFunc(o.flushes, func(f *flush) bool {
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
	for _, f := range p.outbox.flushes {
		if lost.serial <= f.serial {
			p.finish(&f.Call, fmt.Errorf("%w: their receiver is gone", ErrUndelivered))
		}
	}
}

package delivery

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// fence is a frame that only asks a peer for an answer, and is kept until that comes. The answer
// proves that the peer has caught up with our log and has had our earlier messages and states,
// and that we have all its receipts. Each field but upTo is a reason to ask.
type fence struct {
	upTo     uint64     // the number of the last message before the fence
	recalls  bool       // it no longer holds the IDs of fencing.recalling
	reopens  bool       // its window is full
	transfer *Transfer  // it has taken these IDs
	assume   *claimCall // it has sent the states that it stores for these IDs
	state    *state     // it knows that this state is no longer its own
	check    bool       // the leader is checking its members
}

// fencing has the unanswered fences to one peer, oldest first.
type fencing struct {
	fences  []fence
	arrived uint64 // the number of the latest message that is known to be there
	// One fence at a time recalls messages, so that many moves at once share it. recalling
	// is the IDs of the one that is out, and toRecall those of the next.
	recalling interval.Set
	toRecall  interval.Map[bool]
	index     *unreadIndex // nil until a recall needs it
}

// unreadIndex has the messages that a peer had not read at the last recall, which are
// numbered up to upTo. Some may have been read since.
type unreadIndex struct {
	byID
	upTo uint64
}

// recalls returns those of ids whose messages are being recalled from the peer.
func (f *fencing) recalls(ids interval.Set) interval.Set {
	return ids.Intersect(f.recalling).Union(f.toRecall.Among(ids))
}

func (p *Process) sendFence(c *peer, f fence) {
	f.upTo = c.sent
	c.fences = append(c.fences, f)
	w := p.frame(kindFence)
	w.Uint(p.log.Term())
	p.post(c, w, nil)
}

func (p *Process) awaitsFence(match func(fence) bool) bool {
	for _, c := range p.peers {
		if slices.ContainsFunc(c.fences, match) {
			return true
		}
	}
	return false
}

// answerFence answers, unless the sender's log has forked from ours. By ours we may still
// hold the IDs that it recalls, and their messages would be read on both sides.
func (p *Process) answerFence(c *peer, stamp, term uint64) {
	if p.log.Contradicts(stamp, term) {
		p.log.Reject(c.at)
		return
	}
	p.sendReceipts(c)
	p.post(c, p.frame(kindFenced), nil)
}

// recall starts to bring back what a former holder has not read.
func (p *Process) recall(former ownership.HolderIDs) {
	if c := p.peers[former.Holder]; c != nil && c.hasUnread() {
		p.outbox.fenced.Put(former.IDs, true)
		c.toRecall.Put(former.IDs, true)
		p.sendRecall(c)
	}
}

func (p *Process) sendRecall(c *peer) {
	if c.recalling.Empty() && !c.toRecall.Empty() {
		c.recalling, c.toRecall = c.toRecall.Among(everyID), interval.Map[bool]{}
		p.sendFence(c, fence{recalls: true})
	}
}

func (p *Process) fenceAnswered(c *peer) {
	if len(c.fences) == 0 {
		return
	}
	o := &p.outbox
	f := c.fences[0]
	c.fences = c.fences[1:]
	c.arrived = f.upTo
	o.reviewFlushes()
	if f.reopens {
		c.used, c.window = 0, min(2*c.window, p.limits.Credit)
		o.review(c.backlog.Among(everyID))
		c.backlogged, c.backlog = false, interval.Map[bool]{}
	}
	if p.endFence(c, f, false); f.recalls {
		ids := c.recalling
		o.waiting.addFirst(p.takeBack(c, ids))
		c.recalling = nil
		p.sendRecall(c)
		p.unfence(ids)
	}
}

// takeBack returns what c has not read for ids, oldest first, as messages that have not been sent.
func (p *Process) takeBack(c *peer, ids interval.Set) (back []*outgoing) {
	p.unpack(c, math.MaxUint64)
	if c.index == nil || c.index.count > 2*len(c.unread) {
		c.index = &unreadIndex{}
	}
	for out := range c.unreadAfter(c.index.upTo) {
		if !out.deposit {
			c.index.add(out)
		}
	}
	c.index.upTo = c.sent
	for _, out := range c.index.take(ids) {
		if c.unread[out.no] != out {
			continue
		}
		if back = append(back, p.outbox.detach(out, out.ids.Intersect(ids))); out.to != nil {
			c.index.add(out) // for its other IDs
		}
	}
	return back
}

// unfence lets the messages for ids go, unless some peer still has to answer for them.
func (p *Process) unfence(ids interval.Set) {
	for _, c := range p.peers {
		ids = ids.Subtract(c.recalls(ids))
	}
	p.outbox.fenced.Put(ids, false)
	p.outbox.review(ids)
}

// endFence resumes what has waited for a fence that c has answered, or never will.
func (p *Process) endFence(c *peer, f fence, failed bool) {
	if t := f.transfer; t != nil && failed {
		p.finish(&t.Call, fmt.Errorf("IDs %v: %w", t.ids, ErrLost))
	} else if t != nil {
		p.finish(&t.Call, nil)
	}
	if f.assume != nil {
		p.gathered(f.assume)
	}
	if f.state != nil {
		p.stateConfirmed(f.state, c.self, failed)
	}
}

// receiverGone settles what was sent to a member that is no more. A leaver has
// made sure that we have all its receipts, so the rest is unread. One that
// failed may have read anything, and nothing may be received twice.
func (p *Process) receiverGone(c *peer, failed bool) {
	var lost losses
	var back []*outgoing
	for _, out := range p.unreadAt(c) {
		if failed {
			p.giveUp(out, &lost)
		} else {
			back = append(back, p.outbox.detach(out, out.ids))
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
	c.fencing = fencing{}
	p.outbox.waiting.addFirst(back)
	p.unfence(everyID)
}

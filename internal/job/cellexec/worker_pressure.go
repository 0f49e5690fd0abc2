package cellexec

import (
	"math"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// A cell that floods another is slowed by back pressure. When a node's mailboxes are
// full, a cell with more than its share tells each sender that is ahead of it to stop,
// and later to go on. A stopped cell starts no handler. It may then fill up and stop its
// own senders, so the pressure travels up a pipeline.
//
// No cell waits for ever, by three rules:
//
//  1. In a cycle of stops, and upstream of one (see [chain]), a stop holds only while the
//     sender's backlog is smaller than the receiver has stated. A cell that is itself stopped
//     never overstates its own. So the fullest cell of the cycle runs.
//  2. A cell lets all its senders go when it has put off all its messages, or moves away.
//  3. It lets a sender go whose messages have long been passed over for more urgent ones.
//     Those might never end while the sender waits.
//
// Nothing else waits for a handler that has not begun: no link, move or checkpoint.
// None of this state moves or is saved. It comes back if the flood goes on.

const (
	// reviewEvery is how often a worker looks for lanes and queues that stand still.
	reviewEvery = 100 * time.Millisecond
	// maxPassedOver is for how many reviews rule 3 keeps a sender waiting.
	maxPassedOver = 10
)

// pressure is a cell's part in back pressure.
type pressure struct {
	// stops has, by receiver, the backlog below which the cell must wait. stopped is set while it does.
	stops   map[vnode.ID]int64
	stopped bool
	chain   chain

	// throttles are its own stops, none of which states more than maxStated.
	throttles []*throttle
	maxStated int64
	listed    bool   // in session.throttling
	newest    uint64 // like the scheduler's, for this cell
}

// chain is the longest chain of stops that has led to a cell. Each cell tells its senders
// when its chain grows, so in a cycle the chains would grow for ever. Brent's method finds
// that out: witness is the cell at the last power of two, and knows itself when it comes round.
type chain struct {
	length  uint64 // or cyclic
	witness vnode.ID
}

const cyclic = math.MaxUint64

// through returns the chain as it goes on through a cell, in a job with so many.
func (ch chain) through(id vnode.ID, cells uint64) chain {
	switch {
	case ch.witness == id || ch.length >= cells:
		return chain{length: cyclic}
	case ch.length&(ch.length+1) == 0:
		return chain{ch.length + 1, id}
	}
	return chain{ch.length + 1, ch.witness}
}

// beginChain comes before a cell's part in a stop. If it has no other, its last chain is forgotten.
func (c *localCell) beginChain() {
	if c.pressure == nil {
		c.pressure = &pressure{}
	}
	if len(c.pressure.stops)+len(c.pressure.throttles) == 0 {
		c.pressure.chain = chain{witness: c.id}
	}
}

// throttle is the receiver's record of a stop.
type throttle struct {
	notice
	process uint64 // the sender's, where the notices go
	queue   *senderQueue
	index   int // in the cell's throttles
	// mark is the last arrival at the time when a message of the queue was last handled.
	mark       uint64
	passedOver int
}

// notice tells a cell to stop for a receiver with so large a backlog, or with 0 to go on.
type notice struct {
	sender, receiver vnode.ID
	backlog          int64
	chain            // the receiver's
}

func (n notice) encode() (w wire.Writer) {
	w.Uint(uint64(n.sender))
	w.Uint(uint64(n.receiver))
	w.Int(n.backlog)
	w.Uint(n.length)
	w.Uint(uint64(n.witness))
	return w
}

func readNotice(in *wire.Reader) notice {
	return notice{vnode.ID(in.Uint()), vnode.ID(in.Uint()), in.Int(), chain{in.Uint(), vnode.ID(in.Uint())}}
}

// mailLimit returns the bytes at which the node's mailboxes are full. They may have what
// the app has planned for, or a few peers' credit. But most of the memory must be left
// for what is on its way, and for the handlers that are running.
func (s *session) mailLimit() int64 {
	return min(max(s.layout.Overhead, 4*s.cfg.Limits.Credit), (s.Capacity-s.cellBytes-s.beside-s.extra)/4)
}

// pushBack follows the delivery of a message to full mailboxes. It came from the given process.
func (s *session) pushBack(c *localCell, sender vnode.ID, process uint64) {
	q := c.queues.at(sender).value
	t := q.throttle
	if t != nil && t.process != process { // the sender has moved
		s.lift(c, t)
		t = nil
	}
	switch {
	case t != nil:
		if t.backlog < c.backlog/2 {
			s.state(c, t)
		}
	case sender == cell.Driver || process == s.space.Table().Members()[0].Self: // the driver has its input credit
	case sender == c.id, q.end-q.next < 2, c.asleep(), q.passedOver:
	case c.backlog > s.fullAt/int64(s.cells):
		c.beginChain()
		q.throttle = &throttle{notice: notice{sender: sender, receiver: c.id}, process: process, queue: q, index: len(c.pressure.throttles), mark: s.arrivals}
		if c.pressure.throttles = append(c.pressure.throttles, q.throttle); !c.pressure.listed {
			c.pressure.listed, s.throttling = true, append(s.throttling, c)
		}
		s.state(c, q.throttle)
	}
}

// state tells a sender of the cell's backlog. It understates it, so that it seldom has to be corrected.
func (s *session) state(c *localCell, t *throttle) {
	t.backlog, t.chain = c.backlog/4*3, c.pressure.chain
	c.pressure.maxStated = max(c.pressure.maxStated, t.backlog)
	s.notify(t)
}

// lift lets a sender go on.
func (s *session) lift(c *localCell, t *throttle) {
	last := c.pressure.throttles[len(c.pressure.throttles)-1]
	c.pressure.throttles[t.index], last.index = last, t.index
	c.pressure.throttles = c.pressure.throttles[:len(c.pressure.throttles)-1]
	t.backlog, t.queue.throttle = 0, nil
	s.notify(t)
}

func (s *session) liftAll(c *localCell) {
	for c.pressure != nil && len(c.pressure.throttles) > 0 {
		s.lift(c, c.pressure.throttles[0])
	}
}

// notify addresses a process and not the cell, so that a throttle's notices all take one
// way, and stay in order.
func (s *session) notify(t *throttle) {
	if t.process == s.space.Self() {
		s.takeNotice(t.notice)
	} else {
		s.notices.AddFor(t.process, tagNotice, t.encode())
		s.posted = true
	}
}

func (s *session) takeNotice(n notice) {
	c := s.cell(n.sender)
	if c == nil || n.backlog == 0 && c.pressure == nil {
		return
	}
	if n.backlog == 0 {
		delete(c.pressure.stops, n.receiver)
		s.obeyStops(c)
		return
	}
	if c.beginChain(); c.pressure.stops == nil {
		c.pressure.stops = map[vnode.ID]int64{}
	}
	if c.pressure.stops[n.receiver] = math.MaxInt64; n.length == cyclic {
		c.pressure.stops[n.receiver] = n.backlog
	}
	s.obeyStops(c)
	if longer := n.through(c.id, s.layout.cells.Len()); longer.length > c.pressure.chain.length {
		c.pressure.chain = longer
		s.restate(c)
	}
}

// obeyStops must follow every change in a cell's stops, and in the
// backlog of a cell that has any.
func (s *session) obeyStops(c *localCell) {
	stop := false
	for _, backlog := range c.pressure.stops {
		if stop = c.backlog < backlog; stop {
			break
		}
	}
	if stop == c.pressure.stopped {
		return
	}
	if c.pressure.stopped = stop; !stop {
		s.release(c)
		return
	}
	if s.hold(c); c.pressure.maxStated > c.backlog {
		s.restate(c)
	}
}

// restate corrects the stops that have overstated the cell's backlog, or have an old chain.
func (s *session) restate(c *localCell) {
	c.pressure.maxStated = min(c.pressure.maxStated, c.backlog)
	for _, t := range slices.Clone(c.pressure.throttles) { // a sender on this node acts at once, which may lift some
		if t.queue.throttle == t && (t.backlog > c.backlog || t.chain != c.pressure.chain) {
			s.state(c, t)
		}
	}
}

// relieve follows the handler of a message from q.
func (s *session) relieve(c *localCell, q *senderQueue) {
	switch t := q.throttle; {
	case t == nil:
	case q.first == nil || s.messageBytes < s.fullAt/2:
		s.lift(c, t)
	default:
		t.mark, t.passedOver = s.arrivals, 0
	}
	if len(c.pressure.stops) > 0 {
		s.obeyStops(c)
	}
}

// release is the scheduler's, with rule 2.
func (s *session) release(c *localCell) {
	if s.scheduler.release(c); c.pressure != nil && c.asleep() {
		s.liftAll(c)
	}
}

// liftPassedOver applies rule 3, at each review.
func (s *session) liftPassedOver() {
	for _, c := range s.throttling {
		newest := c.pressure.newest
		if c.pressure.newest = 0; newest == 0 && c.place > 0 { // it is ready, and other cells have the cores
			newest = s.newest
		}
		for _, t := range slices.Clone(c.pressure.throttles) {
			if newest <= t.mark || t.queue.throttle != t {
				continue
			}
			if t.passedOver++; t.passedOver == maxPassedOver {
				t.queue.passedOver = true
				s.lift(c, t)
			}
		}
	}
	s.newest = 0
	s.throttling = slices.DeleteFunc(s.throttling, func(c *localCell) bool {
		c.pressure.listed = len(c.pressure.throttles) > 0
		return !c.pressure.listed
	})
}

package cellexec

import (
	"cmp"
	"context"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// highWater is the size of the unsent messages and output above which no cell gets a turn,
// on a node with ample memory.
const highWater = 32 << 20

// maxKeptSends bounds the buffers that a turn keeps after a handler with many sends.
const maxKeptSends = 1 << 14

func (s *session) unsent() int64 { return max(s.lanes.bytes-s.lanes.stalled, 0) + s.toDriver.Bytes }

func (s *session) mayStart() bool { return len(s.ready) > 0 && s.turns < s.maxTurns && s.takesTurns() }

// takesTurns reports false while no cell is to run.
func (s *session) takesTurns() bool {
	return !s.stopped && s.unsent() < s.maxUnsent && (s.cut == nil || s.cut.outputBytes < highWater)
}

// startable returns how many turns could begin, if any may.
func (s *session) startable() int { return min(len(s.ready), s.maxTurns-s.turns) }

// turn is the task that gives a core to one cell: to handle a message, or else to rank
// some. A session reuses its turns, with their buffers, so they allocate nothing.
type turn struct {
	task job.Task
	handlerContext
	session *session

	message *queued      // to handle, or nil
	queue   *senderQueue // that it came from
	cost    cell.Cost    // after the handler
	midway
	queues []*senderQueue
	ranks  []int // of the queues' first messages
}

// startTurn returns the turn of the most urgent cell.
func (s *session) startTurn() *job.Task {
	t, c := reuse(&s.freeTurns), s.ready[0].item
	if t.session == nil {
		t.session, t.Context, t.layout, t.task.Work, t.task.Then = s, s.ctx, s.layout, t.work, t.end
		t.send, t.chain = t.sendMidway, t.chainMidway
	}
	s.hold(c)
	s.tasks++
	s.turns++
	c.inTask, t.cell, t.message, t.chained = true, c, nil, 0
	if r := c.ranking; c.mustRank() {
		t.queues, r.unranked = append(t.queues[:0], r.unranked...), r.unranked[:0]
		t.task.About = inspect.Task{Priority: true, Cell: uint64(c.id)}
	} else {
		s.beginHandler(t)
	}
	return &t.task
}

func (s *session) beginHandler(t *turn) {
	c := t.cell
	t.colour, t.recycles = c.colour, false
	t.queue, t.message = s.take(c)
	t.task.About = inspect.Task{Handler: true, Cell: uint64(c.id), From: uint64(t.message.from), Tag: t.message.tag}
}

// work runs the app's code. Messages may arrive meanwhile, but only behind the first of a queue.
func (t *turn) work() (err error) {
	if t.message == nil {
		t.ranks, err = t.cell.priorities(t.queues, t.ranks[:0])
	} else {
		t.cost, err = t.cell.handle(t, t.message.public())
	}
	return err
}

// end makes the turn take effect. Most turns change nothing but the mailboxes and the
// counts, and need no [session.step].
func (t *turn) end(err error) {
	s, c := t.session, t.cell
	s.tasks--
	s.turns--
	if !s.endTask(err, c) {
		s.Worker.step()
		return
	}
	if t.message != nil {
		s.endHandler(t)
	} else {
		for i, q := range t.queues {
			c.setRank(q, t.ranks[i])
		}
	}
	s.release(c)
	s.offerToCut(c)
	t.cell, s.freeTurns = nil, append(s.freeTurns, t)
	s.stepUnlessSettled()
}

func (s *session) stepUnlessSettled() {
	if !s.settled() || !s.account() {
		s.Worker.step()
	}
}

// sendAll makes the sends so far take effect.
func (s *session) sendAll(t *turn) {
	for i := range t.envelopes {
		e := &t.envelopes[i]
		if e.targets[0].to == cell.Driver {
			s.Output++
		} else {
			s.Sent += int64(len(e.targets))
		}
		if s.cutAwaits(t) {
			s.InTransit += int64(len(e.targets))
		}
		s.route(e, t.cell)
		e.release()
	}
	if t.envelopes, t.targets = t.envelopes[:0], t.targets[:0]; cap(t.targets) > maxKeptSends {
		t.envelopes, t.targets = nil, nil
	}
}

// cutAwaits reports whether a cut has begun during the turn.
func (s *session) cutAwaits(t *turn) bool { return s.cut != nil && t.colour != s.cut.colour }

// endHandler counts a handler, and sends its messages.
func (s *session) endHandler(t *turn) {
	c := t.cell
	s.sendAll(t)
	if s.Handled++; s.cutAwaits(t) {
		s.InTransit--
		s.Waited = s.env.Now().Sub(s.cut.began)
	}
	if credit := t.message.creditEach(); credit > 0 {
		s.InputDone += credit
		s.reportNow = s.reportNow || s.InputDone-s.lastStatus.InputDone >= s.layout.inputCredit/16
	}
	s.countWork(max(c.cost.Work-t.cost.Work, 0))
	if s.setCost(c, t.cost) {
		s.noteCost(c)
	}
	if t.queue.passedOver = false; c.pressure != nil {
		s.relieve(c, t.queue)
	}
	if t.recycles {
		t.message.owner.Release()
	}
	s.handled(c, t.message)
}

// handlerContext is a handler's [cell.Context]. It collects the handler's sends.
type handlerContext struct {
	context.Context // the session's
	layout          *layout
	cell            *localCell
	colour          uint32

	envelopes []envelope
	targets   []target // of all the envelopes
	slabs     slabs
	refused   error // why the first send was refused, if one was
}

func (h *handlerContext) Send(to vnode.ID, tag int, data []byte) {
	h.Give(to, tag, h.slabs.clone(data))
}

func (h *handlerContext) Multicast(to vnode.Set, tag int, data []byte) {
	h.GiveAll(to, tag, h.slabs.clone(data))
}

func (h *handlerContext) Give(to vnode.ID, tag int, data []byte) {
	if to != cell.Driver && h.layout.lacks(to) {
		h.refused = cmp.Or(h.refused, h.layout.noSuchCell(to))
		return
	}
	h.targets = append(h.targets, h.cell.sent.next(to))
	h.add(tag, data, len(h.targets)-1)
}

func (h *handlerContext) GiveAll(to vnode.Set, tag int, data []byte) {
	if h.refused = cmp.Or(h.refused, h.layout.checkTargets(to)); h.refused != nil || to.Empty() {
		return
	}
	first := len(h.targets)
	for id := range to.All() {
		h.targets = append(h.targets, h.cell.sent.next(id))
	}
	h.add(tag, data, first)
}

// add makes an envelope for the targets from first on.
func (h *handlerContext) add(tag int, data []byte, first int) {
	if err := checkSize(data); err != nil {
		h.refused = cmp.Or(h.refused, err)
	}
	h.envelopes = append(h.envelopes, envelope{})
	e := &h.envelopes[len(h.envelopes)-1]
	e.from, e.tag, e.data, e.colour, e.targets = h.cell.id, tag, data, h.colour, h.targets[first:]
}

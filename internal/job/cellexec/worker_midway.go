package cellexec

import (
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// A rank is a long computation that runs within handlers, and to end a handler costs more than a short
// message. So a turn offers package rank more than a [cell.Context]: to send in the middle of a
// handler, to go on to the next message, and to use the memory of messages again.

// maxChained is how many messages one turn may handle, so that a cell which measures itself between turns gets to.
const maxChained = 256

// Runner is what a handler needs of the worker's owner while it runs.
type Runner interface {
	// Enter calls f as it would call a method of the worker, and writes what f has sent to
	// the links. recalled says that another job wants the core. If f asks for
	// more, Enter waits a few microseconds for a frame, and after one calls f again.
	Enter(f func(recalled bool) (more bool))
	// Poll hands the worker the frames that have come, and does not wait for any.
	Poll()
}

// midway is the part of a turn that serves package rank.
type midway struct {
	// These are sendMidway and chainMidway, which are bound once.
	send, chain func(recalled bool) (more bool)
	// goOn is their result.
	goOn    bool
	chained int
	// recycles is set once the handler has called Hold.
	recycles bool
}

// Flush makes the handler's sends so far take effect. If it reports false, the handler should end
// soon: the core is wanted, the cell has mail, or it is to be saved, moved or slowed.
func (t *turn) Flush() (goOn bool) {
	t.session.cfg.Runner.Enter(t.send)
	return t.goOn
}

func (t *turn) sendMidway(recalled bool) (more bool) {
	t.goOn = t.flush() && !recalled && len(t.cell.ranked) == 0
	return false
}

// flush reports whether nothing on this worker waits for the turn's end.
func (t *turn) flush() (unopposed bool) {
	s := t.session
	if s.ended() || t.refused != nil {
		return false
	}
	if len(t.envelopes) > 0 {
		s.sendAll(t)
		s.stepUnlessSettled()
	}
	return !s.ended() && t.cell.holds == 1 && len(s.ready)+len(s.background) == 0 && s.takesTurns()
}

// Next is Flush for a handler that has nothing left to do. If the core's next task would very soon be
// another handler of this cell, it ends this one with the given cost, and returns the message of that one.
func (t *turn) Next(cost cell.Cost) (_ cell.Message, ok bool) {
	t.cost = clamp(cost)
	if t.session.cfg.Runner.Enter(t.chain); !t.goOn {
		return cell.Message{}, false
	}
	return t.message.public(), true
}

func (t *turn) chainMidway(recalled bool) (more bool) {
	s, c := t.session, t.cell
	switch t.goOn = false; {
	case !t.flush() || recalled || c.ranking != nil || t.chained == maxChained:
		return false
	case c.pressure != nil && len(c.pressure.stops) > 0: // one of those may hold it once this handler has ended
		return false
	case len(c.ranked) == 0:
		return s.Brief() // or else the wait would be long too
	}
	s.endHandler(t)
	s.beginHandler(t)
	t.goOn, t.chained = true, t.chained+1
	s.stepUnlessSettled()
	return false
}

// Poll takes in the messages and the receipts that have come.
func (t *turn) Poll() { t.session.cfg.Runner.Poll() }

// Share is [cell.Give] for a buffer, which the runtime holds for as long as it needs it.
// The buffer may be borrowed. to is the destination, unless many is not empty.
func (t *turn) Share(to vnode.ID, many vnode.Set, tag int, data *buffer.Shared) {
	before := len(t.envelopes)
	if many.Empty() {
		t.Give(to, tag, data.Bytes)
	} else {
		t.GiveAll(many, tag, data.Bytes)
	}
	if len(t.envelopes) > before {
		data.Hold()
		t.envelopes[before].owner = data
	}
}

// Hold returns the owner of the data of the handler's message, which may be nil. The caller
// holds it, and keeps none of the data beyond its release.
func (t *turn) Hold() *buffer.Shared {
	t.recycles = true
	t.message.owner.Hold()
	return t.message.owner
}

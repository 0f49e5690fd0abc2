package cellexec

import (
	"cmp"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// highWater is the size of the outboxes above which no new handler starts.
const highWater = 32 << 20

// allButCells is what a worker receives while it has enough cells to decode.
var allButCells = delivery.Match{Tags: append([]int{tagData}, shardTags...)}

// receiveFromSpace empties the space into the cells' mailboxes. It never waits for a
// handler, so that two full nodes cannot wait for each other.
func (s *session) receiveFromSpace() error {
	// The targets of a multicast come one after the other, with the same Label.
	var shared *payload
	var sharedLabel *byte
	for {
		var match delivery.Match
		if s.undecoded >= s.batchBytes() {
			match = allButCells
		}
		msg, ok := s.space.Recv(match)
		if !ok {
			return nil
		}
		if msg.Tag != tagData {
			if err := s.receiveBulk(msg); err != nil {
				return err
			}
			continue
		}
		p, t, err := openEnvelope(msg)
		if err != nil || s.cells[t.to] == nil { // a worker holds an ID only while it has the cell
			return cmp.Or(err, wire.ErrMalformed)
		}
		if sharedLabel != &msg.Label[0] {
			shared, sharedLabel = &p, &msg.Label[0]
			s.BytesIn += int64(len(msg.Label) + len(msg.Data))
		}
		s.deliver(s.cells[t.to], shared, t)
	}
}

// route delivers an envelope to the cells that are here, and queues it for the rest.
func (s *session) route(e envelope) {
	away := e.targets[:0]
	for _, t := range e.targets {
		if c := s.cells[t.to]; c != nil {
			s.deliver(c, e.payload, t)
		} else {
			away = append(away, t)
		}
	}
	switch e.targets = away; {
	case len(away) == 0:
	case away[0].to == cell.Driver:
		s.toDriver.Add(e.packet(tagOutput))
		if s.cut != nil {
			s.cut.outputBytes += e.size()
		}
	default:
		s.toCells.Add(e.packet(tagData))
	}
}

func (s *session) mayStart() bool {
	return len(s.ready) > 0 && s.toCells.Bytes+s.toDriver.Bytes < highWater && (s.cut == nil || s.cut.outputBytes < highWater)
}

// startHandler returns the task that runs a handler on the most urgent message. The
// handler's sends take effect when the task is done.
func (s *session) startHandler() *job.Task {
	c, m := s.start()
	s.handlers++
	ctx := handlerContext{layout: s.layout, from: c, colour: c.colour}
	var cost cell.Cost
	task := s.cellTask([]*localCell{c}, func() (err error) {
		cost, err = c.handle(&ctx, m)
		return err
	}, func() {
		s.handlers--
		before := s.unhandled()
		s.countHandler(c, m, cost)
		for _, e := range ctx.envelopes {
			if e.targets[0].to == cell.Driver {
				s.Output++
			} else {
				s.Sent += int64(len(e.targets))
			}
			s.route(e)
		}
		if s.cut != nil && ctx.colour != s.cut.colour { // the cut has waited for this handler
			s.InTransit += s.unhandled() - before
			s.Waited = s.env.Now().Sub(s.cut.began)
		}
		s.finish(c, cost)
	})
	task.About = inspect.Task{Handler: true, Cell: uint64(m.to), From: uint64(m.from), Tag: m.tag}
	return task
}

// countHandler adds a handler that has run to the next report.
func (s *session) countHandler(c *localCell, m message, cost cell.Cost) {
	s.Handled++
	// The time of a handler that got no work done, such as loading, says nothing of speed.
	if s.coreTime.advance(s.env.Now()); cost.Work < c.cost.Work {
		s.Work, s.Busy = s.Work+c.cost.Work-cost.Work, s.Busy+s.coreTime.uncounted
	}
	if s.coreTime.uncounted = 0; cost != c.cost {
		s.costChanged[c.id] = true
	}
	s.InputDone += m.creditEach()
	s.reportNow = s.reportNow || s.InputDone-s.lastStatus.InputDone >= s.layout.inputCredit/16
}

// coreTime sums up the time for which the job wants the node's cores, whether it
// gets them or not. So other jobs and other programs slow the node down alike.
type coreTime struct {
	cores     int
	since     time.Time
	uncounted time.Duration // since the last handler ended
}

// trackCoreTime must follow every change in the handlers that run or could run.
func (s *session) trackCoreTime() {
	cores := s.handlers
	if s.mayStart() {
		cores += len(s.ready)
	}
	if cores = min(cores, s.cfg.Workers); cores != s.coreTime.cores {
		s.coreTime.advance(s.env.Now())
		s.coreTime.cores = cores
	}
}

func (t *coreTime) advance(now time.Time) {
	t.uncounted, t.since = t.uncounted+time.Duration(t.cores)*now.Sub(t.since), now
}

// handlerContext is a handler's [cell.Context]. It collects the handler's sends.
type handlerContext struct {
	layout    *layout
	from      *localCell
	colour    uint32
	envelopes []envelope
	err       error // of the first send that was refused
}

func (h *handlerContext) Send(to vnode.ID, tag int, data []byte) { h.Give(to, tag, clone(data)) }

func (h *handlerContext) Multicast(to vnode.Set, tag int, data []byte) {
	h.GiveAll(to, tag, clone(data))
}

func (h *handlerContext) Give(to vnode.ID, tag int, data []byte) {
	if to != cell.Driver && h.layout.lacks(to) {
		h.err = cmp.Or(h.err, h.layout.noSuchCell(to))
		return
	}
	h.add(tag, data, []target{{to: to}})
}

func (h *handlerContext) GiveAll(to vnode.Set, tag int, data []byte) {
	if h.err = cmp.Or(h.err, h.layout.checkTargets(to)); h.err == nil && !to.Empty() {
		h.add(tag, data, targetsOf(to))
	}
}

func (h *handlerContext) add(tag int, data []byte, targets []target) {
	h.err = cmp.Or(h.err, checkSize(data))
	h.envelopes = append(h.envelopes, envelope{&payload{from: h.from.id, tag: tag, data: data, colour: h.colour}, h.from.sent.number(targets)})
}

package cellexec

import (
	"fmt"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode/cell"
)

// highWater is the size of the outboxes above which no new handler starts.
const highWater = 32 << 20

// allButCells is what a worker takes in while it has enough cells to decode.
var allButCells = delivery.Match{Tags: append([]int{tagData}, shareTags...)}

// takeIn empties the space into the mailboxes. It never waits for a handler, so
// that two full nodes cannot wait for each other.
func (s *shift) takeIn() error {
	// The targets of a multicast come one after the other, with the same Label.
	var shared *parcel
	var sharedLabel *byte
	for {
		var match delivery.Match
		if s.undecoded >= s.batchBytes() {
			match = allButCells
		}
		msg, ok := s.proc.Recv(match)
		if !ok {
			return nil
		}
		if msg.Tag != tagData {
			if err := s.takeState(msg); err != nil {
				return err
			}
			continue
		}
		p, t, err := openEnvelope(msg)
		if err != nil {
			return err
		}
		if sharedLabel != &msg.Label[0] {
			shared, sharedLabel = &p, &msg.Label[0]
			s.BytesIn += int64(len(msg.Label) + len(msg.Data))
		}
		if s.residents[t.to] == nil { // we hold an ID only while we have its cell
			return wire.ErrMalformed
		}
		s.route(envelope{shared, []target{t}})
	}
}

// route posts an envelope to the cells that are here, and queues it for the rest.
func (s *shift) route(e envelope) {
	away := e.targets[:0]
	for _, t := range e.targets {
		if r := s.residents[t.to]; r != nil {
			s.deliver(r, e.parcel, t)
		} else {
			away = append(away, t)
		}
	}
	switch e.targets = away; {
	case len(away) == 0:
	case away[0].to == cell.Driver:
		s.toDriver.addEnvelope(tagOutput, e)
		if s.cut != nil {
			s.cut.output += e.size()
		}
	default:
		s.toCells.addEnvelope(tagData, e)
	}
}

// check returns why the job cannot go on here, if it cannot.
func (s *shift) check() error {
	if s.rankErr != nil {
		return s.rankErr
	}
	memory := &s.worker.memory
	if memory.Set(max(s.cellBytes+s.mailBytes, s.reserved)) {
		return nil
	}
	return fmt.Errorf("%w: its cells take %s and their unhandled messages %s, and it has %s for the job (see --memory)",
		cell.ErrMemory, size(s.cellBytes), size(s.mailBytes), size(memory.Capacity()))
}

func (s *shift) mayStart() bool {
	return len(s.ready) > 0 && s.toCells.bytes+s.toDriver.bytes < highWater && (s.cut == nil || s.cut.output < highWater)
}

func (s *shift) startHandler() *job.Task {
	r, l := s.start()
	s.handlers++
	out := outgoing{layout: s.worker.layout, from: r, colour: r.colour}
	var cost cell.Cost
	return s.task([]*resident{r}, func() (err error) {
		cost, err = r.handle(&out, l)
		return err
	}, func() {
		s.handlers--
		before := s.unhandled()
		s.noteTask(r, l, cost)
		for _, e := range out.envelopes {
			if e.targets[0].to == cell.Driver {
				s.Output++
			} else {
				s.Sent += int64(len(e.targets))
			}
			s.route(e)
		}
		if s.cut != nil && out.colour != s.cut.colour {
			s.Open += s.unhandled() - before
			s.Waited = s.worker.env.Now().Sub(s.cut.began)
		}
		s.finish(r, cost)
	})
}

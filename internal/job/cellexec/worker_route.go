package cellexec

import (
	"fmt"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// spaceBuffers is what a session reuses for each message that it sends or receives.
type spaceBuffers struct {
	label wire.Writer
	// opened is the last envelope that was received, for the other targets of a multicast.
	opened   envelope
	delivery delivery.Delivery
	small    [maxSmall]byte
	slabs    slabs
}

// route delivers an envelope to the cells that are here, and sends it to the rest. sender
// is the cell whose handler has just sent it, or nil.
func (s *session) route(e *envelope, sender *localCell) {
	away := e.targets[:0]
	for _, t := range e.targets {
		if c := s.cell(t.to); c != nil {
			s.deliver(c, &e.payload, t, s.space.Self())
		} else {
			away = append(away, t)
		}
	}
	if e.targets = e.targets[:len(away)]; len(away) == 0 {
		return
	}
	tag := tagData
	if away[0].to == cell.Driver {
		if tag = tagOutput; s.cut != nil {
			s.cut.outputBytes += e.size()
		}
	}
	// The message may overtake those that wait, since its receiver restores the order.
	if len(away) == 1 {
		s.label = e.appendLabel(s.label[:0])
		if sent, _ := s.space.TrySend(s.space.Self(), uint64(away[0].to), tag, s.label, buffer.Slice{Bytes: e.data, Owner: e.owner}); sent {
			return
		}
	}
	if s.posted = true; tag == tagOutput {
		s.toDriver.Add(e.packet(tag))
	} else {
		s.post(e.packet(tag), sender)
	}
}

// deliver puts a message from a process into a mailbox.
func (s *session) deliver(c *localCell, p *payload, t target, process uint64) {
	if p.colour > c.colour { // it has overtaken the order to cut
		s.holdForCut(c)
	}
	m := s.enqueue(c, p, t)
	if s.cut != nil && c.colour == s.cut.colour && p.colour < s.cut.colour {
		s.noteCrossed(m.message)
		s.reportNow = s.reportNow || s.cut.unsaved == 0
	}
	if c.pressure != nil && c.pressure.stopped {
		s.obeyStops(c)
	}
	if s.messageBytes > s.fullAt {
		s.pushBack(c, p.from, process)
	}
}

// What a worker receives: everything, unless it has enough cells to decode.
var (
	everything  = delivery.Match{}
	allButCells = delivery.Match{Tags: append([]int{tagData, tagNotice}, shardTags...)}
)

// receiveFromSpace empties the space into the cells' mailboxes. It never waits for a
// handler, so that two full nodes cannot wait for each other.
func (s *session) receiveFromSpace() (err error) {
	for msg := &s.delivery; err == nil; msg.Data = nil {
		match := &everything
		if s.undecoded >= s.batchBytes() {
			match = &allButCells
		}
		switch {
		case !s.space.RecvTo(msg, match, s.small[:]):
			if s.opened.data, s.opened.targets = nil, s.opened.targets[:0]; cap(s.opened.targets) > maxKeptSends {
				s.opened.targets = nil
			}
			return nil
		case msg.Tag == tagData:
			err = s.receiveEnvelope(msg)
		default:
			msg.Data = s.keep(msg)
			err = s.receiveBulk(*msg)
		}
	}
	return err
}

// keep returns a message's data in memory that is not reused.
func (s *session) keep(msg *delivery.Delivery) []byte {
	if msg.Copied {
		return s.slabs.clone(msg.Data)
	}
	return msg.Data
}

func (s *session) receiveEnvelope(msg *delivery.Delivery) error {
	t, again, err := s.opened.readLabel(msg.Label, vnode.ID(msg.To))
	c := s.cell(t.to)
	if err != nil || c == nil { // a worker holds an ID only while it has the cell
		return fmt.Errorf("%w: a message for cell %d, which is here: %t", wire.ErrMalformed, msg.To, c != nil)
	}
	if !again {
		s.opened.data = s.keep(msg)
		s.BytesIn += int64(len(msg.Label) + len(msg.Data))
	}
	if !again && msg.Sole && len(msg.Data) >= flow.LongBody {
		// The cell may give this memory back to the pool. So if the message is a part of a
		// multicast, the next part must not be taken to share it.
		s.opened.owner, s.opened.targets = buffer.Share(msg.Data), s.opened.targets[:0]
		defer s.opened.release()
		if len(msg.Data) >= buffer.MinLoan {
			s.space.SendReceipts()
		}
	}
	// One multicast may bring more messages than the node has memory for.
	if s.deliver(c, &s.opened.payload, t, msg.From); again && s.arrivals%1024 == 0 && !s.memory.Set(s.needed()) {
		return s.outOfMemory()
	}
	return nil
}

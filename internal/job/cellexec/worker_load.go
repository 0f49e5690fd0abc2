package cellexec

import (
	"cmp"
	"fmt"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// load adds a cell that is created, restored or moved here. It takes messages at
// once, and runs when the background task makeCell is done.
func (s *session) load(c *localCell, makeCell func() error, then func()) error {
	if s.cell(c.id) != nil {
		return fmt.Errorf("%w: cell %d has come twice", wire.ErrMalformed, c.id)
	}
	s.add(c)
	s.hold(c)
	s.loading++
	s.inBackground([]*localCell{c}, makeCell, func() {
		then()
		c.loaded()
		s.loading--
		s.release(c)
	})
	return nil
}

func (s *session) createCells(ids []vnode.ID) error {
	for _, id := range ids {
		c := newLocalCell(id)
		var cost cell.Cost
		err := s.load(c, func() (err error) {
			cost, err = c.create(s.layout)
			return err
		}, func() { c.cost, s.cellBytes = cost, s.cellBytes+cost.Bytes })
		if err != nil {
			return err
		}
	}
	return nil
}

// receiveBulk takes a message of the space that is not for a cell.
func (s *session) receiveBulk(msg delivery.Delivery) (err error) {
	in := wire.NewReader(msg.Data)
	switch msg.Tag {
	case tagNotice:
		s.takeNotice(readNotice(in))
	case tagCell:
		_, err = s.loadRecord(in, 0)
	case tagMigration:
		err = s.loadBatch(in, s.payloadTable(msg.From))
	case tagPayload:
		s.addPayload(s.payloadTable(msg.From), in.Rest())
	case tagPayloadsEnd:
		s.payloadTable(msg.From).forget()
	default:
		return s.receiveShard(msg)
	}
	if msg.From != s.space.Self() {
		s.BytesIn += int64(len(msg.Data))
	}
	return cmp.Or(err, in.Done())
}

func (s *session) loadRecord(in *wire.Reader, colour uint32) (*localCell, error) {
	c, state, err := readCell(s.layout, in)
	if err != nil {
		return nil, err
	}
	c.colour, s.costChanged[c.id] = colour, true
	s.undecoded += int64(len(state))
	return c, s.load(c, func() error { return c.decode(s.layout, state) }, func() { s.undecoded -= int64(len(state)) })
}

// loadBatch takes the cells of a [batch].
func (s *session) loadBatch(in *wire.Reader, payloads *payloadTable) error {
	for colour := uint32(in.Uint()); in.Len() > 0; {
		mailbox := wire.NewReader(in.Bytes())
		c, err := s.loadRecord(in, colour)
		if err == nil {
			err = s.readMailbox(c.id, mailbox, payloads)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// assumeOnceLoaded returns the function that completes an order to create or restore
// cells: when all are loaded, it takes their IDs in the space.
func (s *session) assumeOnceLoaded(ids []vnode.ID) func() (bool, error) {
	var call *delivery.Call
	return func() (bool, error) {
		switch {
		case s.cells < len(ids) || s.loading > 0:
			return false, nil
		case len(ids) == 0:
			return true, nil
		case call == nil:
			call, _ = s.space.Assume(setOf(ids, func(id vnode.ID) vnode.ID { return id }))
		}
		return call.Done, call.Err
	}
}

// sendCellsFromShards sends the records of cells to the workers that are to restore them.
func (s *session) sendCellsFromShards(transfers []transfer) {
	for _, t := range transfers {
		shard := s.findShard(t.Shard)
		if shard == nil {
			return
		}
		wanted := vnode.Of(t.Cells...)
		for _, record := range shard.Cells {
			if wanted.Contains(readCellID(s.layout, wire.NewReader(record))) {
				s.bulk.AddFor(t.To, tagCell, record)
			}
		}
	}
}

// resendMessages sends the messages that crossed a checkpoint's cut once more.
func (s *session) resendMessages(shards []job.ShardID) error {
	for _, id := range shards {
		shard := s.findShard(id)
		if shard == nil {
			return nil
		}
		for _, data := range shard.Messages {
			e, err := readEnvelope(s.layout, data)
			if err != nil {
				return err
			}
			s.Sent += int64(len(e.targets))
			s.InputDone -= e.credit()
			e.colour = 0 // as a generation begins with
			s.route(e, nil)
		}
	}
	return nil
}

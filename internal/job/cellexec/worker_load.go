package cellexec

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// load adds cells that are created, restored or moved here. They take messages at
// once, and run when the background task makeCells is done.
func (s *session) load(cells []*localCell, makeCells func() error, then func()) error {
	for _, c := range cells {
		if s.cell(c.id) != nil {
			return fmt.Errorf("%w: cell %d has come twice", wire.ErrMalformed, c.id)
		}
		s.add(c)
		s.hold(c)
	}
	s.loading++
	s.inBackground(cells, makeCells, func() {
		then()
		s.loading--
		for _, c := range cells {
			c.loaded()
			s.release(c)
		}
	})
	return nil
}

// maxCreators bounds the tasks that create a node's cells. Each takes more memory than a small cell.
const maxCreators = 256

func (s *session) createCells(ids []vnode.ID) error {
	for part := range slices.Chunk(ids, len(ids)/maxCreators+1) {
		cells := make([]*localCell, len(part))
		for i, id := range part {
			cells[i] = newLocalCell(id)
		}
		var costs []cell.Cost
		err := s.load(cells, func() (err error) {
			costs = make([]cell.Cost, len(cells))
			for i := 0; i < len(cells) && err == nil && s.ctx.Err() == nil; i++ {
				costs[i], err = cells[i].create(s.layout)
			}
			return err
		}, func() {
			for i, c := range cells {
				s.setCost(c, costs[i])
			}
		})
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
	bytes := int64(len(state)) + taskOverhead
	c.colour, s.undecoded = colour, s.undecoded+bytes
	s.noteCost(c)
	return c, s.load([]*localCell{c}, func() error { return c.decode(s.layout, state) }, func() { s.undecoded -= bytes })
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

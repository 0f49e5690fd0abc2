package cellexec

import (
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

// batchBytes is about how much state goes in one batch: the 8 MiB that a receiver
// accepts unread, or less on a small node. Small cells share its round trips, and large
// ones are never all in memory twice.
func (s *session) batchBytes() int64 {
	return min(s.cfg.Limits.Credit, inPassing(delivery.DefaultLimits.Credit, s.cfg.Memory.Total()))
}

// Batches overlap, so that neither node waits for the other, as long as those under
// way add up to less than batchesAhead full ones.
const batchesAhead = 4

// migration is the sender's side of an order to move cells; worker_load.go has the
// receiver's. The cells go in batches, while the others run on.
type migration struct {
	transfers []transfer
	// The rest is about the first transfer, whose cells are taken off it batch by batch.
	batches  []*batch
	moved    []vnode.ID
	payloads map[*int32]uint64 // the numbers of those that have been sent, by their refs
	closing  int               // the tasks that close cells which have moved
}

// batch is cells that are held, then encoded, and then transferred in the space.
type batch struct {
	cells []*localCell
	bytes int64
	// state has the cells' colour, and for each its mailbox (see worker_payloads.go) and
	// its record. It has the messages that arrived before upTo.
	state    []byte
	upTo     uint64
	transfer *delivery.Transfer
}

func cellID(c *localCell) vnode.ID { return c.id }

// migrate takes the migration further, and reports whether it is done.
func (s *session) migrate() (bool, error) {
	mg := s.migration
	for len(mg.transfers) > 0 {
		if s.halted == s.order.No {
			mg.transfers[0].Cells = nil
		}
		mg.batches = slices.DeleteFunc(mg.batches, s.advanceBatch)
		var ahead int64
		for _, b := range mg.batches {
			ahead += b.bytes
		}
		switch {
		case len(mg.transfers[0].Cells) > 0 && ahead < batchesAhead*s.batchBytes():
			if err := s.holdBatch(); err != nil {
				return false, err
			}
		case len(mg.batches) > 0 || mg.closing > 0:
			return false, nil
		default:
			s.endTransfer()
		}
	}
	// The next order may empty the bulk queue, so the payloads must be out first.
	if s.bulk.Empty() {
		s.migration = nil
	}
	return s.migration == nil, nil
}

func (s *session) holdBatch() error {
	mg, b := s.migration, &batch{}
	for rest := &mg.transfers[0].Cells; len(*rest) > 0; *rest = (*rest)[1:] {
		c := s.cell((*rest)[0])
		if c == nil || c.moving {
			return fmt.Errorf("move cell %d: %w", (*rest)[0], vnode.ErrNotHeld)
		}
		// A cell that states no size is taken to have a modest one.
		bytes := max(c.cost.Bytes, s.batchBytes()/256)
		if b.bytes+bytes > s.batchBytes() && len(b.cells) > 0 {
			break
		}
		s.hold(c)
		c.moving, b.cells, b.bytes = true, append(b.cells, c), b.bytes+bytes
	}
	mg.batches = append(mg.batches, b)
	return nil
}

// advanceBatch reports whether the batch has ended.
func (s *session) advanceBatch(b *batch) bool {
	t := &s.migration.transfers[0]
	inTask := slices.ContainsFunc(b.cells, func(c *localCell) bool { return c.inTask })
	encoding := inTask && b.upTo > 0
	var err error
	switch {
	case b.transfer == nil && s.halted == s.order.No && !encoding:
		err = errHalted
	case inTask:
	case b.state == nil:
		s.encodeBatch(b)
	case b.transfer == nil && s.space.Knows(t.To):
		b.transfer, err = s.space.Transfer(setOf(b.cells, cellID), t.To, tagMigration, b.state)
	case b.transfer != nil && b.transfer.Done:
		if err = b.transfer.Err; err == nil {
			s.removeBatch(b)
			return true
		}
	}
	if err != nil { // halted, or the receiver is leaving or has failed: the rest stays here too
		t.Cells = nil
		s.keepCells(b.cells)
	}
	return err != nil
}

var errHalted = errors.New("the migration is halted")

func (s *session) encodeBatch(b *batch) {
	var state wire.Writer
	state.Uint(uint64(b.cells[0].colour))
	s.arrivals++
	b.upTo = s.arrivals
	heads, mailboxes, expected := make([][]byte, len(b.cells)), make([][]byte, len(b.cells)), 0
	for i, c := range b.cells {
		heads[i], mailboxes[i] = c.recordHead(), s.encodeMailbox(c)
		expected += int(min(c.cost.Bytes, s.batchBytes())) + len(heads[i]) + job.MessageOverhead + len(mailboxes[i])
	}
	encoded := 0
	s.inBackground(b.cells, func() (err error) {
		if len(b.cells) > 1 { // or each cell would have those before it copied again
			state = slices.Grow(state, expected)
		}
		for ; err == nil && encoded < len(b.cells) && (encoded == 0 || int64(len(state)) < s.batchBytes()); encoded++ {
			state.Bytes(mailboxes[encoded])
			state, err = b.cells[encoded].appendState(append(state, heads[encoded]...))
		}
		return err
	}, func() {
		// Cells may be larger than they state. The rest then go in a later batch.
		t := &s.migration.transfers[0]
		t.Cells = append(s.keepCells(b.cells[encoded:]), t.Cells...)
		b.cells, b.state, b.bytes = b.cells[:encoded], state, max(b.bytes, int64(len(state)))
	})
}

// keepCells lets cells that were held for a batch run again, and returns their IDs.
func (s *session) keepCells(cells []*localCell) (ids []vnode.ID) {
	for _, c := range cells {
		c.moving, ids = false, append(ids, c.id)
		s.release(c)
	}
	return ids
}

// removeBatch closes cells that have moved, and forwards the messages that came too late to go with them.
func (s *session) removeBatch(b *batch) {
	mg := s.migration
	var late []message
	for _, c := range b.cells {
		s.liftAll(c)
		late = append(late, slices.DeleteFunc(s.remove(c), func(m message) bool { return m.arrival < b.upTo })...)
		mg.moved = append(mg.moved, c.id)
	}
	for _, e := range bundle(late) {
		s.route(&e, nil)
	}
	mg.closing++
	s.closeCells(b.cells, func() { mg.closing-- })
}

func (s *session) endTransfer() {
	mg := s.migration
	to := job.Dequeue(&mg.transfers).To
	if len(mg.payloads) > 0 {
		s.bulk.AddFor(to, tagPayloadsEnd, nil)
		mg.payloads = map[*int32]uint64{}
	}
	s.moved, s.reportNow, mg.moved = append(s.moved, transfer{To: to, Cells: mg.moved}), true, nil
}

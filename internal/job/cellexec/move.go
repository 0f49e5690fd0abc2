package cellexec

// This file has the giver's side of a move, and load.go the taker's.
//
// A transfer's state has the cells' colour, and for each its queued
// letters (see loan.go) and its record.

import (
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

// batchBytes is about how much state goes in one transfer: the 8 MiB that a taker
// accepts unread. Small cells share its round trips, and large ones are never all
// in memory twice.
func (s *shift) batchBytes() int64 { return s.worker.cfg.Limits.Credit }

// Batches overlap, so that neither node waits for the other, as long as those under
// way have less than batchesAhead full ones.
const batchesAhead = 4

// giving is an order to move cells. They go in batches, while the rest run on.
type giving struct {
	gifts []gift
	// The rest is of the first gift, whose cells are taken off it batch by batch.
	batches []*batch
	moved   []vnode.ID
	lent    map[*parcel]uint64
	closing int
}

// batch is held, then encoded, then transferred.
type batch struct {
	cells []*resident
	bytes int64
	// upTo is the arrival of the last letter that state has.
	upTo     uint64
	state    []byte
	transfer *delivery.Transfer
}

// give pursues the order.
func (s *shift) give() (bool, error) {
	g := s.giving
	for len(g.gifts) > 0 {
		if s.halted == s.order.No {
			g.gifts[0].Cells = nil
		}
		g.batches = slices.DeleteFunc(g.batches, s.advanceBatch)
		var ahead int64
		for _, b := range g.batches {
			ahead += b.bytes
		}
		switch {
		case len(g.gifts[0].Cells) > 0 && ahead < batchesAhead*s.batchBytes():
			if err := s.holdBatch(); err != nil {
				return false, err
			}
		case len(g.batches) > 0 || g.closing > 0:
			return false, nil
		default:
			s.endGift()
		}
	}
	// A new order may empty the courier.
	if s.courier.empty() {
		s.giving = nil
	}
	return s.giving == nil, nil
}

func (s *shift) holdBatch() error {
	g, b := s.giving, &batch{}
	for rest := &g.gifts[0].Cells; len(*rest) > 0; *rest = (*rest)[1:] {
		r := s.residents[(*rest)[0]]
		if r == nil || r.moving {
			return fmt.Errorf("move cell %d: %w", (*rest)[0], vnode.ErrNotHeld)
		}
		// A cell that tells no size is taken to have a modest one.
		bytes := max(r.cost.Bytes, s.batchBytes()/256)
		if b.bytes+bytes > s.batchBytes() && len(b.cells) > 0 {
			break
		}
		s.hold(r)
		r.moving, b.cells, b.bytes = true, append(b.cells, r), b.bytes+bytes
	}
	g.batches = append(g.batches, b)
	return nil
}

// advanceBatch reports whether the batch has ended.
func (s *shift) advanceBatch(b *batch) bool {
	to := s.giving.gifts[0].To
	inTask := slices.ContainsFunc(b.cells, func(r *resident) bool { return r.inTask })
	encoding := inTask && b.upTo > 0
	switch {
	case b.transfer == nil && s.halted == s.order.No && !encoding:
		s.keepBatch(b)
		return true
	case inTask:
	case b.state == nil:
		s.encodeBatch(b)
	case b.transfer == nil && s.proc.Knows(to):
		var refusal error
		if b.transfer, refusal = s.proc.Transfer(setOf(b.ids()...), to, tagMove, b.state); refusal != nil {
			s.keepBatch(b)
			return true
		}
	case b.transfer != nil && b.transfer.Done && b.transfer.Err != nil:
		s.keepBatch(b)
		return true
	case b.transfer != nil && b.transfer.Done:
		s.partWith(b)
		return true
	}
	return false
}

func (b *batch) ids() []vnode.ID {
	ids := make([]vnode.ID, len(b.cells))
	for i, r := range b.cells {
		ids[i] = r.id
	}
	return ids
}

func (s *shift) encodeBatch(b *batch) {
	var state wire.Writer
	state.Uint(uint64(b.cells[0].colour))
	s.arrivals++
	b.upTo = s.arrivals
	counters, mail, expected := make([][]byte, len(b.cells)), make([][]byte, len(b.cells)), 0
	for i, r := range b.cells {
		counters[i], mail[i] = r.counters(), s.lendMail(r)
		expected += int(min(r.cost.Bytes, s.batchBytes())) + len(counters[i]) + letterSize + len(mail[i])
	}
	encoded := 0
	s.chore(b.cells, func() (err error) {
		if len(b.cells) > 1 { // or each cell would have those before it copied again
			state = slices.Grow(state, expected)
		}
		for ; encoded < len(b.cells) && (encoded == 0 || int64(len(state)) < s.batchBytes()); encoded++ {
			state.Bytes(mail[encoded])
			if state, err = b.cells[encoded].appendCell(append(state, counters[encoded]...)); err != nil {
				return err
			}
		}
		return checkRecord(b.cells[encoded-1].id, state)
	}, func() {
		// Cells may be larger than they tell. The rest then go in a later batch.
		rest, unsent := &batch{cells: b.cells[encoded:]}, &s.giving.gifts[0].Cells
		*unsent = append(rest.ids(), *unsent...)
		s.letGo(rest)
		b.cells, b.state, b.bytes = b.cells[:encoded], state, max(b.bytes, int64(len(state)))
	})
}

func checkRecord(id vnode.ID, record []byte) error {
	if len(record) > delivery.MaxMessage {
		return fmt.Errorf("cell %d: its encoding takes %d bytes, and the limit is %d", id, len(record), delivery.MaxMessage)
	}
	return nil
}

// keepBatch is for a taker that is leaving or has failed, or an order that is
// halted. The rest of the gift stays here too.
func (s *shift) keepBatch(b *batch) {
	s.giving.gifts[0].Cells = nil
	s.letGo(b)
}

func (s *shift) letGo(b *batch) {
	for _, r := range b.cells {
		r.moving = false
		s.release(r)
	}
}

// partWith ends cells that have moved, and sends the letters that came late after them.
func (s *shift) partWith(b *batch) {
	g := s.giving
	var late []letter
	for _, r := range b.cells {
		late = append(late, slices.DeleteFunc(s.remove(r), func(l letter) bool { return l.arrival < b.upTo })...)
		delete(s.costly, r.id)
	}
	for _, e := range bundle(late) {
		s.route(e)
	}
	g.moved = append(g.moved, b.ids()...)
	g.closing++
	s.close(b.cells, func() { g.closing-- })
}

func (s *shift) endGift() {
	g := s.giving
	to := job.Dequeue(&g.gifts).To
	if len(g.lent) > 0 {
		s.courier.addFor(to, tagLendEnd, nil)
		g.lent = map[*parcel]uint64{}
	}
	s.gave, s.urgent, g.moved = append(s.gave, gift{To: to, Cells: g.moved}), true, nil
}

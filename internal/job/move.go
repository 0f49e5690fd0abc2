package job

import (
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/custody"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

// batchBytes is about how much state goes in one transfer. Small cells share
// its round trips, and large ones are never all in memory twice.
const batchBytes = 8 << 20

// giving is an order to move cells. They go a batch at a time, while the rest
// run on.
type giving struct {
	gifts []gift
	// moved counts the cells of the first gift that have gone, and letters is
	// what they have left.
	moved   int
	letters []letter

	// batch is held, then encoded, transferred and closed.
	batch    []*resident
	inTask   bool
	state    []byte
	transfer *custody.Transfer
}

// give pursues the order.
func (s *shift) give() (bool, error) {
	g := s.giving
	for len(g.gifts) > 0 {
		var err error
		switch to := g.gifts[0].To; {
		case g.inTask:
			return false, nil
		case s.halted == s.order.No && g.transfer == nil:
			s.endBatch(false)
		case g.batch == nil && g.moved == len(g.gifts[0].Cells):
			s.endGift()
		case g.batch == nil:
			err = s.holdBatch()
		case g.transfer != nil && !g.transfer.Done, !s.proc.Knows(to):
			return false, nil
		case g.transfer != nil:
			s.endBatch(g.transfer.Err == nil)
		case g.state != nil:
			ids := setOf(g.gifts[0].Cells[g.moved:][:len(g.batch)]...)
			var refusal error
			if g.transfer, refusal = s.proc.Transfer(ids, to, tagMove, g.state); refusal != nil {
				s.endBatch(false)
			}
		case slices.ContainsFunc(g.batch, func(r *resident) bool { return r.inTask }):
			return false, nil
		default:
			s.encodeBatch()
		}
		if err != nil {
			return false, err
		}
	}
	s.giving = nil
	return true, nil
}

func (s *shift) holdBatch() error {
	g := s.giving
	var bytes int64
	for _, id := range g.gifts[0].Cells[g.moved:] {
		r := s.residents[id]
		if r == nil || slices.Contains(g.batch, r) {
			return fmt.Errorf("move cell %d: %w", id, vnode.ErrNotHeld)
		}
		// A cell that tells no size is taken to have a modest one.
		if bytes += max(r.cost.Bytes, batchBytes/256); bytes > batchBytes && len(g.batch) > 0 {
			break
		}
		s.hold(r)
		g.batch = append(g.batch, r)
	}
	return nil
}

func (s *shift) encodeBatch() {
	g, batch := s.giving, s.giving.batch
	var state wire.Writer
	state.Uint(uint64(batch[0].colour))
	state.Count(len(batch))
	counters, expected := make([][]byte, len(batch)), int64(0)
	for i, r := range batch {
		counters[i] = r.counters()
		expected += r.cost.Bytes + int64(len(counters[i])) + letterSize
	}
	g.inTask = true
	s.chore(batch, func() (err error) {
		if len(batch) > 1 { // or each cell would have those before it copied again
			state = slices.Grow(state, int(min(expected, 2*batchBytes)))
		}
		for i, r := range batch {
			if state, err = r.appendCell(append(state, counters[i]...)); err != nil {
				return err
			}
		}
		return checkRecord(batch[0].id, state)
	}, func() { g.state, g.inTask = state, false })
}

func checkRecord(id vnode.ID, record []byte) error {
	if len(record) > custody.MaxMessage {
		return fmt.Errorf("cell %d: its encoding takes %d bytes, and the limit is %d", id, len(record), custody.MaxMessage)
	}
	return nil
}

// endBatch ends the cells if they have moved. If not, the taker is leaving or has
// failed, or the order is halted, and the rest of the gift stays here too.
func (s *shift) endBatch(moved bool) {
	g, batch := s.giving, s.giving.batch
	g.batch, g.state, g.transfer = nil, nil, nil
	if !moved {
		for _, r := range batch {
			s.release(r)
		}
		s.endGift()
		return
	}
	for _, r := range batch {
		g.letters = append(g.letters, s.remove(r)...)
		delete(s.costly, r.id)
	}
	g.moved, g.inTask = g.moved+len(batch), true
	s.close(batch, func() { g.inTask = false })
}

// endGift sends the letters after their cells.
func (s *shift) endGift() {
	g := s.giving
	for _, e := range bundle(g.letters) {
		s.route(e)
	}
	given := dequeue(&g.gifts)
	s.gave, s.urgent = append(s.gave, gift{To: given.To, Cells: given.Cells[:g.moved]}), true
	g.moved, g.letters = 0, nil
}

package delivery

import "sync"

// The records of a message that takes the plain way, from one process to one ID
// of another, are used again. All others are left to the collector.
var (
	pages    pool[page]
	accounts pool[account]
	trays    pool[tray]
)

// pool is records that wait to be used again, until the collector takes them.
type pool[T any] struct{ pool sync.Pool }

// get returns a new T, or one as it was put.
func (p *pool[T]) get() *T {
	if v, ok := p.pool.Get().(*T); ok {
		return v
	}
	return new(T)
}

func (p *pool[T]) put(v *T) { p.pool.Put(v) }

// maxAtHand is the records of two batches of receipts.
const maxAtHand = 2 * receiptBatch

// spares is a faster pool of one process, for the records that every message needs.
type spares[T any] struct {
	atHand  []*T
	surplus pool[T]
}

func (s *spares[T]) get() *T {
	last := len(s.atHand) - 1
	if last < 0 {
		return s.surplus.get()
	}
	v := s.atHand[last]
	s.atHand[last], s.atHand = nil, s.atHand[:last]
	return v
}

func (s *spares[T]) put(v *T) {
	if len(s.atHand) < maxAtHand {
		s.atHand = append(s.atHand, v)
	} else {
		s.surplus.put(v)
	}
}

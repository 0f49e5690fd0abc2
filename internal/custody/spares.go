package custody

import "sync"

// The records of a message that takes the plain way, from one process to one ID
// of another, are used again. All others are left to the collector.
var (
	parcels  spares[parcel]
	letters  spares[letter]
	pages    spares[page]
	accounts spares[account]
	trays    spares[tray]
)

type spares[T any] struct{ pool sync.Pool }

// get returns a zero T.
func (s *spares[T]) get() *T {
	if v, ok := s.pool.Get().(*T); ok {
		return v
	}
	return new(T)
}

func (s *spares[T]) put(v *T) {
	var zero T
	*v = zero
	s.pool.Put(v)
}

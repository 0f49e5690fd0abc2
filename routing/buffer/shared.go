package buffer

import (
	"sync"
	"sync/atomic"
)

// Shared is a buffer with several users. It is used again once the last has released it.
// A user that never does leaves it to the collector, so only the common paths need to.
type Shared struct {
	Bytes []byte
	users atomic.Int32
	loan  *loan // nil unless it was made by Borrow
}

var shareds = sync.Pool{New: func() any { return new(Shared) }}

// Share returns a buffer from [Get] as a Shared, whose one user is the caller.
func Share(b []byte) *Shared {
	s := shareds.Get().(*Shared)
	s.Bytes = b
	s.users.Store(1)
	return s
}

// Hold adds a user. On nil, which stands for ordinary memory, it does nothing.
func (s *Shared) Hold() {
	if s != nil {
		s.users.Add(1)
	}
}

// Release ends a user's use. On nil it does nothing.
func (s *Shared) Release() {
	if s != nil && s.users.Add(-1) == 0 {
		Put(s.Bytes)
		s.Bytes, s.loan = nil, nil
		shareds.Put(s)
	}
}

// Slice is bytes that do not change. Whoever keeps them must hold their Owner, which may be nil.
// If that may be borrowed, they are read through [Slice.WriteNow], or after [Shared.Fill].
type Slice struct {
	Bytes []byte
	Owner *Shared
}

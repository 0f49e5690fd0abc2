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
		s.Bytes = nil
		shareds.Put(s)
	}
}

// Slice is bytes that do not change. Whoever keeps them must hold their Owner, which may be nil.
type Slice struct {
	Bytes []byte
	Owner *Shared
}

// Chain is a queue of bytes that stay where they are. The zero Chain is empty.
type Chain struct {
	pieces Queue[Slice]
	bytes  int
}

// Len returns the number of bytes.
func (c *Chain) Len() int { return c.bytes }

// Pieces returns the bytes, until the next Push or Drop.
func (c *Chain) Pieces() []Slice { return c.pieces.Items() }

// Push appends s, and holds its owner. Bytes that follow the last piece in its buffer extend it.
func (c *Chain) Push(s *Slice) {
	c.bytes += len(s.Bytes)
	if pieces := c.Pieces(); len(pieces) > 0 && s.Owner != nil {
		last := &pieces[len(pieces)-1]
		if n := len(last.Bytes); last.Owner == s.Owner && cap(last.Bytes) > n && &last.Bytes[:n+1][n] == &s.Bytes[0] {
			last.Bytes = last.Bytes[:n+len(s.Bytes)]
			return
		}
	}
	s.Owner.Hold()
	c.pieces.Push(*s)
}

// Drop removes the first n bytes, and returns how many pieces have gone with them.
func (c *Chain) Drop(n int) (pieces int) {
	for c.bytes -= n; n > 0; pieces++ {
		first := &c.Pieces()[0]
		if n < len(first.Bytes) {
			first.Bytes = first.Bytes[n:]
			break
		}
		n -= len(first.Bytes)
		c.pieces.Pop().Owner.Release()
	}
	return pieces
}

// Package cond has a condition variable whose wait ends with a context, a queue built on
// it, and small helpers for goroutines.
package cond

import (
	"context"
	"sync"
	"sync/atomic"
)

// Var wakes those who wait for its owner's state to change. The owner's
// lock must be held for every call but Count. The zero Var is ready.
type Var struct {
	count   atomic.Uint64
	waiting []*waiter
	spare   *waiter // so that one who waits again and again allocates nothing
}

type waiter struct {
	woken chan struct{}
	index int // in Var.waiting, until it is woken
}

// Raise wakes all who wait.
func (s *Var) Raise() {
	s.count.Add(1)
	for _, w := range s.waiting {
		w.woken <- struct{}{}
	}
	s.waiting = s.waiting[:0]
}

// Count returns the number of calls of Raise so far.
func (s *Var) Count() uint64 { return s.count.Load() }

// Wait lets go of mu until the next Raise, or the end of ctx.
func (s *Var) Wait(ctx context.Context, mu *sync.Mutex) (err error) {
	w := s.spare
	if s.spare = nil; w == nil {
		w = &waiter{woken: make(chan struct{}, 1)}
	}
	w.index, s.waiting = len(s.waiting), append(s.waiting, w)
	mu.Unlock()
	select {
	case <-w.woken:
		mu.Lock()
		s.spare = w
		return nil
	case <-ctx.Done():
		mu.Lock()
		if len(w.woken) == 0 { // no Raise has come meanwhile
			last := s.waiting[len(s.waiting)-1]
			last.index, s.waiting[w.index] = w.index, last
			s.waiting = s.waiting[:len(s.waiting)-1]
		}
		return ctx.Err()
	}
}

// Until waits for done to hold, and fails only if it does not.
func (s *Var) Until(ctx context.Context, mu *sync.Mutex, done func() bool) error {
	for !done() {
		if err := s.Wait(ctx, mu); err != nil && !done() {
			return err
		}
	}
	return nil
}

// Await is Until for a wait that the owner's own end cuts short.
func (s *Var) Await(mu *sync.Mutex, done func() bool) {
	_ = s.Until(context.Background(), mu, done) // only a context makes it fail
}

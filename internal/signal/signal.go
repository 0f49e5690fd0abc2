// Package signal has a condition variable whose wait ends with a context.
package signal

import (
	"context"
	"sync"
)

// Signal wakes those who wait for its owner's state to change. The owner's
// lock must be held for every call. The zero Signal is ready.
type Signal struct{ raised chan struct{} }

// Raise wakes all who wait.
func (s *Signal) Raise() {
	if s.raised != nil {
		close(s.raised)
		s.raised = nil
	}
}

// Wait lets go of mu until the next Raise, or the end of ctx.
func (s *Signal) Wait(ctx context.Context, mu *sync.Mutex) error {
	if s.raised == nil {
		s.raised = make(chan struct{})
	}
	raised := s.raised
	mu.Unlock()
	defer mu.Lock()
	select {
	case <-raised:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Until waits for done to hold, and fails only if it does not.
func (s *Signal) Until(ctx context.Context, mu *sync.Mutex, done func() bool) error {
	for !done() {
		if err := s.Wait(ctx, mu); err != nil && !done() {
			return err
		}
	}
	return nil
}

// Await is Until for a wait that the owner's own end cuts short.
func (s *Signal) Await(mu *sync.Mutex, done func() bool) {
	_ = s.Until(context.Background(), mu, done) // only a context makes it fail
}

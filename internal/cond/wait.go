package cond

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Sleep waits for d, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Go runs f in a goroutine. stop ends f's context, and waits until f has returned.
func Go(ctx context.Context, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		f(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}

// Monitor is a lock with a [Var] for the state that it guards. The zero Monitor is ready.
type Monitor struct {
	sync.Mutex
	Changed Var
}

// Update calls f under the lock, and wakes all who wait.
func (m *Monitor) Update(f func()) {
	m.Lock()
	defer m.Unlock()
	f()
	m.Changed.Raise()
}

// Await takes the lock, and is then [Var.Until].
func (m *Monitor) Await(ctx context.Context, done func() bool) error {
	m.Lock()
	defer m.Unlock()
	return m.Changed.Until(ctx, &m.Mutex, done)
}

// Map calls f with all the items at once, and returns the results in their order.
func Map[T, R any](items []T, f func(T) R) []R { return MapLimit(items, len(items), f) }

// MapLimit is [Map] with at most limit calls at a time, which begin in the items' order.
func MapLimit[T, R any](items []T, limit int, f func(T) R) []R {
	results, slots := make([]R, len(items)), make(chan struct{}, limit)
	var wg sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		wg.Go(func() {
			results[i] = f(item)
			<-slots
		})
	}
	wg.Wait()
	return results
}

// FirstToWork calls try for up to limit items at once, until one call succeeds.
// If none does, it returns their errors.
func FirstToWork[T any](ctx context.Context, items []T, limit int, try func(context.Context, T) error) []error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var worked atomic.Bool
	failures := MapLimit(items, limit, func(item T) error {
		if worked.Load() {
			return nil
		}
		err := try(ctx, item)
		if err == nil {
			worked.Store(true)
			cancel()
		}
		return err
	})
	if worked.Load() {
		return nil
	}
	return failures
}

// Offer sends v, or drops it if the channel is full.
func Offer[T any](to chan<- T, v T) {
	select {
	case to <- v:
	default:
	}
}

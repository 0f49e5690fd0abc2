package cond

import (
	"context"
	"slices"
)

// Queue passes items from senders that must not block to one goroutine. It has no
// bound of its own. The zero Queue is ready.
type Queue[T any] struct {
	mu    Monitor
	items []T
}

// Put adds an item.
func (q *Queue[T]) Put(item T) { q.mu.Update(func() { q.items = append(q.items, item) }) }

// Replace adds the items in one step. Each removes the waiting ones that it supersedes.
func (q *Queue[T]) Replace(items []T, supersedes func(item, old T) bool) {
	q.mu.Update(func() {
		for _, item := range items {
			q.items = append(slices.DeleteFunc(q.items, func(old T) bool { return supersedes(item, old) }), item)
		}
	})
}

// Drain calls take with the items as they come, all that are waiting at once, until ctx ends.
func (q *Queue[T]) Drain(ctx context.Context, take func([]T)) {
	var items []T
	ready := func() bool {
		items, q.items = q.items, nil
		return len(items) > 0
	}
	for q.mu.Await(ctx, ready) == nil && ctx.Err() == nil {
		take(items)
	}
}

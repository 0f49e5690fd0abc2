package engine

import (
	"context"
	"slices"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/job/arbiter"
)

// ArbiterConn is the way between a process and its host's arbiter. If they are in two
// processes, each has one of these, and its owner carries the messages from one to the other.
// The zero value is ready.
type ArbiterConn struct {
	Requests Queue[arbiter.Request]
	Grants   Queue[arbiter.Grant]
}

// Queue keeps only the latest message on each subject, so it stays short even if its reader is stopped.
type Queue[T interface{ Subject() uint64 }] struct {
	mu       cond.Monitor
	messages []T
}

// Put does not block.
func (q *Queue[T]) Put(messages ...T) {
	q.mu.Update(func() {
		for _, m := range messages {
			q.messages = append(slices.DeleteFunc(q.messages, func(old T) bool { return old.Subject() == m.Subject() }), m)
		}
	})
}

// Drain calls take with the messages as they come, until ctx ends.
func (q *Queue[T]) Drain(ctx context.Context, take func([]T)) {
	var messages []T
	ready := func() bool {
		messages, q.messages = q.messages, nil
		return len(messages) > 0
	}
	for q.mu.Await(ctx, ready) == nil && ctx.Err() == nil {
		take(messages)
	}
}

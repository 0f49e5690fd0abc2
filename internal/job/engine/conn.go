package engine

import (
	"context"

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
	messages cond.Queue[T]
}

// Put does not block.
func (q *Queue[T]) Put(messages ...T) {
	q.messages.Replace(messages, func(m, old T) bool { return m.Subject() == old.Subject() })
}

// Drain calls take with the messages as they come, until ctx ends.
func (q *Queue[T]) Drain(ctx context.Context, take func([]T)) { q.messages.Drain(ctx, take) }

package discovery

import (
	"context"
	"maps"
	"slices"
	"time"
)

// maxLinger bounds how long a node that has left goes on relaying for others
// that are leaving.
const maxLinger = 10 * time.Second

// SetLeaving tells the others that this node is Leaving. It does not block.
func (m *Membership) SetLeaving() {
	m.mu.Lock()
	already := m.leaving
	m.leaving = true
	m.mu.Unlock()
	if already {
		return
	}
	m.broadcastStatus()
	m.wake()
}

// Leave waits until every message has arrived, and says goodbye: the others see
// this node as Left. Close it and the overlay next.
func (m *Membership) Leave(ctx context.Context) error {
	m.SetLeaving()
	if err := m.net.Depart(ctx); err != nil {
		return err
	}
	// A leaver whose only path leads through this node would seem to fail if this
	// node went now. So it lingers, although its own leave is complete.
	m.Refresh() // takes in the latest status notices
	// A member's leave waits for the processes that it hosts, so those must not wait for a member.
	othersDone := func() bool {
		return !m.net.Relaying() || !slices.ContainsFunc(slices.Collect(maps.Values(m.members)), func(other Member) bool {
			return other.State == Leaving && other.ID != m.net.ID() && (!m.hosted || other.Role == Child)
		})
	}
	if m.await(ctx, maxLinger, othersDone) == nil {
		_ = m.net.Settle(ctx)
	}
	return nil
}

package discovery

import (
	"context"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
)

// maxLinger bounds how long a node that has left goes on relaying for others
// that are leaving.
const maxLinger = 10 * time.Second

// SetLeaving has the others see this node as Leaving. It does not block.
func (m *Membership) SetLeaving() {
	m.mu.Lock()
	already := m.self.leaving
	m.self.leaving = true
	m.mu.Unlock()
	if already {
		return
	}
	// The notice is prompt and certain. The card is for those who join later.
	for _, member := range m.Members() {
		if member.ID != m.net.ID() {
			m.sendNotice(member.ID)
		}
	}
	m.gossipCard()
	m.wake()
}

// Leave waits until every message has arrived, and says goodbye: the others see
// this node as Left. Close it and the overlay next.
func (m *Membership) Leave(ctx context.Context) error {
	m.SetLeaving()
	if err := m.net.Depart(ctx); err != nil {
		return err
	}
	// A leaver whose only path leads through this node would seem to fail if the
	// node went now. The node's own leave is complete, whatever comes of this.
	othersDone := func() bool {
		return !m.net.Relaying() || !slices.ContainsFunc(m.Members(), func(other Member) bool {
			return other.State == Leaving && other.ID != m.net.ID()
		})
	}
	if m.await(ctx, maxLinger, othersDone) == nil {
		_ = m.net.Settle(ctx)
	}
	return nil
}

// A notice is one byte: its sender's state.

func (m *Membership) sendNotice(to peer.ID) {
	m.net.Send(to, overlay.ChannelMembership, []byte{byte(m.Self().State)}, nil)
}

func (m *Membership) receiveNotice(from peer.ID, head, _ []byte) {
	if len(head) == 1 && State(head[0]) == Leaving {
		m.mu.Lock()
		m.roster.record(from).leaving = true
		m.mu.Unlock()
		m.wake()
	}
}

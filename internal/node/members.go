package node

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
)

// Members returns the present members of this node's scope, itself included.
func (n *Node) Members() []discovery.Member {
	return slices.DeleteFunc(slices.Clone(n.members.Members()), func(m discovery.Member) bool { return m.Scope != n.cfg.Scope })
}

// Watch yields each of [Node.Members], and then each that joins or changes state,
// until ctx ends or the node is closed. A slow loop gets only the latest states.
func (n *Node) Watch(ctx context.Context) iter.Seq[discovery.Member] {
	return func(yield func(discovery.Member) bool) {
		q := newChanges()
		defer n.members.Subscribe(func(m discovery.Member) {
			if m.Scope == n.cfg.Scope {
				q.put(m)
			}
		})()
		for ctx.Err() == nil && n.life.Err() == nil {
			if m, ok := q.take(); ok {
				if !yield(m) {
					return
				}
				continue
			}
			select {
			case <-q.ready:
			case <-ctx.Done():
			case <-n.life.Done():
			}
		}
	}
}

// AwaitMembers gives a node that has just joined a moment to hear of others. It calls
// enough with each member, and returns when that reports true, or after limit.
func (n *Node) AwaitMembers(ctx context.Context, limit time.Duration, enough func(discovery.Member) bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for m := range n.Watch(ctx) {
		if enough(m) {
			return
		}
	}
}

// changes queues what a watcher has yet to see. It holds one entry at most for
// each member that is present or that the watcher believes to be.
type changes struct {
	ready chan struct{}

	mu      sync.Mutex
	pending []discovery.Member
	shown   map[peer.ID]bool // the IDs that the watcher believes present
}

func newChanges() *changes {
	return &changes{ready: make(chan struct{}, 1), shown: map[peer.ID]bool{}}
}

func gone(m discovery.Member) bool { return m.State == discovery.Left || m.State == discovery.Failed }

func (q *changes) put(m discovery.Member) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending = slices.DeleteFunc(q.pending, func(p discovery.Member) bool { return p.ID == m.ID })
	if gone(m) && !q.shown[m.ID] {
		return
	}
	q.pending = append(q.pending, m)
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

func (q *changes) take() (discovery.Member, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.pending) == 0 {
		return discovery.Member{}, false
	}
	m := q.pending[0]
	q.pending = q.pending[1:]
	if gone(m) {
		delete(q.shown, m.ID)
	} else {
		q.shown[m.ID] = true
	}
	return m, true
}

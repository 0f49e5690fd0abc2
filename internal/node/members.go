package node

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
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
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(n.life, cancel)()
		q := &changes{shown: map[peer.ID]bool{}}
		defer n.members.Subscribe(func(m discovery.Member) {
			if m.Scope == n.cfg.Scope {
				q.put(m)
			}
		})()
		for ctx.Err() == nil && n.life.Err() == nil {
			if m, err := q.take(ctx); err != nil || !yield(m) {
				return
			}
		}
	}
}

// changes queues what a watcher has yet to see. It holds one entry at most for
// each member that is present or that the watcher believes to be.
type changes struct {
	mu      sync.Mutex
	added   cond.Var
	pending []discovery.Member
	shown   map[peer.ID]bool // the IDs that the watcher believes present
}

func (q *changes) put(m discovery.Member) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending = slices.DeleteFunc(q.pending, func(p discovery.Member) bool { return p.ID == m.ID })
	if m.State.Gone() && !q.shown[m.ID] {
		return
	}
	q.pending = append(q.pending, m)
	q.added.Raise()
}

// take waits for a change, until ctx ends.
func (q *changes) take(ctx context.Context) (discovery.Member, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.added.Until(ctx, &q.mu, func() bool { return len(q.pending) > 0 }); err != nil {
		return discovery.Member{}, err
	}
	m := q.pending[0]
	q.pending = q.pending[1:]
	if m.State.Gone() {
		delete(q.shown, m.ID)
	} else {
		q.shown[m.ID] = true
	}
	return m, nil
}

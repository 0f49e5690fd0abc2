package routing

import (
	"context"

	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// In a large cluster, a link within a machine starts without shared memory, and is
// replaced when traffic needs that. A small cluster's links start with it, because a
// replaced link costs its routes and the datagrams that were on it.
func (o *Overlay) large() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size() >= SmallCluster
}

// shareLink asks the node that has dialled a link to dial again. Only that one knows an address that works.
var shareLink = rpc.Notice[rpc.None]{Name: "share", Datagram: true}

// share tries, once, to replace a link by one in shared memory. The channel is closed when that is over.
func (o *Overlay) share(n *neighbour) <-chan struct{} {
	n.conn.Shareable.Store(false)
	done := make(chan struct{})
	o.spawn(func() {
		defer close(done)
		if n.conn.Dialled {
			o.dial(n.id, n.conn.Kind, []string{n.conn.Remote.String()}, link.Required, true)
		} else if shareLink.Send(o.rpc, n.id, rpc.None{}) {
			// The old link may end a moment before the new one is there.
			ctx, cancel := context.WithTimeout(o.life, answerWait)
			defer cancel()
			_ = o.await(ctx, func() bool { return n.down && o.neighbours[n.id] != nil })
		}
	})
	return done
}

func (o *Overlay) shareOnRequest(from peer.ID, _ rpc.None) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := o.neighbours[from]; n != nil && n.conn.Shareable.Load() {
		o.share(n)
	}
}

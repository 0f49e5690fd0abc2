package routing

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// A small message waits behind the bulk that is already on its link. So the window for bulk is only
// what keeps the link busy: a round trip's worth at bulkRate, and no less than minBulkWindow.
const (
	bulkRate      = 4 << 30 // bytes a second
	minBulkWindow = 512 << 10
	// pumpWindow is that for a pump on shared memory, which sees each acknowledgement at once. Even
	// when calm it stays within the ring. The link's goroutine would have to be woken, and goes by the ring alone.
	pumpWindow = 192 << 10
)

// remote is the flows to and from one node. Each direction has a lock of its own, so a
// message to or from a neighbour takes no lock that the whole node shares.
type remote struct {
	overlay *Overlay
	id      peer.ID
	epoch   uint64
	dropped atomic.Bool

	// These belong to Overlay.mu.
	scheduled bool // whether it is in via.ready
	demand    int  // what has been sent since a shorter path was last sought

	sending sync.Mutex
	out     *flow.Sender
	encoder flow.Encoder // for Overlay.Send
	via     *neighbour   // nil without a route; to change it takes Overlay.mu too
	direct  *writer      // via's, if that is a direct link to the node itself
	ack     flow.Ack     // of what has come in, if ackDue
	ackDue  bool
	// batching is set while the link's goroutine has been asked to write, and has yet to empty out.
	batching bool
	pumped   bool // whether the latest bulk came with a pump
	// outTicks and inTicks are set while that direction is sure to get the next tick.
	outTicks bool

	// receiving is held from a chunk's arrival until it has been handled. After a
	// change of path, two links may bring chunks at once.
	receiving sync.Mutex
	in        *flow.Receiver
	inTicks   bool
}

// remote returns the flows with a node, opening them if need be, or nil if the node has gone.
func (o *Overlay) remote(id peer.ID) *remote {
	if r := o.remotes[id]; r != nil || o.gone.byID[id] != nil {
		return r
	}
	return o.open(id, 0)
}

func (o *Overlay) open(id peer.ID, epoch uint64) *remote {
	r := &remote{overlay: o, id: id, epoch: epoch, out: flow.NewSender(epoch), in: flow.NewReceiver(epoch)}
	o.remotes[id] = r
	via, _ := o.path(id)
	o.steer(r, via)
	o.markChanged(id) // membership must watch it, member or not
	return r
}

// steer moves r to another link, or to none.
func (o *Overlay) steer(r *remote, via *neighbour) {
	old := r.via
	if old == via {
		return
	}
	if r.scheduled {
		old.ready = slices.DeleteFunc(old.ready, func(other *remote) bool { return other == r })
	}
	if old != nil && old.id == r.id {
		old.own.Store(nil)
	}
	r.sending.Lock()
	r.via, r.direct, r.scheduled, r.batching = via, nil, false, false
	r.out.Rewind() // what took the old path is lost, or would be overtaken
	r.fitWindow()
	if via != nil && via.id == r.id {
		via.own.Store(r)
		if via.conn.Direct != nil {
			r.direct = &via.writer
		}
	}
	r.sending.Unlock()
	o.schedule(r)
}

// fitWindow is for the holder of r.sending, and of Overlay.mu unless the link is in shared memory.
func (r *remote) fitWindow() {
	switch n := r.via; {
	case n != nil && n.id == r.id && n.writer.shm && r.pumped:
		r.out.BulkWindow = pumpWindow
	case n == nil || n.id != r.id || n.writer.shm || n.leastRTT == 0:
		r.out.BulkWindow = flow.MaxWindow
	default:
		r.out.BulkWindow = int(min(max(n.leastRTT.Seconds()*bulkRate, minBulkWindow), flow.MaxWindow))
	}
}

// due reports whether r has anything for a link. The caller holds r.sending.
func (r *remote) due() bool { return r.ackDue || r.out.Ready(true) }

// schedule has a writer look at r, if r has anything to send.
func (o *Overlay) schedule(r *remote) {
	r.sending.Lock()
	due := r.due()
	r.sending.Unlock()
	switch n := r.via; {
	case !due:
	case r.id == o.id:
		o.selfReady.raise()
	case n != nil:
		if n.id != r.id && !r.scheduled {
			r.scheduled, n.ready = true, append(n.ready, r)
		}
		n.wake.raise()
	}
}

// startTicks has r ticked until it is idle.
func (o *Overlay) startTicks(r *remote) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.busyFlows[r] = struct{}{}
	o.tickFast()
	if r.via != nil {
		o.use(r.via)
	}
}

// tickFlows sends what waits for a tick, and reports whether r needs more ticks.
func (o *Overlay) tickFlows(r *remote) (busy bool) {
	if busy = !r.receiving.TryLock(); !busy { // to wait for it would break the order of locks
		if r.inTicks = false; r.in.Unreported() {
			r.acknowledge()
		}
		r.receiving.Unlock()
	}
	r.sending.Lock()
	r.out.Tick(o.now)
	r.fitWindow()
	r.outTicks = r.out.Unacked() > 0
	busy = busy || r.outTicks
	if r.outTicks && r.via != nil {
		o.use(r.via)
	}
	r.sending.Unlock()
	o.schedule(r)
	return busy && !r.dropped.Load()
}

// Flush waits until every message sent so far has been through its handler, or
// its node has gone.
func (o *Overlay) Flush(ctx context.Context) error {
	handled := map[*remote]func() bool{}
	o.mu.Lock()
	if o.stage == closed {
		o.mu.Unlock()
		return ErrClosed
	}
	o.flushing.Add(1)
	defer o.flushing.Add(-1)
	for _, r := range o.remotes {
		r.sending.Lock()
		handled[r] = r.out.Flush()
		r.sending.Unlock()
		o.schedule(r)
	}
	o.mu.Unlock()

	err := o.await(ctx, func() bool {
		maps.DeleteFunc(handled, func(r *remote, done func() bool) bool {
			r.sending.Lock()
			defer r.sending.Unlock()
			return r.dropped.Load() || done()
		})
		return len(handled) == 0
	})
	if err != nil {
		return fmt.Errorf("%d nodes have not acknowledged their messages: %w", len(handled), err)
	}
	return nil
}

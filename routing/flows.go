package routing

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/phx-grid/phx/internal/wire/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// remote is a node that this one has a flow with.
type remote struct {
	id peer.ID

	// These belong to Overlay.mu.
	flow      *flow.Flow
	via       *neighbour // nil without a route
	scheduled bool       // whether it is in via.ready
	ticking   bool       // whether it is in Overlay.busyFlows
	demand    int        // what has been sent since a shorter path was last sought

	dropped atomic.Bool

	// receiving is held from a chunk's arrival until it has been handled. After a
	// change of path, two links may bring chunks at once.
	receiving sync.Mutex
	assembler flow.Assembler
}

// Send queues a message for a node, which may be this one. It arrives exactly
// once, and in order with all others to that node, unless membership reports
// that the node has gone. While there is no route it waits.
//
// Send never blocks and calls no handler, so callers bound what they queue by
// their own credit. head is copied. body is kept, and must not change. Neither
// may exceed [flow.MaxPart].
func (o *Overlay) Send(to peer.ID, ch Channel, head, body []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if r := o.enqueue(to, ch, head, body); r != nil {
		o.schedule(r)
	}
}

// enqueue returns nil if it has discarded the message.
func (o *Overlay) enqueue(to peer.ID, ch Channel, head, body []byte) *remote {
	if len(head) > flow.MaxPart || len(body) > flow.MaxPart {
		panic(fmt.Sprintf("overlay: a message of %d+%d bytes exceeds flow.MaxPart", len(head), len(body)))
	}
	if o.stage >= sealed {
		return nil
	}
	r := o.remote(to)
	if r == nil {
		o.reportDeparted(to)
		return nil
	}
	r.flow.Send(uint8(ch), head, body)
	if r.via != nil && r.via.id != to {
		o.demand(r, ch, len(head)+len(body))
	}
	return r
}

// Recycle takes a body from [buffer.Get] that was sent to one node only, and that
// the caller is done with. It is used again once it can no longer be sent again.
func (o *Overlay) Recycle(to peer.ID, body []byte) {
	if len(body) < flow.CopyBelow {
		buffer.Put(body)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	// A later flow cannot tell whether a link still writes it for an earlier one.
	if r := o.remotes[to]; r != nil && r.flow.Epoch() == 0 {
		r.flow.Recycle(body)
	}
}

// Flush waits until every message sent so far has been through its handler, or
// its node has gone.
func (o *Overlay) Flush(ctx context.Context) error {
	goals := map[*remote]uint64{}
	o.mu.Lock()
	if o.stage == closed {
		o.mu.Unlock()
		return ErrClosed
	}
	for _, r := range o.remotes {
		goals[r] = r.flow.Queued()
		r.flow.Hurry()
		o.schedule(r)
	}
	o.mu.Unlock()

	err := o.await(ctx, func() bool {
		maps.DeleteFunc(goals, func(r *remote, goal uint64) bool { return r.dropped.Load() || r.flow.Acked() >= goal })
		return len(goals) == 0
	})
	if err != nil {
		return fmt.Errorf("%d nodes have not acknowledged their messages: %w", len(goals), err)
	}
	return nil
}

// remote returns the flow with a node, opening it if need be, or nil if the node
// has gone.
func (o *Overlay) remote(id peer.ID) *remote {
	if r := o.recent; r != nil && r.id == id {
		return r
	}
	if r := o.remotes[id]; r != nil || o.gone.byID[id] != nil {
		o.recent = r
		return r
	}
	return o.open(id, 0)
}

func (o *Overlay) open(id peer.ID, epoch uint64) *remote {
	r := &remote{id: id, flow: flow.New(epoch), assembler: flow.Assembler{Pooled: 1<<ChannelSpace | 1<<channelRPC}}
	r.via, _ = o.path(id)
	o.remotes[id] = r
	o.markChanged(id) // membership must watch it, member or not
	return r
}

// schedule has a writer look at r, if r has anything to send.
func (o *Overlay) schedule(r *remote) {
	if o.enlist(r) {
		r.via.wake.raise()
	}
}

// enlist is schedule without the waking. It reports whether r.via has work to do.
func (o *Overlay) enlist(r *remote) bool {
	if !r.ticking && !r.flow.Idle() {
		r.ticking, o.busyFlows[r] = true, struct{}{}
		o.tickFast()
	}
	switch {
	case !r.flow.Ready() && !r.flow.AckDue():
	case r.id == o.id:
		o.selfReady.raise()
	case r.via != nil:
		if !r.scheduled {
			r.scheduled, r.via.ready = true, append(r.via.ready, r)
		}
		return true
	}
	return false
}

// steer moves r to another link, or to none.
func (o *Overlay) steer(r *remote, via *neighbour) {
	if r.via == via {
		return
	}
	if r.scheduled {
		r.via.ready = slices.DeleteFunc(r.via.ready, func(other *remote) bool { return other == r })
	}
	r.via, r.scheduled = via, false
	r.flow.Rewind() // what took the old path is lost, or would be overtaken
	o.schedule(r)
}

func (o *Overlay) receiveChunk(from peer.ID, c flow.Chunk, data []byte) {
	o.mu.Lock()
	r := o.remote(from)
	o.mu.Unlock()
	if r == nil {
		return // if the node is admitted again, its probes bring the chunk back
	}

	r.receiving.Lock()
	defer r.receiving.Unlock()
	o.mu.Lock()
	fresh, err := r.flow.Receive(c, data)
	o.mu.Unlock()

	nextEpoch := c.Epoch
	if err == nil {
		nextEpoch++
		err = r.assembler.Feed(fresh, func(channel uint8, head, body []byte) { o.deliver(r, Channel(channel), head, body) })
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case r.dropped.Load():
	case err != nil:
		o.reset(r, nextEpoch, err)
	default:
		r.flow.Handled(c)
		switch {
		case !o.enlist(r) || !r.flow.AckDue():
		case r.via.conn.Direct != nil:
			o.writeOrWake(r.via)
		default:
			r.via.wake.raise()
		}
	}
}

func (o *Overlay) deliver(r *remote, ch Channel, head, body []byte) {
	o.delivering.Lock()
	defer o.delivering.Unlock()
	if ch < channels && o.handlers[ch] != nil && !r.dropped.Load() {
		o.handlers[ch](r.id, head, body)
	}
}

func (o *Overlay) receiveAck(from peer.ID, a flow.Ack) {
	o.mu.Lock()
	defer o.mu.Unlock()
	r := o.remotes[from]
	if r == nil {
		return
	}
	busy := r.flow.Ready() // if so, somebody is seeing to it
	if err := r.flow.ReceiveAck(a); err != nil {
		o.reset(r, a.Epoch, err)
		return
	}
	if !busy || r.flow.AckDue() {
		o.schedule(r)
	}
	o.progress.Raise()
}

// loopBack is the link of the node's flow to itself.
func (o *Overlay) loopBack() {
	for {
		select {
		case <-o.selfReady:
			for o.life.Err() == nil && o.loopOnce() {
			}
		case <-o.life.Done():
			return
		}
	}
}

func (o *Overlay) loopOnce() (more bool) {
	var (
		chunk flow.Chunk
		parts [][]byte
	)
	o.mu.Lock()
	self := o.remotes[o.id].flow
	ack, acking := self.NextAck()
	if more = self.Ready(); more {
		chunk, parts = self.Next(nil)
	}
	o.mu.Unlock()

	if acking {
		o.receiveAck(o.id, ack)
	}
	for _, part := range parts {
		o.receiveChunk(o.id, chunk, part)
		chunk.Offset += uint64(len(part))
	}
	if more {
		o.mu.Lock()
		defer o.mu.Unlock()
		self.Written()
	}
	return more
}

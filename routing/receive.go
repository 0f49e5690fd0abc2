package routing

import (
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// Handler takes a channel's messages. Those of one node come one at a time. Its functions
// may call the overlay's methods that do not wait, and must not block.
type Handler struct {
	// Receive takes a message. head is valid during the call only. body is the handler's for
	// good, aligned to 8 bytes, and from package buffer: it may have old bytes beyond its length.
	Receive func(from peer.ID, head, body []byte)
	// Place, if set, may return the memory in which a long body is to arrive. That is in
	// use until Receive gets it, or until reclaim returns, which may wait for a handler.
	Place func(from peer.ID, head []byte, size int, reclaim func()) []byte
	// Dropped, if set, is told of a node that has not come back for the messages that waited for it.
	Dropped func(node peer.ID)
}

// Handle sets a channel's handler, before Start.
func (o *Overlay) Handle(ch Channel, h Handler) { o.handlers[ch] = h }

// receiveChunk hands a chunk's messages to their handlers. Every message comes this way.
func (r *remote) receiveChunk(c *flow.Chunk, data []byte) {
	o := r.overlay
	r.receiving.Lock()
	err := r.in.Receive(c, data, r)
	ticks, ack := r.inTicks, err == nil && r.in.AckDue()
	r.inTicks = true
	if ack {
		r.acknowledge()
	} else if err != nil {
		o.reset(r, max(c.Epoch, r.epoch+1), err)
	}
	r.receiving.Unlock()
	if !ticks {
		o.startTicks(r)
	}
	if ack {
		r.write()
	}
}

// Deliver is part of [flow.Handler].
func (r *remote) Deliver(head, body []byte) {
	if ch := Channel(head[0]); ch < channels && r.overlay.handlers[ch].Receive != nil && !r.dropped.Load() {
		r.overlay.handlers[ch].Receive(r.id, head[1:], body)
	}
}

// Place is part of [flow.Handler].
func (r *remote) Place(head []byte, size int) []byte {
	if ch := Channel(head[0]); ch < channels && r.overlay.handlers[ch].Place != nil && !r.dropped.Load() {
		return r.overlay.handlers[ch].Place(r.id, head[1:], size, r.reclaim)
	}
	return nil
}

func (r *remote) reclaim() {
	r.receiving.Lock()
	defer r.receiving.Unlock()
	r.in.Reclaim()
}

// acknowledge queues an acknowledgement. The caller holds r.receiving.
func (r *remote) acknowledge() {
	r.sending.Lock()
	defer r.sending.Unlock()
	a := r.in.Ack()
	if r.ackDue { // it takes the place of one that has not gone
		a.Gap = max(a.Gap, r.ack.Gap)
	}
	r.ack, r.ackDue = a, true
}

func (r *remote) receiveAck(a flow.Ack) {
	o := r.overlay
	r.sending.Lock()
	err := r.out.ReceiveAck(a)
	due := r.due()
	r.sending.Unlock()
	switch {
	case err != nil:
		o.reset(r, a.Epoch, err)
	case due:
		r.write()
	}
	if o.flushing.Load() > 0 {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.progress.Raise()
	}
}

// write has r's acknowledgement and chunks written. A link's reader calls it, so it leaves bulk to others.
func (r *remote) write() {
	o := r.overlay
	r.sending.Lock()
	w, bulk := r.direct, r.out.Ready(true)
	r.sending.Unlock()
	if w == nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.schedule(r)
	} else if o.writeOrWake(w); bulk && w.pumps.Load() == 0 {
		w.wake.raise()
	}
}

// loopBack is the link of the node's flow to itself.
func (o *Overlay) loopBack() {
	o.mu.Lock()
	self := o.remotes[o.id]
	o.mu.Unlock()
	var parts []buffer.Slice
	for o.life.Err() == nil {
		self.sending.Lock()
		ack, acking, ready := self.ack, self.ackDue, self.out.Ready(true)
		var chunk flow.Chunk
		if self.ackDue = false; ready {
			chunk, parts = self.out.Next(parts[:0], true) // they stay valid, as only this loop acknowledges
		}
		self.sending.Unlock()
		if ready {
			for _, part := range parts {
				part.Owner.Fill()
				self.receiveChunk(&flow.Chunk{Offset: chunk.Offset}, part.Bytes)
				chunk.Offset += uint64(len(part.Bytes))
			}
			if clear(parts); chunk.Prompt {
				self.receiveChunk(&chunk, nil)
			}
		}
		if acking {
			self.receiveAck(ack)
		} else if !ready {
			select {
			case <-o.selfReady:
			case <-o.life.Done():
			}
		}
	}
}

package routing

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// gatherOwn takes chunks of the flow to the neighbour until the batch has limit bytes, and
// reports whether there are more.
func (o *Overlay) gatherOwn(w *writer, limit int, bulk bool) (more bool) {
	r := w.own.Load()
	if r == nil {
		return false
	}
	r.sending.Lock()
	defer r.sending.Unlock()
	if r.via != w.neighbour {
		return false
	}
	b := &w.batch
	if r.ackDue {
		w.takeAck(r)
	}
	if !w.shm && r.out.Calm() {
		limit += calmBatchBytes - batchBytes
	}
	for r.out.Ready(bulk) {
		if b.bytes >= limit {
			return true
		}
		var chunk flow.Chunk
		if chunk, w.parts = r.out.Next(w.parts[:0], bulk); chunk == w.nextChunk {
			b.begin(frameBareChunk)
			b.end(w.parts...)
		} else {
			b.chunk(envelope{from: o.id, to: r.id}, chunk, w.parts)
		}
		for i, part := range w.parts {
			chunk.Offset, w.parts[i] = chunk.Offset+uint64(len(part.Bytes)), buffer.Slice{}
		}
		w.nextChunk, w.nextChunk.Prompt = chunk, false
	}
	r.batching = false
	return false
}

func (w *writer) takeAck(r *remote) {
	w.batch.ack(envelope{from: r.overlay.id, to: r.id}, r.ack)
	r.ackDue = false
}

// gatherQueued takes the frames that are kept under Overlay.mu: first the urgent ones, and
// then chunks for other nodes than the neighbour, by turns this node's and others'. It
// reports whether it has stopped at the limit.
func (o *Overlay) gatherQueued(w *writer, limit int) (more bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if w.down {
		return false
	}
	o.gatherUrgent(w)
	for limit += w.batch.bytes; len(w.ready) > 0 || len(w.relayed) > 0; {
		if w.batch.bytes >= limit {
			return true
		}
		if own, relayed := o.takeRouted(w), w.takeRelayed(); !own && !relayed {
			break
		}
	}
	return false
}

// gatherUrgent takes what overtakes data.
func (o *Overlay) gatherUrgent(w *writer) {
	b := &w.batch
	for _, d := range w.goodbyes {
		b.goodbye(d, o.now)
	}
	w.goodbyes = nil

	for _, m := range w.backboneDue { // they say whether routes are welcome
		b.number(frameBackbone, uint64(m))
	}
	w.backboneDue = nil
	if w.routesDue {
		w.routesDue = false
		if m, ok := o.table.Flush(w.id); ok {
			b.routes(m)
		}
	}
	for class, bytes := range w.refunds.byClass {
		if bytes > 0 {
			b.refund(class, bytes)
			w.refunds.add(class, -bytes)
		}
	}
	for len(w.urgent.frames) > 0 {
		b.transit(w.urgent.pop())
	}
	for _, r := range w.ready {
		r.sending.Lock()
		if r.ackDue {
			w.takeAck(r)
		}
		r.sending.Unlock()
	}

	if w.pongDue {
		w.pongDue = false
		b.number(framePong, w.theirPing)
	}
	if w.pingDue {
		w.pingDue = false
		w.pinged, w.pingedAt = w.pinged+1, time.Now()
		b.number(framePing, w.pinged)
	}
}

// takeRouted takes a chunk from the first flow that has one, which goes to the back, unless the
// neighbour has no room to relay it.
func (o *Overlay) takeRouted(w *writer) (took bool) {
	for len(w.ready) > 0 && !took && w.debts.allows(0, w.credit) {
		r := w.ready[0]
		w.ready = slices.Delete(w.ready, 0, 1)
		r.sending.Lock()
		if took = r.out.Ready(true); took {
			e := envelope{from: o.id, to: r.id}
			chunk, parts := r.out.Next(nil, true)
			w.batch.chunk(e, chunk, parts)
			w.charge(e)
			o.use(w.neighbour)
		}
		if r.ackDue {
			w.takeAck(r)
		}
		if r.scheduled = r.out.Ready(true); r.scheduled {
			w.ready = append(w.ready, r)
		}
		r.sending.Unlock()
	}
	return took
}

func (w *writer) takeRelayed() bool {
	for range w.relayed {
		w.class = (w.class + 1) % len(w.relayed)
		if q := &w.relayed[w.class]; len(q.frames) > 0 && w.mayCarry(q.frames[0].envelope) {
			t := q.pop()
			w.batch.transit(t)
			w.charge(t.envelope)
			w.taken = append(w.taken, t)
			return true
		}
	}
	return false
}

// mayCarry reports whether the neighbour has room for a chunk. It always has for
// its own, as it takes those in at once.
func (w *writer) mayCarry(e envelope) bool { return e.to == w.id || w.debts.allows(e.hops, w.credit) }

// charge accounts for the chunk that was last added to the batch.
func (w *writer) charge(e envelope) {
	if e.to != w.id {
		w.debts.add(e.hops, transitCost(w.batch.contents))
	}
}

// releaseRelayed gives back the memory of the relayed chunks that have been written.
func (o *Overlay) releaseRelayed(w *writer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, t := range w.taken {
		o.release(t)
	}
	w.taken = slices.Delete(w.taken, 0, len(w.taken))
}

package overlay

import (
	"context"
	"time"

	"github.com/phx-grid/phx/internal/peer"
)

// batchBytes is how much data a writer takes at a time, and so how much an
// acknowledgement may find ahead of it.
const batchBytes = 256 << 10

// writer is the state of a link's writing goroutine.
type writer struct {
	*neighbour
	credit int
	carded map[peer.ID]bool // the nodes whose cards the neighbour has been sent
	batch  batch
	parts  [][]byte  // scratch
	taken  []transit // the relayed chunks in batch
	turn   int       // the hop class to serve next
}

// write sends whatever is due on a link until it fails. It flushes only when it
// has run out of work, so small messages share records and system calls.
func (o *Overlay) write(ctx context.Context, n *neighbour) error {
	w := writer{neighbour: n, credit: o.linkCredit, carded: map[peer.ID]bool{}}
	for {
		o.mu.Lock()
		if !n.down {
			o.gatherUrgent(&w)
			o.gatherData(&w)
		}
		o.mu.Unlock()

		if w.batch.bytes == 0 {
			if err := n.conn.Flush(); err != nil {
				return err
			}
			select {
			case <-n.wake:
				continue
			case <-ctx.Done():
				return ErrClosed
			}
		}
		err := w.batch.drain(n.conn)
		o.releaseTaken(&w)
		if err != nil {
			return err
		}
	}
}

// gatherUrgent takes what overtakes data.
func (o *Overlay) gatherUrgent(w *writer) {
	b := &w.batch
	for _, d := range w.departures {
		b.begin(frameDeparture)
		b.Peer(d.id)
		b.Int((o.now - d.at).Milliseconds())
		b.end()
	}
	w.departures = nil

	for _, m := range w.backboneDue { // they say whether routes are welcome
		b.begin(frameBackbone)
		b.Byte(byte(m))
		b.end()
	}
	w.backboneDue = nil
	if w.tipsDue {
		w.tipsDue = false
		o.gatherTips(w)
	}
	if w.routesDue {
		w.routesDue = false
		if m, ok := o.table.Flush(w.id); ok {
			o.gatherCards(w, m.Updates)
			b.routes(m)
		}
	}
	for class, bytes := range w.refunds.byClass {
		if bytes > 0 {
			b.begin(frameRefund)
			b.Count(class)
			b.Count(bytes)
			b.end()
			w.refunds.add(class, -bytes)
		}
	}
	for len(w.urgent.frames) > 0 {
		b.transit(w.urgent.pop())
	}
	for _, r := range w.ready {
		if a, ok := r.flow.NextAck(); ok {
			b.ack(envelope{from: o.id, to: r.id}, a)
		}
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

// gatherData takes chunks, by turns from the node's own flows and from others'.
func (o *Overlay) gatherData(w *writer) {
	for w.batch.bytes < batchBytes {
		if own, relayed := o.takeOwn(w), w.takeRelayed(); !own && !relayed {
			return
		}
	}
}

// takeOwn takes a chunk from the first flow that may send, which goes to the back.
func (o *Overlay) takeOwn(w *writer) bool {
	for range len(w.ready) {
		r := w.ready[0]
		w.ready[0] = nil
		w.ready = w.ready[1:]
		if !r.flow.Ready() {
			r.scheduled = false
			continue
		}
		w.ready = append(w.ready, r)
		e := envelope{from: o.id, to: r.id}
		if !w.mayCarry(e) {
			continue
		}
		o.use(w.neighbour)
		chunk, parts := r.flow.Next(w.parts[:0])
		w.batch.chunk(e, chunk, parts)
		w.charge(e)
		clear(parts)
		w.parts = parts
		return true
	}
	return false
}

func (w *writer) takeRelayed() bool {
	for range w.relayed {
		w.turn = (w.turn + 1) % len(w.relayed)
		if q := &w.relayed[w.turn]; len(q.frames) > 0 && w.mayCarry(q.frames[0].envelope) {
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

func (o *Overlay) releaseTaken(w *writer) {
	if len(w.taken) == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, t := range w.taken {
		o.release(t)
	}
	clear(w.taken)
	w.taken = w.taken[:0]
}

package routing

import (
	"sync"
	"time"

	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/internal/spin"
)

// batchBytes is how much data a writer takes at a time, and so how much an
// acknowledgement may find ahead of it.
const batchBytes = 3*chunkFrameBytes + chunkFrameBytes/2

// directBatchBytes is the same for a direct link. There a batch is one system call, and
// over TCP the kernel's share of the work falls as that grows.
const directBatchBytes = 7*chunkFrameBytes + chunkFrameBytes/2

// writer is the writing side of a link.
type writer struct {
	*neighbour
	credit int
	missed bool // whether anybody has found turn taken; it belongs to Overlay.mu

	spinning  sync.Mutex // held by a sender that spins for room
	spinner   spin.Spinner
	streaming spin.Busy

	// turn is held from gathering a batch until it is written, and guards the rest.
	turn  sync.Mutex
	batch batch
	parts [][]byte     // scratch
	drawn []*flow.Flow // for each of the node's own chunks in batch
	taken []transit    // the relayed chunks in batch
	class int          // the hop class to serve next
}

// awaitTurn returns once the batch that is being written to a direct link has been.
func (w *writer) awaitTurn() {
	w.turn.Lock()
	defer w.turn.Unlock()
}

// leftover is what remains to be done after a batch.
type leftover int

const (
	nothingLeft leftover = iota
	moreToWrite
	noRoom
	turnTaken // by somebody who will look again before giving it up
)

// write sends whatever is due on a link until it ends.
func (o *Overlay) write(n *neighbour) error {
	for {
		o.mu.Lock()
		left := o.writeBatch(n)
		o.mu.Unlock()
		switch left {
		case moreToWrite:
		case noRoom:
			if n.conn.Direct.AwaitRoom() != nil {
				<-n.life.Done() // the reader has the reason, and may have frames left
				return ErrClosed
			}
		case nothingLeft, turnTaken:
			select {
			case <-n.wake:
			case <-n.life.Done():
				return ErrClosed
			}
		}
	}
}

// writeBatch writes what is due, up to a batch. The caller holds mu, which it lets go
// of meanwhile. It never waits on a direct link. Another link is flushed only when
// the work has run out, so that small messages share records and system calls.
func (o *Overlay) writeBatch(n *neighbour) leftover {
	w, direct := &n.writer, n.conn.Direct
	if n.down {
		return nothingLeft
	}
	if w.missed = !w.turn.TryLock(); w.missed {
		return turnTaken
	}
	defer w.turn.Unlock()
	room, more := batchBytes, true
	if direct != nil {
		room = direct.Room(directBatchBytes)
	}
	if room > 0 {
		o.gatherUrgent(w)
		more = o.gatherData(w, room) || direct == nil && w.batch.bytes > 0
	}

	o.mu.Unlock()
	err := w.batch.drain(n.conn.Stream)
	if err == nil && (direct != nil || !more) {
		err = n.conn.Flush()
	}
	full := direct != nil && direct.Room(chunkFrameBytes) < chunkFrameBytes
	o.mu.Lock()

	o.releaseWritten(w)
	switch {
	case err != nil:
		o.logViolation(n.id, "closing its link", err)
		o.disconnect(n, err)
	case full:
		return noRoom
	case more || w.missed:
		return moreToWrite
	}
	return nothingLeft
}

// gatherUrgent takes what overtakes data.
func (o *Overlay) gatherUrgent(w *writer) {
	b := &w.batch
	for _, d := range w.goodbyes {
		b.goodbye(d.id, o.now-d.at)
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
		if !r.flow.AckDue() && w.conn.Direct != nil {
			continue // there it would double the cost of a small message
		}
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

// gatherData takes chunks, by turns from the node's own flows and from others'. It
// reports whether it has stopped for lack of room.
func (o *Overlay) gatherData(w *writer, room int) (more bool) {
	for len(w.ready) > 0 || len(w.relayed) > 0 {
		if w.batch.bytes+chunkFrameBytes > room {
			return true
		}
		if own, relayed := o.takeOwn(w), w.takeRelayed(); !own && !relayed {
			break
		}
	}
	return false
}

// takeOwn takes a chunk from the first flow that may send, which goes to the back.
func (o *Overlay) takeOwn(w *writer) bool {
	for range len(w.ready) {
		r, last := w.ready[0], len(w.ready)-1
		took := r.flow.Ready() && o.takeChunk(w, r)
		if last > 0 {
			copy(w.ready, w.ready[1:])
			w.ready[last] = r
		}
		if r.scheduled = r.flow.Ready(); !r.scheduled {
			w.ready[last], w.ready = nil, w.ready[:last]
		}
		if took {
			return true
		}
	}
	return false
}

// takeChunk reports false if the neighbour has no room to relay it.
func (o *Overlay) takeChunk(w *writer, r *remote) bool {
	bare := r.id == w.id
	if !bare && !w.debts.allows(0, w.credit) {
		return false
	}
	o.use(w.neighbour)
	chunk, parts := r.flow.Next(w.parts[:0])
	if bare {
		w.batch.bareChunk(chunk, parts)
	} else {
		e := envelope{from: o.id, to: r.id}
		w.batch.chunk(e, chunk, parts)
		w.charge(e)
	}
	clear(parts)
	w.parts, w.drawn = parts, append(w.drawn, r.flow)
	return true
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

// releaseWritten gives back the memory of a batch's chunks.
func (o *Overlay) releaseWritten(w *writer) {
	for i, f := range w.drawn {
		f.Written()
		w.drawn[i] = nil
	}
	for i, t := range w.taken {
		o.release(t)
		w.taken[i] = transit{}
	}
	w.drawn, w.taken = w.drawn[:0], w.taken[:0]
}

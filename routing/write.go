package routing

import (
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/internal/spin"
)

const (
	// batchBytes is how much is gathered for one write, and so how much a small message
	// may find ahead of it. Over TCP the kernel's share of the work falls as it grows.
	// Shared memory takes each chunk by itself.
	batchBytes = 128 << 10
	// calmBatchBytes is that while bulk has the link to itself.
	calmBatchBytes = 448 << 10

	// A lone message is best written by its sender, and a burst in one system call. More than
	// burstWrites messages in a row, with no wait for a message between them, are a burst.
	// They are left to the link's goroutine, unless they are bulk and burstBytes have gathered.
	burstWrites = 16
	burstBytes  = 32 << 10
)

// writer is the writing side of a link. Its goroutine writes whatever is due. On a direct
// link, senders and readers write the flow to the neighbour itself when they can.
type writer struct {
	*neighbour
	credit int
	shm    bool // whether the link is in shared memory, where a write is no system call

	missed  atomic.Bool // set by whoever finds turn taken, so that its holder looks for more work
	full    atomic.Bool // whether a direct link has kept back some of the last batch
	stalled atomic.Bool // whether the goroutine waits for room
	// burst counts the writes since the node's count of waits was burstWaits.
	burst, burstWaits uint64

	pumps     atomic.Int32
	spinner   spin.Spinner // the first pump's
	streaming spin.Busy

	// turn is held from gathering a batch until it is written, and guards the rest.
	turn      sync.Mutex
	closed    bool
	batch     batch
	nextChunk flow.Chunk     // the fields that the next bare chunk implies
	parts     []buffer.Slice // scratch
	taken     []transit      // the relayed chunks in batch
	class     int            // the hop class to serve next
}

// close returns once nobody writes to the link, or ever will.
func (w *writer) close() {
	w.turn.Lock()
	defer w.turn.Unlock()
	w.closed = true
}

// inBurst counts a small message, and reports whether it is to be left to the goroutine.
// The caller holds w.own's sending.
func (w *writer) inBurst(o *Overlay) bool {
	if waits := o.poller.waits.Load(); waits != w.burstWaits {
		w.burst, w.burstWaits = 0, waits
	}
	w.burst++
	return w.burst > burstWrites && !w.shm
}

// write sends whatever is due on a link until it ends.
func (o *Overlay) write(n *neighbour) error {
	w := &n.writer
	for n.life.Err() == nil {
		w.turn.Lock()
		switch more, full := o.writeBatch(w, true, true); {
		case full:
			w.stalled.Store(true)
			if n.conn.Direct.AwaitRoom() != nil {
				<-n.life.Done() // the reader has the reason, and may have frames left
			}
			w.stalled.Store(false)
		case !more:
			select {
			case <-n.wake:
			case <-n.life.Done():
			}
		}
	}
	return ErrClosed
}

// writeOrWake writes a batch of the neighbour's own flow to a direct link, and leaves any more to the goroutine.
func (o *Overlay) writeOrWake(w *writer) {
	if o.tryWrite(w, false) {
		w.wake.raise()
	}
}

// tryWrite is for other goroutines than the link's, and never waits. It reports whether it has left any work.
func (o *Overlay) tryWrite(w *writer, bulk bool) (left bool) {
	if w.stalled.Load() {
		return false
	}
	if !w.turn.TryLock() {
		if w.missed.Store(true); !w.turn.TryLock() {
			return false // whoever has the turn will see that
		}
	}
	more, full := o.writeBatch(w, bulk, false)
	return more || full
}

// writeBatch writes up to a batch, and gives up the turn, which the caller has taken. Without
// bulk it leaves out long bodies. Without all it takes only the flow to the neighbour.
//
// It never waits on a direct link. Another link is flushed only when
// the work has run out, so that small messages share records and system calls.
func (o *Overlay) writeBatch(w *writer, bulk, all bool) (more, full bool) {
	if w.closed {
		w.turn.Unlock()
		return false, false
	}
	if w.missed.Load() {
		w.missed.Store(false)
	}
	conn, limit := w.conn, batchBytes
	if w.shm {
		limit = 1
	}
	if more = w.full.Load(); !more {
		if all {
			more = o.gatherQueued(w, limit)
		}
		more = o.gatherOwn(w, w.batch.bytes+limit, bulk) || more || conn.Direct == nil && w.batch.bytes > 0
	}
	var last []byte
	var err error
	if conn.Direct == nil {
		if err = w.batch.writeTo(conn); err == nil && !more {
			err = conn.Flush()
		}
	} else if last, err = w.batch.drain(conn.Direct); err == nil {
		full, err = conn.Direct.Send(last)
		w.full.Store(full)
	}
	if len(w.taken) > 0 {
		o.releaseRelayed(w)
	}
	w.endTurn(o, err)
	return more || w.missed.Load(), full && err == nil
}

// endTurn gives up the turn after a write.
func (w *writer) endTurn(o *Overlay, err error) {
	if err != nil {
		w.closed = true
	}
	w.turn.Unlock()
	if err != nil && w.shm { // a socket is left to its reader, which fails after the peer's last words
		o.fail(w.neighbour, err)
	}
}

// sendAndWrite is what a sender does in the common case: the flow to the neighbour has nothing
// else to send, and the record goes as a bare chunk. The caller holds r.sending, and sendAndWrite
// unlocks it. In any other case it does nothing, and reports false.
func (w *writer) sendAndWrite(r *remote, rec *flow.Record) bool {
	if !w.turn.TryLock() {
		return false
	}
	if w.closed || w.full.Load() || !r.out.SendAs(&w.nextChunk, rec) {
		w.turn.Unlock() // the caller has the link written next, so w.missed needs no look
		return false
	}
	frame := binary.LittleEndian.AppendUint32(append(w.batch.Writer, byte(frameBareChunk)), uint32(len(rec.Front.Bytes)))
	frame = append(frame, rec.Front.Bytes...)
	r.sending.Unlock()
	full, err := w.conn.Direct.Send(frame)
	if w.batch.Writer = frame[:0]; full {
		w.full.Store(true)
	}
	if w.endTurn(r.overlay, err); full || w.missed.Load() {
		w.wake.raise()
	}
	return true
}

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

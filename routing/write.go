package routing

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/internal/spin"
)

const (
	// batchBytes is how much is gathered for one write, and so how much a small message
	// may find ahead of it. Over TCP the kernel's share of the work falls as it grows.
	// Shared memory takes each chunk by itself.
	batchBytes = 128 << 10
	// calmBatchBytes replaces batchBytes while the link carries only bulk.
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

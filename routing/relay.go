package routing

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"github.com/phx-grid/phx/routing/dsdv"
)

// A relay passes each chunk on as it arrives, and bounds its memory by credit.
// A neighbour is in debt for each chunk that it sends to be relayed. The relay
// refunds it at once if the shared pool has room, and otherwise when the chunk
// has gone on.
//
// A chunk's class is the number of relays that it has passed. A link may always
// carry one chunk of each class, whatever the debts. So a chunk waits only for
// chunks of higher classes, and a ring of full relays cannot deadlock.
const (
	linkCreditBytes = 2 << 20
	relayPoolBytes  = 16 << 20

	// urgentBytes bounds a link's queue of acknowledgements and datagrams. They
	// need no credit, and are dropped beyond it: their senders repeat them.
	urgentBytes = 4 * MaxDatagram

	// relayMemory is how long a node counts as a relay after the last chunk.
	relayMemory = 2 * time.Second
)

var errOverdrawn = errors.New("it has sent more to be relayed than its credit allows")

// transit is a routed frame that waits for a link.
type transit struct {
	kind frameKind
	envelope
	contents []byte

	// These are for chunks.
	buffer *chunkBuffer // holds contents, unless they are small
	debtor *neighbour   // who waits for a refund; nil if the pool has paid
}

// transitCost counts the bookkeeping too, so that empty chunks are not free.
func transitCost(contents int) int { return contents + 128 }

type chunkBuffer [chunkFrameBytes]byte

var chunkBuffers = sync.Pool{New: func() any { return new(chunkBuffer) }}

type transitQueue struct {
	frames []transit
	bytes  int
}

func (q *transitQueue) push(t transit) {
	q.frames = append(q.frames, t)
	q.bytes += transitCost(len(t.contents))
}

func (q *transitQueue) pop() transit {
	t := q.frames[0]
	q.frames[0] = transit{}
	q.frames = q.frames[1:]
	q.bytes -= transitCost(len(t.contents))
	return t
}

// classBytes counts bytes by class.
type classBytes struct {
	byClass []int
	total   int
}

func (l *classBytes) add(class, bytes int) {
	for len(l.byClass) <= class {
		l.byClass = append(l.byClass, 0)
	}
	l.byClass[class] += bytes
	l.total += bytes
}

// allows reports whether a link with these debts may carry a chunk of a class.
func (l *classBytes) allows(class, credit int) bool {
	return l.total < credit || class >= len(l.byClass) || l.byClass[class] == 0
}

// relay queues a frame for its next hop, or drops it if there is none.
func (o *Overlay) relay(from *neighbour, kind frameKind, e envelope, contents []byte) error {
	e.hops++
	t := transit{kind: kind, envelope: e}
	if kind == frameChunk && len(contents) > chunkFrameBytes/2 {
		t.buffer = chunkBuffers.Get().(*chunkBuffer)
		t.contents = t.buffer[:copy(t.buffer[:], contents)]
	} else {
		t.contents = bytes.Clone(contents)
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	var next *neighbour
	if e.hops < dsdv.MaxHops { // a frame can outrun routes that keep changing
		next = o.nextHop(e.to)
	}
	if kind != frameChunk {
		next.sendUrgent(t)
		return nil
	}

	// The neighbour hears of refunds late, so by its own count it owes this or more.
	if !from.owes.allows(e.hops-1, o.linkCredit) {
		return errOverdrawn
	}
	cost := transitCost(len(contents))
	from.owes.add(e.hops-1, cost)
	t.debtor = from
	if next == nil {
		o.release(t)
		return nil
	}
	if cost <= o.poolFree {
		o.poolFree -= cost
		t.refund()
		t.debtor = nil
	}
	for len(next.relayed) <= e.hops {
		next.relayed = append(next.relayed, transitQueue{})
	}
	next.relayed[e.hops].push(t)
	next.wake.raise()
	o.use(next)
	o.relayUntil = o.now + relayMemory
	return nil
}

// release accounts for a chunk that has gone on or been dropped.
func (o *Overlay) release(t transit) {
	if t.debtor != nil {
		t.refund()
	} else {
		o.poolFree += transitCost(len(t.contents))
	}
	if t.buffer != nil {
		chunkBuffers.Put(t.buffer)
	}
}

func (t transit) refund() {
	t.debtor.owes.add(t.hops-1, -transitCost(len(t.contents)))
	t.debtor.refunds.add(t.hops-1, transitCost(len(t.contents)))
	t.debtor.wake.raise()
}

// sendUrgent queues a frame that may be lost. n may be nil.
func (n *neighbour) sendUrgent(t transit) {
	if n != nil && n.urgent.bytes < urgentBytes {
		n.urgent.push(t)
		n.wake.raise()
	}
}

// Package flow makes a reliable, ordered stream of messages between two nodes
// out of paths that may lose, repeat or reorder what they carry. It is a pure
// state machine, with no socket, clock or goroutine.
//
// Messages are laid end to end in a stream of numbered bytes. A [Flow] cuts the
// stream into chunks and keeps it until it is acknowledged. Its peer accepts
// chunks only in order, and an [Assembler] turns them back into messages.
//
// Paths are made of reliable links, so chunks go missing only when a path
// changes, and then many do. The sender therefore goes back to the first
// unacknowledged byte, and only on evidence: a timeout sends an empty chunk, to
// which the receiver answers whether there is a gap. A slow peer costs no copy.
package flow

import (
	"errors"
	"time"
)

const (
	// MaxChunk is the most bytes in a chunk, and so what a relay waits for.
	MaxChunk = 64 << 10
	// window is the most bytes that are sent and not acknowledged.
	window = 16 << 20

	// ackBytes is how much arrives before an acknowledgement goes out alone.
	// For less, it waits for a chunk in its direction or for the next tick.
	ackBytes = 512 << 10

	firstProbe = 300 * time.Millisecond
	lastProbe  = time.Second
)

// errReset reports that the peer has given up this flow and begun a later epoch.
// Messages may have been lost in both directions, and the Flow is of no more use.
var errReset = errors.New("the peer has reset the flow")

// Chunk describes a piece of the stream.
type Chunk struct {
	Epoch uint64
	// Round counts the times that the sender has gone back.
	Round  uint64
	Offset uint64
	// Prompt asks for an acknowledgement at once.
	Prompt bool
}

// Ack says that all messages that end before Offset have been handled.
type Ack struct {
	Epoch  uint64
	Offset uint64
	// Gap, unless zero, is the latest round in which a chunk came too early.
	Gap uint64
}

// Flow is one node's end of both directions. It is not safe for concurrent use.
type Flow struct {
	epoch uint64

	queue   queue // from the first unacknowledged byte
	writing int   // the chunks between Next and Written
	round   uint64
	prompt  bool
	waiting bool // whether the probe timer runs
	probeAt time.Duration
	backoff time.Duration

	received uint64 // given to the assembler
	handled  uint64 // through it
	reported uint64 // acknowledged
	gap      uint64
	ackNow   bool
}

// New returns an empty flow. Both ends begin at epoch 0, and an end that gives up
// a flow begins the next with a higher epoch.
func New(epoch uint64) *Flow { return &Flow{epoch: epoch, round: 1} }

// Epoch returns the flow's epoch.
func (f *Flow) Epoch() uint64 { return f.epoch }

// Send queues a message. It copies head, and a body below [CopyBelow]. It keeps a
// longer one until the peer has acknowledged it. Neither may exceed [MaxPart].
func (f *Flow) Send(channel uint8, head, body []byte) {
	copied := body
	if len(body) >= CopyBelow {
		copied = nil
	}
	b := appendPrefix(f.queue.room(maxPrefix+len(head)+len(copied)), channel, len(head), len(body))
	f.queue.wrote(append(append(b, head...), copied...))
	if len(body) >= CopyBelow {
		f.queue.keep(body)
	}
	if len(body) >= MaxChunk {
		f.prompt = true // so that the memory is soon free
	}
}

// Recycle takes a body that was sent and that its owner is done with, and gives it
// to [buffer.Put] once it can never be sent again.
func (f *Flow) Recycle(body []byte) {
	f.queue.retire(body)
	f.reclaim()
}

// Written says that the caller is done with the parts of one chunk. Until it is done
// with all, no memory is used again: a link may still be writing a chunk that has
// been acknowledged over another path.
func (f *Flow) Written() {
	f.writing--
	f.reclaim()
}

func (f *Flow) reclaim() {
	if f.writing == 0 {
		f.queue.reclaim()
	}
}

// Unsent returns how much is queued and has not been in a chunk.
func (f *Flow) Unsent() int { return int(f.queue.end - f.queue.next) }

// Queued returns the length of the stream so far.
func (f *Flow) Queued() uint64 { return f.queue.end }

// Acked returns how much of the stream the peer has handled.
func (f *Flow) Acked() uint64 { return f.queue.start }

// Hurry asks the peer to acknowledge what is queued as soon as it has it.
func (f *Flow) Hurry() { f.prompt = f.prompt || f.Acked() < f.Queued() }

// Ready reports whether [Flow.Next] has a chunk.
func (f *Flow) Ready() bool { return f.prompt || f.sendable() > 0 }

func (f *Flow) sendable() int {
	q := &f.queue
	return int(min(q.end-q.next, q.start+window-q.next, MaxChunk))
}

// Next returns the next chunk of a flow that is ready, and appends its bytes to
// parts. They do not change before [Flow.Written].
func (f *Flow) Next(parts [][]byte) (Chunk, [][]byte) {
	c := Chunk{Epoch: f.epoch, Round: f.round, Offset: f.queue.next}
	parts = f.queue.read(parts, f.sendable())
	f.writing++
	if f.sendable() == 0 {
		c.Prompt, f.prompt = f.prompt, false
	}
	return c, parts
}

// Rewind sends all that is unacknowledged again, as after a change of path.
func (f *Flow) Rewind() {
	f.round++
	f.queue.rewind()
	f.waiting = false
	f.Hurry()
}

// ReceiveAck handles an acknowledgement.
func (f *Flow) ReceiveAck(a Ack) error {
	if current, err := f.checkEpoch(a.Epoch); !current {
		return err
	}
	if a.Offset > f.Acked() && a.Offset <= f.Queued() {
		f.queue.release(a.Offset)
		f.reclaim()
		f.waiting = false
	}
	if a.Gap == f.round { // the gaps of earlier rounds are already being filled
		f.Rewind()
	}
	return nil
}

// Receive handles a chunk, and returns those of its bytes that come next in the
// stream. Feed them to the assembler, and then call [Flow.Handled].
func (f *Flow) Receive(c Chunk, data []byte) ([]byte, error) {
	if current, err := f.checkEpoch(c.Epoch); !current {
		return nil, err
	}
	if c.Offset > f.received {
		f.gap, f.ackNow = max(f.gap, c.Round), true
		return nil, nil
	}
	fresh := data[min(f.received-c.Offset, uint64(len(data))):]
	f.received += uint64(len(fresh))
	if len(fresh) == 0 {
		f.ackNow = true // a probe or a repeat: the sender lacks an acknowledgement
	}
	return fresh, nil
}

// Handled says that the messages which c completed have been through their
// handlers, and so may be acknowledged.
func (f *Flow) Handled(c Chunk) {
	f.handled = f.received
	if c.Prompt || f.handled-f.reported >= ackBytes {
		f.ackNow = true
	}
}

func (f *Flow) checkEpoch(epoch uint64) (current bool, err error) {
	if epoch > f.epoch {
		return false, errReset
	}
	if epoch < f.epoch {
		f.ackNow = true // tells the peer of the reset
	}
	return epoch == f.epoch, nil
}

// AckDue reports whether an acknowledgement should go out even without a chunk.
func (f *Flow) AckDue() bool { return f.ackNow }

// NextAck returns an acknowledgement, if there is anything to say.
func (f *Flow) NextAck() (Ack, bool) {
	if !f.ackNow && f.reported == f.handled {
		return Ack{}, false
	}
	a := Ack{Epoch: f.epoch, Offset: f.handled, Gap: f.gap}
	f.reported, f.gap, f.ackNow = f.handled, 0, false
	return a, true
}

// Idle reports whether nothing waits to be sent or acknowledged, either way.
func (f *Flow) Idle() bool { return f.Acked() == f.Queued() && f.reported == f.handled }

// Tick tells the flow the time since any fixed moment. Call it about ten times a
// second, unless the flow is idle.
func (f *Flow) Tick(now time.Duration) {
	if f.reported < f.handled {
		f.ackNow = true
	}
	switch {
	case f.queue.next == f.Acked():
		f.waiting = false
	case !f.waiting:
		f.waiting, f.backoff, f.probeAt = true, firstProbe, now+firstProbe
	case now >= f.probeAt:
		f.backoff = min(2*f.backoff, lastProbe)
		f.prompt, f.probeAt = true, now+f.backoff
	}
}

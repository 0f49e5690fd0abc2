package flow

import (
	"errors"
	"time"

	"github.com/phx-grid/phx/routing/buffer"
)

const (
	// MaxChunk is the most bytes in a chunk, and so what a relay waits for. It has room
	// for a piece of a long body, and for its head.
	MaxChunk = pieceBytes + 256
	// MaxWindow is the most bytes that are sent and not acknowledged.
	MaxWindow = 16 << 20
	// maxUnasked is the most that is sent without asking for an acknowledgement.
	// For less, that waits for the receiver's next tick.
	maxUnasked = 512 << 10

	// A sender is calm once it has sent calmAfter bytes in which no short message passed a long one.
	calmAfter, calmFactor = 16 << 20, 4

	// A sender that sees no progress for a time between these bounds sends an empty chunk.
	// That shows up a gap, and spares a peer that is only slow a second copy of the data.
	firstProbe = 300 * time.Millisecond
	lastProbe  = time.Second
)

// errReset reports that the peer has given up this flow and begun a later epoch.
// Messages may have been lost in both directions, and neither end is of any more use.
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

// Sender is the sending end of one direction. It is not safe for concurrent use.
type Sender struct {
	// BulkWindow is how much may be unacknowledged before long bodies wait. It is
	// what a short message may find ahead of it on the path. While none has lately passed
	// a long one, calmFactor times as much may be, which takes fewer acknowledgements.
	BulkWindow int

	epoch, round uint64
	backlog      backlog
	stream       stream // from acked on

	// These are offsets in the stream: what the peer has handled, the start of the next
	// chunk, the end of the last that asked for an acknowledgement, and the end of the last piece.
	acked, next, asked, fed uint64
	calmAt                  uint64

	// An acknowledgement is to be asked for: with prompt, as soon as no more may be sent, and with flushing, once all has been.
	prompt, flushing bool

	waiting bool // whether the probe timer runs
	probeAt time.Duration
	backoff time.Duration
}

// NewSender returns an empty flow. Both nodes begin at epoch 0, and one that gives up
// a flow begins the next with a higher epoch.
func NewSender(epoch uint64) *Sender { return &Sender{BulkWindow: MaxWindow, epoch: epoch, round: 1} }

// Send queues a record, and holds its memory until the peer has acknowledged it.
func (s *Sender) Send(r *Record) {
	if s.mustWait(r) {
		s.backlog.push(r)
	} else {
		s.pushShort(r)
	}
}

func (s *Sender) pushShort(r *Record) {
	if s.stream.push(&r.Front); s.backlog.bytes > 0 || s.acked < s.fed {
		s.calmAt = s.next + calmAfter
	}
}

// Calm reports whether bulk has lately had the path to itself.
func (s *Sender) Calm() bool { return s.next >= s.calmAt }

func (s *Sender) window() int {
	if s.Calm() {
		return min(calmFactor*s.BulkWindow, MaxWindow)
	}
	return s.BulkWindow
}

func (s *Sender) mustWait(r *Record) bool {
	return len(r.Bulk.Bytes) > 0 || s.backlog.bytes > 0 && s.backlog.blocks(r.Order)
}

func (s *Sender) end() uint64 { return s.acked + uint64(s.stream.bytes) }

// Acked returns how many bytes the peer has handled.
func (s *Sender) Acked() uint64 { return s.acked }

// Unacked returns how many it has yet to.
func (s *Sender) Unacked() int { return s.stream.bytes + s.backlog.bytes }

// Sent returns where the next chunk begins.
func (s *Sender) Sent() uint64 { return s.next }

// Unsent returns how many bytes have not been in a chunk.
func (s *Sender) Unsent() int { return s.Unacked() - int(s.next-s.acked) }

// Flush asks the peer to acknowledge what is queued as soon as it has it. handled reports whether it has.
func (s *Sender) Flush() (handled func() bool) {
	s.prompt, s.flushing = s.prompt || s.Unacked() > 0, s.Unsent() > 0
	pushed, end, known := s.backlog.pushed, s.end(), s.backlog.bytes == 0
	return func() bool {
		if !known && s.backlog.popped >= pushed {
			end, known = s.end(), true
		}
		return known && s.acked >= end
	}
}

// Ready reports whether [Sender.Next] has a chunk. Without bulk, it leaves out the long bodies.
func (s *Sender) Ready(bulk bool) bool {
	return s.sendable() > 0 || s.prompt && !s.mayFeed() || bulk && s.mayFeed()
}

func (s *Sender) sendable() int {
	return int(min(s.end(), s.acked+MaxWindow, s.next+MaxChunk) - s.next)
}

// mayFeed lets the next piece in once the last has gone, so short messages cannot starve a long one.
func (s *Sender) mayFeed() bool {
	return s.backlog.bytes > 0 && s.next >= s.fed && (s.stream.bytes < s.window() || s.acked >= s.fed)
}

// Next returns the next chunk of a sender that is ready, and appends its bytes to
// parts. They are valid until the next acknowledgement, unless their owners are held.
func (s *Sender) Next(parts []buffer.Slice, bulk bool) (Chunk, []buffer.Slice) {
	if bulk && s.mayFeed() {
		s.prompt = s.backlog.feed(&s.stream) || s.prompt
		s.fed = s.end()
	}
	c, n := Chunk{Epoch: s.epoch, Round: s.round, Offset: s.next}, s.sendable()
	s.next += uint64(n)
	parts = s.stream.read(parts, n)
	if s.flushing && s.Unsent() == 0 {
		s.prompt, s.flushing = true, false
	}
	if s.prompt && s.sendable() == 0 && !s.mayFeed() {
		c.Prompt, s.prompt = true, false
	}
	if c.Prompt = c.Prompt || s.mustAsk(s.next); c.Prompt {
		s.asked = s.next
	}
	return c, parts
}

func (s *Sender) mustAsk(end uint64) bool { return int(end-s.asked) >= min(s.window()/4, maxUnasked) }

// SendAs is Send and Next in one, if the next chunk would be c and hold only r's Front. It then
// advances c past that chunk. Otherwise it does nothing, and reports false.
func (s *Sender) SendAs(c *Chunk, r *Record) bool {
	n := len(r.Front.Bytes)
	end := s.next + uint64(n)
	if *c != (Chunk{s.epoch, s.round, s.next, s.prompt}) || s.next != s.end() || s.mustAsk(end) ||
		n > MaxChunk || s.stream.bytes+n > MaxWindow || s.mustWait(r) {
		return false
	}
	s.pushShort(r)
	s.next, c.Offset, s.stream.within = end, end, s.stream.within+n
	return true
}

// Rewind sends all that is unacknowledged again, as after a change of path.
func (s *Sender) Rewind() {
	s.round++
	s.next, s.asked, s.stream.index, s.stream.within = s.acked, s.acked, 0, 0
	s.waiting, s.prompt = false, s.prompt || s.Unacked() > 0
}

// ReceiveAck handles an acknowledgement.
func (s *Sender) ReceiveAck(a Ack) error {
	if a.Epoch != s.epoch {
		return checkEpoch(a.Epoch, s.epoch)
	}
	if a.Offset > s.acked && a.Offset <= s.end() {
		s.stream.drop(int(a.Offset - s.acked))
		s.acked, s.next, s.waiting = a.Offset, max(s.next, a.Offset), false
	}
	if a.Gap == s.round { // the gaps of earlier rounds are already being filled
		s.Rewind()
	}
	return nil
}

func checkEpoch(theirs, ours uint64) error {
	if theirs > ours {
		return errReset
	}
	return nil
}

// Tick tells the sender the time since any fixed moment. Call it about ten times a
// second while anything is unacknowledged.
func (s *Sender) Tick(now time.Duration) {
	switch {
	case s.next == s.acked:
		s.waiting = false
	case !s.waiting:
		s.waiting, s.backoff, s.probeAt = true, firstProbe, now+firstProbe
	case now >= s.probeAt:
		s.backoff = min(2*s.backoff, lastProbe)
		s.prompt, s.probeAt = true, now+s.backoff
	}
}

package delivery

import (
	"errors"
	"time"
)

// MaxMessage is the most bytes that one message or one transfer may carry.
const MaxMessage = 1 << 30

// ReceiptDelay is how long the owner of a process lets receipts wait for others to
// share their frame.
const ReceiptDelay = 5 * time.Millisecond

// overhead is what a message is charged beside its bytes: about the memory
// that its records take at both ends.
const overhead = 256

// Limits bounds a process's queues, in bytes. A limit admits one more message
// as long as it is not reached, so a message of any size finds room.
type Limits struct {
	// Credit bounds the unread messages from this process to one other under
	// one tag. Those for its own address count apart, as do those for IDs that
	// nobody holds. Credit also bounds the unread states of transfers.
	Credit int64
	// Total bounds all the unread messages that this process keeps.
	Total int64
	// FirstWindow is how much of a backlog goes to a new holder in the first
	// round trip. It doubles with each, so that an ID which moves on at once
	// does not drag all its mail along.
	FirstWindow int64
}

// DefaultLimits are the limits of a real process.
var DefaultLimits = Limits{Credit: 8 << 20, Total: 512 << 20, FirstWindow: 32 << 10}

// The errors of a process. Package vnode exports and describes them.
var (
	ErrHeld        = errors.New("already held")
	ErrNotHeld     = errors.New("not held by this process")
	ErrGone        = errors.New("process is gone")
	ErrLost        = errors.New("lost with a process that failed")
	ErrClosed      = errors.New("space is closed")
	ErrEvicted     = errors.New("evicted: the space has gone on without this process; open it again")
	ErrUndelivered = errors.New("messages were not delivered")
)

package vnode

import "github.com/phx-grid/phx/internal/space/delivery"

// The errors of a [Space], to be tested with [errors.Is].
var (
	// ErrHeld reports that a live process, perhaps this one, holds the IDs.
	ErrHeld = delivery.ErrHeld
	// ErrNotHeld reports that this process does not hold the IDs.
	ErrNotHeld = delivery.ErrNotHeld
	// ErrGone reports that the process with that address has left or failed,
	// or, as the taker of a transfer, is leaving.
	ErrGone = delivery.ErrGone
	// ErrLost reports that the taker of a transfer failed with the IDs.
	ErrLost = delivery.ErrLost
	// ErrUndelivered reports that messages had to be given up.
	ErrUndelivered = delivery.ErrUndelivered
	// ErrClosed reports that the Space, or its node, was closed or has left.
	ErrClosed = delivery.ErrClosed
	// ErrEvicted reports that the space has gone on without this process: it
	// was taken for dead, or was on the smaller side of a partition. Its IDs and
	// unread messages are gone. Open the space again for a new process.
	ErrEvicted = delivery.ErrEvicted
)

package vnode

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/internal/space"
	"github.com/phx-grid/phx/internal/space/delivery"
)

// Space is a handle on one process of a named ID space. It is safe for concurrent
// use. A node's handles on one space share the process: its address, IDs and messages.
type Space opaque

// opaque has no exported fields. Defining Space by it lets a node make one by a
// conversion, so that this package needs no constructor that users cannot call.
type opaque = space.Space

func (s *Space) impl() *space.Space { return (*space.Space)(s) }

// failed adds the name of a call to its error, if there is one.
func failed(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", call, err)
}

// Self returns this process's own address, which is above [Limit] and never
// moves. It serves for replies, and to name the taker of a transfer. A lower
// address is an older process.
func (s *Space) Self() ID { return ID(s.impl().Self()) }

// Held returns the IDs that this process holds, without its own address.
func (s *Space) Held() Set { return newSet(s.impl().Held()) }

// Assume makes this process the holder of ids, and of the states and messages that
// wait for them. It takes all or, with an error, none: [ErrHeld] if a live process
// holds any. It also fails if more states would come to a process that has
// 512 MiB of them unread.
//
// On a node that has just woken from a stop and finds the others gone, it waits
// some seconds to learn whether this process has been evicted.
func (s *Space) Assume(ctx context.Context, ids Set) error {
	return failed("assume", s.impl().Assume(ctx, ids.spans))
}

// Release lets go of ids, or fails with [ErrNotHeld] unless this process holds
// them all. Their unread states and messages go to the next holder, ahead of the
// same senders' later ones. Once Release has returned nil, others can assume the
// IDs. If ctx ends during the call, the release still goes through.
func (s *Space) Release(ctx context.Context, ids Set) error {
	return failed("release", s.impl().Release(ctx, ids.spans))
}

// Transfer moves ids and their state to the process whose address is taker,
// with no moment at which a third could assume them. The taker receives a
// message with the given tag, state as its Data and ids as its Moved, and none
// for the IDs before that one.
//
// Until it is read, the state stays with its IDs, through any release, transfer
// or leave, and comes to their next holder ahead of newer states. If the IDs go
// separate ways, each holder gets all of the state, with its part of them as
// Moved and all of them as Whole.
//
// On nil, the taker holds the IDs. On [ErrLost], it took them and failed. On
// [ErrClosed] or [ErrEvicted], this handle is out of the space. After any other
// error it holds what it held before, with the unread messages: [ErrGone] if
// the taker is leaving or gone. If ctx ends, Transfer calls the move off, and
// returns as soon as it knows whether that was in time.
//
// Transfer blocks while the taker has too many states unread.
func (s *Space) Transfer(ctx context.Context, ids Set, taker ID, tag int, state []byte) error {
	return failed("transfer", s.impl().Transfer(ctx, ids.spans, uint64(taker), tag, state))
}

// Holder returns the process that holds id, if any does. The answer may be out
// of date, but never older than a message that this process has received.
func (s *Space) Holder(id ID) (Process, bool) {
	m, ok := s.impl().Holder(uint64(id))
	return process(m), ok
}

// Close ends this handle: its other calls, also those that are waiting, return
// [ErrClosed]. While the node has other handles on the space, that is all.
//
// Closing the last takes the process out of the space, and leaves its node in the
// cluster. It releases the IDs and hands on the unread states and messages. If
// ctx ends first, the process counts as failed.
//
// Messages for IDs that nobody holds outlive even the last process: some node
// keeps them until the space is opened again. Only if every node is leaving
// are they given up, with [ErrUndelivered]. Close also returns that if a process
// fails while it takes messages over, and [ErrEvicted] if this one is evicted
// meanwhile. On a process that is out already it does nothing.
func (s *Space) Close(ctx context.Context) error {
	return failed("close", s.impl().Close(ctx))
}

// Leave takes the process out of the space as its node's leave would, and the node stays
// in the cluster. So unlike [Space.Close], it first waits for the hand-over that
// [Space.Watch] describes, and it ends all of the node's handles.
func (s *Space) Leave(ctx context.Context) error {
	return failed("leave", s.impl().Leave(ctx))
}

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

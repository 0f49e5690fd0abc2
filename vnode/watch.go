package vnode

import (
	"context"
	"fmt"
	"iter"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// Process is one member of a space.
type Process struct {
	// Self is its address; see [Space.Self].
	Self ID
	// Name is its node's name.
	Name string
	// Leaving is set from its [Leaving] event on.
	Leaving bool
}

// EventKind says what an [Event] tells. Later releases may add kinds, so pass over
// those that you do not know.
type EventKind int

// Every process sees Joined, Leaving, Left and Failed in the same order.
const (
	// Snapshot opens a watch. It has only Processes.
	Snapshot = EventKind(delivery.Snapshot)
	// Joined tells of a new process.
	Joined = EventKind(delivery.Joined)
	// Leaving tells that a process is handing over, and takes no transfer.
	Leaving = EventKind(delivery.Leaving)
	// Left tells that a process is gone, and has handed on all its messages.
	// IDs is what it still held, which is free now.
	Left = EventKind(delivery.Left)
	// Failed tells that a process is gone without having left. IDs is what it
	// held, which is free now. Messages that it sent may be missing.
	Failed = EventKind(delivery.Failed)
	// Undelivered tells that this process has given up Messages messages to
	// IDs: they were for the address of a process that has gone, or with one
	// that failed, and may or may not have read them. A process that keeps
	// 1 GiB of unread messages also gives up those of a sender that fails.
	//
	// Every process gets it when the unread states of IDs that nobody holds are
	// lost. When a node fails that was handing over what it kept for a space
	// with no process, IDs is all below [Limit], and Messages is 0 for unknown.
	Undelivered = EventKind(delivery.Undelivered)
)

// String returns the kind's name in lower case.
func (k EventKind) String() string {
	names := [...]string{"snapshot", "joined", "leaving", "left", "failed", "undelivered"}
	if k < Snapshot || k > Undelivered {
		return fmt.Sprintf("EventKind(%d)", int(k))
	}
	return names[k-Snapshot]
}

// Event is a change among the processes of a space.
type Event struct {
	Kind EventKind
	// Process is the one that joined, is leaving, left or failed.
	Process Process
	// IDs is set for [Left], [Failed] and [Undelivered], and Messages for the last.
	IDs      Set
	Messages uint64
	// Processes is the whole space after the event, oldest first.
	Processes []Process
}

// Processes returns the processes of the space, oldest first.
func (s *Space) Processes() []Process { return processes(s.impl().Processes()) }

// Watch yields a [Snapshot] and then every event, in order. It ends with an
// error when ctx ends, or the process is closed or evicted.
//
// When this process's node leaves, its watchers see it as [Leaving]. That is
// the time to hand over, in the body of the loop: the node waits until every
// watcher is through with the event and the process holds no ID, or has been
// closed, or the leave runs out of time. Without a watcher it does not wait,
// and just releases the IDs.
func (s *Space) Watch(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		err := s.impl().Watch(ctx, func(e delivery.Event) bool {
			return yield(Event{
				Kind: EventKind(e.Kind), Process: process(e.Process), IDs: newSet(e.IDs),
				Messages: e.Messages, Processes: processes(e.Processes),
			}, nil)
		})
		if err != nil {
			yield(Event{}, failed("watch", err))
		}
	}
}

func process(m ownership.Member) Process {
	return Process{Self: ID(m.Self), Name: m.Name, Leaving: m.Leaving}
}

func processes(members []ownership.Member) []Process {
	out := make([]Process, len(members))
	for i, m := range members {
		out[i] = process(m)
	}
	return out
}

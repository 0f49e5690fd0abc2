package job

import (
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

// Host is the world outside one state machine.
type Host interface {
	Now() time.Time
	// Send puts a frame on its way to a node, which may be this one. It must not
	// block, call the machine or keep head. Frames arrive once and in order, or
	// else the machines on both nodes are told through their Lost.
	Send(to peer.ID, head, body []byte)
	// WakeAt asks for a call of the machine's Tick, in place of any earlier request.
	WakeAt(time.Time)
}

// alarm has the host wake a machine for the earliest time that it waits for.
type alarm struct {
	host Host
	at   time.Time
}

// passed reports whether t has come. If not, the machine will be woken by then.
func (a *alarm) passed(t time.Time) bool {
	if !a.host.Now().Before(t) {
		return true
	}
	a.set(t)
	return false
}

func (a *alarm) set(t time.Time) {
	if a.at.IsZero() || t.Before(a.at) {
		a.at = t
		a.host.WakeAt(t)
	}
}

func (a *alarm) rang() { a.at = time.Time{} }

// Task is work that may take long: the app's code, or a write to disk. The
// machine's owner calls Run beside the machine, and then Done as it would any
// other method.
type Task struct {
	run  func() error
	done func(error)
	err  error
}

// Run does the work. It touches nothing that the machine does meanwhile.
func (t *Task) Run() { t.err = t.run() }

// Done hands the outcome to the machine.
func (t *Task) Done() { t.done(t.err) }

// dequeue takes the first element off a queue, and leaves no reference behind.
func dequeue[T any](queue *[]T) T {
	var zero T
	first := (*queue)[0]
	(*queue)[0], *queue = zero, (*queue)[1:]
	return first
}

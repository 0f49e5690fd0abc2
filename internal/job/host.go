package job

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// Host is the clock and the network of one driver or worker.
type Host interface {
	Now() time.Time
	// Dial returns the way to a node, which may be this one. Its Send does not call the state
	// machine. If frames are lost, the state machines on both nodes are told through their Lost methods.
	Dial(to peer.ID) delivery.Conn
	// WakeAt asks for a call of the state machine's Tick. It replaces any earlier request.
	WakeAt(time.Time)
}

// Env is a state machine's handle on its Host. It writes the job's frames, and
// turns any number of deadlines into one timer.
type Env struct {
	Host
	id  string // of the job
	key Key

	wakeAt  time.Time // zero if no Tick has been asked for
	wokeAt  time.Time // of the last Tick
	encoder flow.Encoder
}

// NewEnv returns the handle of a driver or a worker of the job with the given ID and driver.
func NewEnv(host Host, id string, driver peer.ID) Env {
	return Env{Host: host, id: id, key: KeyOf(id, driver)}
}

// Passed reports whether t has come. If it has not, Tick will be called by then.
func (e *Env) Passed(t time.Time) bool {
	if !e.Now().Before(t) {
		return true
	}
	e.WakeBy(t)
	return false
}

// Due is Passed without a look at the clock: t has come once Tick has been called for it.
func (e *Env) Due(t time.Time) bool {
	if !e.wokeAt.Before(t) {
		return true
	}
	e.WakeBy(t)
	return false
}

// WakeBy makes sure that Tick is called at t or earlier.
func (e *Env) WakeBy(t time.Time) {
	if e.wakeAt.IsZero() || t.Before(e.wakeAt) {
		e.wakeAt = t
		e.WakeAt(t)
	}
}

// Woke must be called at the start of each Tick.
func (e *Env) Woke() { e.wakeAt, e.wokeAt = time.Time{}, e.Now() }

// Task is work that may take long, such as the app's code or a write to disk. The
// state machine's owner calls Run without its lock, and then Done with it. After
// that the task may be reused.
type Task struct {
	Work func() error
	Then func(error)
	// About describes the task to those who inspect the node.
	About inspect.Task
	err   error
}

// Run calls Work, which touches nothing that the state machine uses meanwhile.
func (t *Task) Run() {
	t.err = ErrGoexit // unless Work returns
	t.err = t.Work()
}

// ErrGoexit is the error of an app's code that has ended its goroutine.
var ErrGoexit = errors.New("the program has called runtime.Goexit, as t.Fatal does")

// Done hands the result to the state machine.
func (t *Task) Done() { t.Then(t.err) }

// Protect runs an app's code, and turns its panic into an error. A panic must not
// take down the node, and with it the work of other jobs.
func Protect(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = PanicError(p)
		}
	}()
	return f()
}

// PanicError returns a panic that has just been recovered as an error, with its stack.
func PanicError(p any) error { return fmt.Errorf("panic: %v\n\n%s", p, debug.Stack()) }

// Dequeue removes and returns the first element of a queue, and clears its slot so
// that it can be garbage collected.
func Dequeue[T any](queue *[]T) T {
	var zero T
	first := (*queue)[0]
	(*queue)[0], *queue = zero, (*queue)[1:]
	return first
}

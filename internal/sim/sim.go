// Package sim runs the runtime's state machines on a simulated network, under
// faults, and checks the promises in docs/reference/guarantees.md. A run is one goroutine and
// one random generator, so its seed replays it exactly.
//
// Every node runs the real backbone policy and routing table (node.go), flows (flow.go)
// and failure detector (membership.go), with the runtime's own timeouts. The simulator
// stands in for timers (clock.go), sockets (link.go) and firewalls (shape.go). It injects
// the faults in faults.go, and network_check.go checks routes and membership.
//
// One workload runs on top of the network, or none in the tests of large topologies:
//
//	space*.go     processes that pass IDs and messages in a space
//	job*.go       a job of cells
//	tasks*.go     a job of tasks
//	detached*.go  detached jobs
//	sharing*.go   jobs that share hosts
//	history*.go   the cluster's history
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/phx-grid/phx/routing"
)

// progressLimit is how long a workload may stand still once the faults are healed.
const progressLimit = 3 * time.Minute

// promise is what a check holds the runtime to.
type promise string

const (
	oneHolder   promise = "promise 1 (one holder)"
	onceInOrder promise = "promise 2 (exactly once, in order)"
	mailWaits   promise = "promise 3 (messages wait for a holder)"
	crashesTold promise = "promise 4 (crashes)"
	bounded     promise = "promise 5 (bounded queues)"
	soundRoutes promise = "routes (shortest, and free of loops)"
	trueHistory promise = "history (complete, true, and the same everywhere)"
	fairShares  promise = "sharing (no more cores or memory than a host has)"
	tasksOnce   promise = "tasks (one result each, and no start again without a cause)"
	progress    promise = "progress"
)

// violationError is the error of a run that a check has ended.
type violationError struct {
	broken promise
	at     time.Duration
	detail string
}

func (v *violationError) Error() string {
	return fmt.Sprintf("%s: at %v, %s", v.broken, v.at, v.detail)
}

// workload is what runs on the nodes. A call that takes a node n is a step of n.
type workload interface {
	// run plays the workload among faults, heals them, and sees it to its end.
	run()
	start(n *node)
	receive(n, from *node, head, body []byte)
	// found and lost are the failure detector's reports to n.
	found(n, other *node)
	lost(n, other *node)
	// leave hands n's work over, and then calls n.depart.
	leave(n *node, limit time.Duration)
	// ended says that n has left or crashed.
	ended(n *node)
}

// network is the conditions of a run.
type network struct {
	seed  uint64
	shape shape
	size  int // the number of ranks in the shape
	// machines is how many machines the nodes are spread over. With 0, each has its own.
	machines uint64
	// latency is the longest one-way delay. Each pair has its own, from a tenth of this up.
	latency time.Duration
	// handshake is the most that a dial takes beyond its two round trips.
	handshake time.Duration
	// lossy relays drop a frame now and then, and jittery links delay one by far.
	lossy, jittery bool
}

// world is one run.
type world struct {
	network
	now       time.Duration
	events    *btree.BTreeG[event]
	scheduled int // counts the events

	rng     *rand.Rand
	trace   io.Writer       // if not nil, it gets a line for each step
	reached map[string]bool // the situations that the run has been in
	load    workload        // nil if only the network runs
	// advancedAt is when the workload last came nearer to its end.
	advancedAt time.Duration

	nodes    []*node // all that ever ran, by index
	living   []*node
	stats    stats
	underWay int // frames, and steps that routing waits for

	faults []fault // the kinds that this run suffers
	// harsh is set if those include faults that may lose messages.
	harsh, healed bool
	// troubled is set once something has happened that may lose messages: a crash, a
	// leave that ran out of time, or a living node that was given up.
	troubled bool
}

func newWorld(net network) *world {
	return &world{network: net, rng: rand.New(rand.NewPCG(net.seed, 0)), events: btree.NewG(8, event.before), reached: map[string]bool{}}
}

// newScenario draws a network, faults and a workload from a seed. Even seeds run a
// space, and odd ones a job.
func newScenario(seed uint64, trace io.Writer) *world {
	return drawScenario(seed, trace, func(w *world) workload {
		if seed%2 == 0 {
			return newSpaceLoad(w)
		}
		return newJobLoad(w)
	})
}

func drawScenario(seed uint64, trace io.Writer, newLoad func(*world) workload) *world {
	w := newWorld(network{seed: seed})
	w.trace, w.shape = trace, pick(w, mesh, mesh, ring, chain, star(1))
	w.latency = pick(w, time.Millisecond, 10*time.Millisecond, 40*time.Millisecond)
	w.harsh, w.lossy, w.jittery = !w.oneIn(5), w.oneIn(3), w.oneIn(2)
	w.machines = pick[uint64](w, 0, 0, 1, 3)
	w.load = newLoad(w)
	w.chooseFaults()
	return w
}

// play runs a scenario to its end.
func (w *world) play() error {
	return w.try(func() {
		for range 2 + w.rng.IntN(5) {
			w.join(nil)
		}
		w.load.run()
		w.settle(progressLimit)
	})
}

// try returns the promise that f has broken, or the panic of the code under test.
func (w *world) try(f func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *violationError:
			err = cause
		default:
			err = fmt.Errorf("at %v, panic: %v\n%s", w.now, cause, debug.Stack())
		}
	}()
	f()
	return nil
}

// violate ends the run.
func (w *world) violate(broken promise, format string, args ...any) {
	panic(&violationError{broken, w.now, fmt.Sprintf(format, args...)})
}

// await lets time pass until pending, which names what is still to happen, returns "".
func (w *world) await(limit time.Duration, pending func() string) {
	w.advancedAt = w.now
	for what := pending(); what != ""; what = pending() {
		if w.now-w.advancedAt > limit {
			w.violate(progress, "after %v without a fault, %s", limit, what)
		}
		w.pass(routing.TickInterval)
	}
}

func (w *world) note(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%11.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) reach(situation string) {
	w.reached[situation] = true
	w.note("reached: %s", situation)
}

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d) + 1)) }

func pick[T any](w *world, from ...T) T { return from[w.rng.IntN(len(from))] }

// filter and without return a new slice, so a loop over the old one may go on.
func filter[T any](from []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(from), func(v T) bool { return !keep(v) })
}

func without[T comparable](from []T, gone T) []T {
	return filter(from, func(v T) bool { return v != gone })
}

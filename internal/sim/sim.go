// Package sim runs the runtime's state machines on a simulated network, under
// faults, and holds them to the promises in docs/guarantees.md.
//
// The routing tables, flows, processes of spaces, and drivers and workers of jobs
// are the real ones. The simulator stands in for sockets, dialling, timers and
// the failure detector. A run is one goroutine and one generator, so its seed
// replays it exactly.
//
// The network is in link.go, node.go and remote.go, and faults.go upsets it. On
// top runs one of two workloads: raw processes (space*.go) or a job (job*.go).
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/phx-grid/phx/internal/sim/netsim"
)

// patience is how long a workload may stand still once the faults are healed.
const patience = 3 * time.Minute

// Coverage counts the situations that runs have reached, by name.
type Coverage map[string]int

// promise is what a check holds the runtime to.
type promise string

const (
	oneHolder   promise = "promise 1 (one holder)"
	onceInOrder promise = "promise 2 (exactly once, in order)"
	mailWaits   promise = "promise 3 (messages wait for a holder)"
	crashesTold promise = "promise 4 (crashes)"
	bounded     promise = "promise 5 (bounded queues)"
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

// workload is what runs on the nodes. The calls that take a node are steps of it.
type workload interface {
	// run plays the workload among faults, heals them, and sees it to its end.
	run()
	start(n *node)
	receive(n, from *node, head, body []byte)
	// found and lost are membership's reports to n.
	found(n, other *node)
	lost(n, other *node)
	// leave hands n's work over, and then calls n.depart.
	leave(n *node, limit time.Duration)
	// ended says that n is no more, whether it left or crashed.
	ended(n *node)
}

// world is one run.
type world struct {
	netsim.Clock
	rng     *rand.Rand
	trace   io.Writer
	reached Coverage
	load    workload
	// advancedAt is when the workload last came nearer to its end.
	advancedAt time.Duration

	nodes                         []*node // all that ever ran, by index
	living                        []*node
	shape                         shape
	latency                       time.Duration // the most that a sound link takes
	faults                        []fault       // the kinds that this run suffers
	harsh, lossy, jittery, healed bool
}

// Run plays one seed, and adds what it reached to coverage. Even seeds run raw
// processes, and odd ones a job. If trace is not nil, it gets a line for each step.
// The error names the broken promise, unless the code under test has panicked.
func Run(seed uint64, coverage Coverage, trace io.Writer) (err error) {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), trace: trace, reached: coverage}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *violationError:
			err = cause
		default:
			err = fmt.Errorf("at %v, panic: %v\n%s", w.Now(), cause, debug.Stack())
		}
	}()
	w.shape = pick(w, mesh, mesh, ring, chain, star)
	w.latency = pick(w, time.Millisecond, 10*time.Millisecond, 40*time.Millisecond)
	w.harsh, w.lossy, w.jittery = !w.oneIn(5), w.oneIn(3), w.oneIn(2)
	w.chooseFaults()
	if seed%2 == 0 {
		w.load = newSpaceLoad(w)
	} else {
		w.load = newJobLoad(w)
	}
	for range 2 + w.rng.IntN(5) {
		w.addNode()
	}
	w.keepWired()
	w.load.run()
	return nil
}

// violate ends the run.
func (w *world) violate(broken promise, format string, args ...any) {
	panic(&violationError{broken, w.Now(), fmt.Sprintf(format, args...)})
}

// await lets time pass until nothing is pending, which must not take too long.
func (w *world) await(pending func() string) {
	for w.advancedAt = w.Now(); ; w.Run(tickInterval) {
		what := pending()
		if what == "" {
			return
		}
		if w.Now()-w.advancedAt > patience {
			w.violate(progress, "after %v without a fault, %s", patience, what)
		}
	}
}

func (w *world) note(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%11.6f %s\n", w.Now().Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) reach(situation string) {
	w.reached[situation]++
	w.note("reached: %s", situation)
}

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d) + 1)) }

func pick[T any](w *world, from ...T) T { return from[w.rng.IntN(len(from))] }

func filter[T any](from []T, keep func(T) bool) (kept []T) {
	for _, v := range from {
		if keep(v) {
			kept = append(kept, v)
		}
	}
	return kept
}

package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	ringCells = 12
	ringSteps = 100
	// ringStep is what a handler takes, so a job has a minute of work.
	ringStep = 50 * time.Millisecond
	// A cell tells the driver its value after every ringReport steps.
	ringReport = 20
)

// ring is an app whose result shows any message that is lost, repeated or out of
// order. In each step a cell mixes its left neighbour's value into its own.
type ring struct {
	bytes   int64 // what each cell claims
	handled atomic.Int64

	mu sync.Mutex
	// stallIn is a method that takes a second, from when it is set until cleared.
	stallIn string
	stalled bool
}

type link struct {
	*ring
	id          vnode.ID
	step, value uint64
}

func mix(own, left uint64) uint64 { return (own*31 + left) * 0x9e3779b97f4a7c15 >> 1 }

func (r *ring) app() cell.App {
	return appOf(cell.Plan{
		Rows: 1, Cols: ringCells,
		New:  func(id vnode.ID) cell.Cell { r.enter("New"); return &link{ring: r, id: id} },
		Cost: func(vnode.ID) cell.Cost { return (&link{ring: r}).Cost() },
	})
}

func (r *ring) enter(method string) {
	r.mu.Lock()
	stall := r.stallIn == method
	r.stalled = r.stalled || stall
	r.mu.Unlock()
	if stall {
		time.Sleep(time.Second)
	}
}

// catchIn calls set off, and then waits until a cell is in the given method.
func (r *ring) catchIn(t *testing.T, method string, setOff func()) {
	t.Helper()
	r.mu.Lock()
	r.stallIn, r.stalled = method, false
	r.mu.Unlock()
	setOff()
	clustertest.Eventually(t, method+" runs", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.stalled {
			r.stallIn = ""
		}
		return r.stalled
	})
}

// reach waits until so many more handlers have run.
func (r *ring) reach(t testing.TB, more int64) {
	t.Helper()
	goal := r.handled.Load() + more
	clustertest.Eventually(t, fmt.Sprint(more, " more handlers have run"), func() bool { return r.handled.Load() >= goal })
}

// wantRedone checks that the work was done once, but for at most so many handlers.
func (r *ring) wantRedone(t *testing.T, most int64) {
	t.Helper()
	if redone := r.handled.Load() - ringCells*(ringSteps+2); redone < 0 || redone > most {
		t.Errorf("%d handlers ran again, want at most %d", redone, most)
	}
}

const (
	ringSet = iota
	ringStart
	ringValue
)

func (l *link) Priority(msg cell.Message) int {
	if msg.Tag == ringValue && l.step == 0 {
		return cell.Later
	}
	return 0
}

func (l *link) Handle(ctx cell.Context, msg cell.Message) error {
	time.Sleep(ringStep)
	l.handled.Add(1)
	switch msg.Tag {
	case ringSet:
		l.value = binary.LittleEndian.Uint64(msg.Data) + uint64(l.id)
		return nil
	case ringValue:
		if l.value = mix(l.value, binary.LittleEndian.Uint64(msg.Data)); l.step%ringReport == 0 {
			ctx.Send(cell.Driver, int(l.step), binary.LittleEndian.AppendUint64(nil, l.value))
		}
	}
	if l.step++; l.step <= ringSteps {
		ctx.Send((l.id+1)%ringCells, ringValue, binary.LittleEndian.AppendUint64(nil, l.value))
	}
	return nil
}

func (l *link) Cost() cell.Cost {
	return cell.Cost{Bytes: l.bytes, Work: float64(ringSteps + 1 - l.step)}
}

func (l *link) AppendBinary(b []byte) ([]byte, error) {
	l.enter("AppendBinary")
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, l.step), l.value), nil
}

func (l *link) UnmarshalBinary(b []byte) error {
	l.enter("UnmarshalBinary")
	l.step, l.value = binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[8:])
	return nil
}

// driveRing checks every output against a serial run from the same seed.
func driveRing(seed uint64) drive {
	var values [ringSteps + 1][ringCells]uint64
	for step := range values {
		for id := range ringCells {
			if values[step][id] = seed + uint64(id); step > 0 {
				values[step][id] = mix(values[step-1][id], values[step-1][(id+ringCells-1)%ringCells])
			}
		}
	}
	return func(ctx context.Context, job cell.Job) error {
		all := vnode.Range(0, ringCells)
		err := errors.Join(
			job.Multicast(ctx, all, ringSet, binary.LittleEndian.AppendUint64(nil, seed)),
			job.Quiet(ctx),
			job.Multicast(ctx, all, ringStart, nil),
		)
		var last [ringCells]int
		for i := 0; err == nil && i < ringCells*ringSteps/ringReport; i++ {
			var msg cell.Message
			if msg, err = job.Recv(ctx); err != nil {
				break
			}
			if last[msg.From] += ringReport; msg.Tag != last[msg.From] || binary.LittleEndian.Uint64(msg.Data) != values[msg.Tag][msg.From] {
				return fmt.Errorf("cell %d sent a wrong value, or that of step %d for %d", msg.From, msg.Tag, last[msg.From])
			}
		}
		return err
	}
}

// ringTest is a cluster of named workers for the ring.
type ringTest struct {
	*cluster
	*ring
	nodes map[string]*node
}

func simulateRing(t *testing.T, cellBytes int64, f func(*testing.T, *ringTest)) {
	t.Helper()
	r := &ring{bytes: cellBytes}
	simulate(t, r.app(), func(t *testing.T, c *cluster) { f(t, &ringTest{c, r, map[string]*node{}}) })
}

func (c *ringTest) addWorkers(names []string, options ...func(*Config)) {
	for _, name := range names {
		c.nodes[name] = c.add(name, options...)
	}
}

// often has checkpoints taken every second.
var often = cell.Options{CheckpointEvery: time.Second}

// run starts the ring, and returns when it is under way and has a checkpoint, if
// it takes any.
func (c *ringTest) run(options cell.Options) *running {
	c.t.Helper()
	r := c.start(options, driveRing(1)).await()
	c.reach(c.t, 300)
	if options.CheckpointEvery > 0 {
		r.takesCheckpoint()
	}
	return r
}

func (r *running) takesCheckpoint() {
	r.t.Helper()
	before := r.progress.Load().Checkpoints
	clustertest.Eventually(r.t, "there is a new checkpoint", func() bool { return r.progress.Load().Checkpoints > before })
}

// wantNodes checks which nodes the report has as left, and as failed.
func wantNodes(t *testing.T, report cell.Report, left, failed string) {
	t.Helper()
	got := map[bool]string{}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		for _, n := range report.Nodes {
			if n.Name == name && (n.Left || n.Failed) {
				got[n.Failed] += name
			}
		}
	}
	if got[false] != left || got[true] != failed {
		t.Errorf("%q have left and %q failed, want %q and %q", got[false], got[true], left, failed)
	}
}

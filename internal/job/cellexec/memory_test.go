package cellexec

import (
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// handlerFunc makes cells without a state.
type handlerFunc struct {
	handle func(cell.Context, cell.Message) `cell:"scratch"`
}

func (h *handlerFunc) Handle(ctx cell.Context, msg cell.Message) error {
	h.handle(ctx, msg)
	return nil
}

// startOn runs a job on one worker with so much memory, until its cells exist.
func startOn(t *testing.T, memory int64, plan cell.Plan, handle func(cell.Context, cell.Message)) (*bench, *Worker) {
	t.Helper()
	shared := &handlerFunc{handle}
	plan.Rows, plan.New = 1, func(vnode.ID) cell.Cell { return cell.Auto(shared) }
	b, err := newBenchOf(cell.App{Name: "memory", Plan: func([]byte) (cell.Plan, error) { return plan, nil }}, cell.Never, nil)
	must(t, err)
	b.memory, b.cores = memory, 8
	w := b.addWorker(1)
	b.run(2)
	return b, w
}

func (b *bench) sendToAll(t *testing.T) {
	t.Helper()
	_, err := b.driver.Send(b.driver.layout.cells, 0, nil, nil)
	must(t, err)
	b.run(1)
	must(t, b.driver.Err())
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // which empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestACellsBookkeepingIsSmallAndCounted(t *testing.T) {
	const cells = 90_000
	before := liveHeap()
	b, w := startOn(t, 1<<30, cell.Plan{Cols: cells}, func(cell.Context, cell.Message) {})
	b.sendToAll(t)
	// What does not grow with the job is spread over the cells here.
	each := (liveHeap() - before - w.session.mailBytes()) / cells
	if counted := w.session.Reserved/cells + driverOverhead; each >= 400 || each > counted || w.session.Handled != cells {
		t.Errorf("each of %d cells takes %d bytes, and %d are counted", w.session.Handled, each, counted)
	}
	t.Log(each, "bytes for each cell")
	runtime.KeepAlive(b)
}

func allToAll(cells int) func(cell.Context, cell.Message) {
	return func(ctx cell.Context, msg cell.Message) {
		for id := 0; msg.From == cell.Driver && id < cells; id++ {
			ctx.Send(vnode.ID(id), 0, nil)
		}
	}
}

func TestAnAllToAllConsumesItsMessagesAsItGoes(t *testing.T) {
	const cells = 380 // all of whose messages would take twice the memory
	before := liveHeap()
	b, w := startOn(t, 15<<20, cell.Plan{Cols: cells}, allToAll(cells))
	b.sendToAll(t)
	b.sendToAll(t) // the pairs go on from their numbers, though their queues are gone
	s := w.session
	if want := int64(2 * cells * (cells + 1)); s.Handled != want {
		t.Errorf("%d messages were handled, want %d", s.Handled, want)
	}
	if heap, counted := liveHeap()-before, s.cellBytes+s.mailBytes(); heap > counted+1<<20 || counted > 2*heap {
		t.Errorf("the pairs take %d bytes, and %d are counted", heap, counted)
	}
	if _, known := b.driver.placer.Bytes(); known != s.cellBytes {
		t.Errorf("the cells take %d bytes, and the driver plans with %d", s.cellBytes, known)
	}
}

func TestWhatCannotFitIsRefusedBeforeACellExists(t *testing.T) {
	sized := func(bytes int64) func(vnode.ID) cell.Cost {
		return func(vnode.ID) cell.Cost { return cell.Cost{Bytes: bytes} }
	}
	for name, tc := range map[string]struct {
		plan cell.Plan
		fits bool
	}{
		"many empty cells":           {cell.Plan{Cols: 110_000}, false},
		"small cells":                {cell.Plan{Cols: 24, Cost: sized(1 << 20)}, true},
		"a cell too large to encode": {cell.Plan{Cols: 1, Cost: sized(24 << 20)}, false},
		"scratch":                    {cell.Plan{Cols: 24, Cost: sized(1 << 20), Scratch: 8 << 20}, false},
	} {
		b, w := startOn(t, 32<<20, tc.plan, nil)
		if err := b.driver.Err(); w.HasCells() != tc.fits || errors.Is(err, cell.ErrMemory) == tc.fits {
			t.Errorf("%s: the worker has cells: %t, and the error is %v", name, w.HasCells(), err)
		}
	}
}

func TestADriverRefusesMoreCellsThanItCanTrack(t *testing.T) {
	app := cell.App{Name: "many", Plan: func([]byte) (cell.Plan, error) { return cell.Plan{Rows: 100, Cols: 100, New: newCounter}, nil }}
	_, err := NewDriver(DriverConfig{Host: benchHost{bench: &bench{}}, Spec: cell.Spec{App: app}, Memory: 1 << 20})
	if !errors.Is(err, cell.ErrMemory) || !strings.Contains(err.Error(), "on its driver") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyHandlersThatHaveScratchRunAtOnce(t *testing.T) {
	const scratch = 4 << 20
	for memory, want := range map[int64]int{5 << 20: 1, 21 << 20: 3, 1 << 30: 8} {
		b, w := startOn(t, memory, cell.Plan{Cols: 10, Scratch: scratch}, func(cell.Context, cell.Message) {})
		b.handlersStalled = true
		b.sendToAll(t)
		running := 0
		for w.Next(true) != nil {
			running++
		}
		if counted := (memory - w.cfg.Memory.Spare()) / scratch; running != want || counted != int64(want) {
			t.Errorf("in %s, %d handlers run and %d are counted, want %d", size(memory), running, counted, want)
		}
	}
}

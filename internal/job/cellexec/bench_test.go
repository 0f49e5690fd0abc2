package cellexec

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// relay is a cell that passes each message on once, and tells the driver of it.
type relay struct{ counter }

func (r *relay) Handle(ctx cell.Context, msg cell.Message) error {
	if r.handled++; msg.From == cell.Driver {
		ctx.Multicast(vnode.Range(0, 4), 0, msg.Data)
	}
	ctx.Send(cell.Driver, int(r.handled), nil)
	return nil
}

// Priority leaves some messages in the mailboxes, for checkpoints to have.
func (*relay) Priority(msg cell.Message) int {
	if msg.From == 3 {
		return cell.Later
	}
	return 0
}

var relayApp = cell.App{Name: "relay", Plan: func([]byte) (cell.Plan, error) {
	return cell.Plan{Rows: 2, Cols: 2, New: func(vnode.ID) cell.Cell { return &relay{} }}, nil
}}

// bench is a driver and its workers, with one queue of frames between them.
type bench struct {
	now     time.Time
	driver  *Driver
	workers map[peer.ID]*Worker
	frames  []benchFrame
	disk    checkpoint.Memory
	app     cell.App
	// These are each worker's.
	limits                       delivery.Limits
	memory                       int64
	cores                        int
	diskStalled, handlersStalled bool
	// tamper may change each frame before it arrives.
	tamper func(*benchFrame)
}

type benchFrame struct {
	from, to   peer.ID
	head, body []byte
}

type benchHost struct {
	*bench
	id peer.ID
}

func (h benchHost) Now() time.Time { return h.now }
func (benchHost) WakeAt(time.Time) {}

func (h benchHost) Dial(to peer.ID) delivery.Conn {
	return delivery.Conn{Outlet: delivery.OutletFunc(func(rec *flow.Record) {
		head, body := rec.Open()
		h.frames = append(h.frames, benchFrame{h.id, to, bytes.Clone(head), bytes.Clone(body)})
	})}
}

func newBench(resume checkpoint.File) (*bench, error) {
	return newBenchOf(relayApp, time.Second, resume)
}

func newBenchOf(app cell.App, checkpointEvery time.Duration, resume checkpoint.File) (b *bench, err error) {
	b = &bench{app: app, memory: 1 << 20, cores: 1, now: time.Unix(1e9, 0), workers: map[peer.ID]*Worker{}, tamper: func(*benchFrame) {}}
	b.driver, err = NewDriver(DriverConfig{
		Host: benchHost{bench: b}, Job: "j", Store: b.disk.Create, Durable: true, Resume: resume,
		Spec: cell.Spec{App: app, Options: cell.Options{CheckpointEvery: checkpointEvery}},
	})
	return b, err
}

func (b *bench) addWorker(no byte) *Worker {
	id := peer.ID{no}
	b.workers[id] = NewWorker(WorkerConfig{
		Host: benchHost{b, id}, Job: "j", Workers: b.cores, Memory: job.NewBudget(b.memory), Limits: b.limits,
		App: func(string) (cell.App, bool) { return b.app, true },
	})
	b.driver.Join(id, "worker", true)
	return b.workers[id]
}

// run lets some seconds pass.
func (b *bench) run(seconds int) {
	perform := func(next func() *job.Task) {
		for t := next(); t != nil; t = next() {
			t.Run()
			t.Done()
		}
	}
	for range 10 * seconds {
		b.now = b.now.Add(100 * time.Millisecond)
		b.driver.Tick()
		for no := range byte(4) {
			if w := b.workers[peer.ID{no}]; w != nil {
				w.Tick()
				perform(func() *job.Task { return w.Next(!b.handlersStalled) })
			}
		}
		for budget := 1000; len(b.frames) > 0 && budget > 0; budget-- {
			f := job.Dequeue(&b.frames)
			b.tamper(&f)
			var frame job.Frame
			switch err := frame.Read(f.from, f.head, f.body); {
			case err != nil: // as the engine does
			case f.to == peer.ID{}:
				b.driver.Receive(frame)
			case b.workers[f.to] != nil:
				b.workers[f.to].Receive(&frame)
			}
		}
		if !b.diskStalled {
			perform(b.driver.Next)
		}
	}
}

func TestALeaverInAHurryGivesUpItsCopies(t *testing.T) {
	b, err := newBench(nil)
	must(t, err)
	b.driver.cfg.Durable, b.driver.cfg.DiskBudget = false, func() int64 { return 0 }
	b.limits = delivery.Limits{Credit: 1, Total: 1 << 20, FirstWindow: 1} // a round trip for each piece
	for no := range byte(3) {
		b.addWorker(no + 1)
	}
	b.run(1)
	_, err = b.driver.Send(vnode.Range(0, 4), 0, nil, nil)
	must(t, err)
	b.run(5)

	// With two leaving, one has a shard that no node which stays has.
	leavers := []*Worker{b.workers[peer.ID{1}], b.workers[peer.ID{2}]}
	for _, w := range leavers {
		w.Leave(time.Minute)
	}
	hurried := false
	b.tamper = func(*benchFrame) {
		for _, w := range leavers {
			copying := func(p job.Packet) bool { return slices.Contains(shardTags, p.Tag) }
			if s := w.session; s != nil && s.cells == 0 && slices.ContainsFunc(s.bulk.Queue, copying) {
				if w.Hurry(); !s.bulk.Empty() {
					t.Fatal("the leaver goes on copying")
				}
				hurried = true
			}
		}
	}
	b.run(5)
	report := b.driver.Report()
	if !hurried || report.Recoveries > 0 || !report.Nodes[0].Left || !report.Nodes[1].Left || b.driver.latest.file == nil {
		t.Errorf("hurried is %v, and the report %+v (%v)", hurried, report, b.driver.Err())
	}
}

func TestASlowDiskHoldsUpNoCheckpointInMemory(t *testing.T) {
	b, err := newBench(nil)
	must(t, err)
	b.addWorker(1)
	b.addWorker(2)
	b.diskStalled = true
	for range 4 {
		b.run(1)
		_, err = b.driver.Send(vnode.Range(0, 4), 0, nil, nil)
		must(t, err)
		b.run(2)
	}
	if taken, counted := b.driver.schedule.Taken, b.driver.Report().Checkpoints; taken < 4 || counted != 0 {
		t.Errorf("%d checkpoints were taken, and %d count", taken, counted)
	}
	b.diskStalled = false
	if b.run(2); b.driver.base != b.driver.latest || b.driver.Report().Checkpoints != 2 {
		t.Errorf("want the first and the latest on disk, and the report is %+v", b.driver.Report())
	}
}

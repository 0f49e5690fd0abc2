package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// relayApp passes each message on round a ring, as often as its tag says, and then to the driver.
func relayApp(cells int, prioritized bool, send func(ctx cell.Context, to vnode.ID, tag int, data []byte)) cell.App {
	relay := counter{handle: func(_ *counter, ctx cell.Context, msg cell.Message) error {
		to := (msg.To + 1) % vnode.ID(cells)
		if msg.Tag == 0 {
			to = cell.Driver
		}
		send(ctx, to, msg.Tag-1, msg.Data)
		return nil
	}}
	return row(cells, 0, func(vnode.ID) cell.Cell {
		if prioritized {
			return &ranked{relay, func(*counter, cell.Message) int { return 1 }}
		}
		return new(relay)
	})
}

// relay has some 8-byte messages go round at once, for so many hops in all.
func (r *running) relay(messages, hops int) {
	for id := range vnode.ID(messages) {
		must(r.t, r.job.Send(r.t.Context(), id, hops/messages, make([]byte, 8)))
	}
	for range messages {
		_, err := r.job.Recv(r.t.Context())
		must(r.t, err)
	}
}

var noCheckpoints = cell.Options{CheckpointEvery: cell.Never}

func TestASmallMessageIsNotAllocated(t *testing.T) {
	const cells, hops = 4, 20_000
	var sets [cells]vnode.Set
	for id := range vnode.ID(cells) {
		sets[id] = vnode.Of(id)
	}
	multicast := func(ctx cell.Context, to vnode.ID, tag int, data []byte) {
		if to == cell.Driver {
			ctx.Send(to, tag, data)
		} else {
			ctx.Multicast(sets[to], tag, data)
		}
	}
	for name, app := range map[string]cell.App{
		"Send":      relayApp(cells, false, cell.Context.Send),
		"Multicast": relayApp(cells, false, multicast),
		"Priority":  relayApp(cells, true, cell.Context.Send),
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, app, func(t *testing.T, c *cluster) {
				r := c.startOn(c.add("a"), noCheckpoints, nil).await()
				// There is a slab of data for every 16 messages, and one of counters for every 64.
				if each := testing.AllocsPerRun(3, func() { r.relay(2, hops) }) / hops; each > 0.1 {
					t.Errorf("%.2f allocations for each message", each)
				}
				r.finish()
			})
		})
	}
}

// BenchmarkLocalMessage is the runtime's whole cost for a message between cells of one node.
func BenchmarkLocalMessage(b *testing.B) {
	for _, tc := range []struct {
		messages, workers int
		priority          bool
	}{{1, 1, false}, {64, 1, false}, {1, 1, true}, {64, 1, true}, {1, 2, false}, {64, 2, false}} {
		b.Run(fmt.Sprintf("messages=%d/workers=%d/priority=%t", tc.messages, tc.workers, tc.priority), func(b *testing.B) {
			c := &cluster{Cluster: clustertest.New(b), t: b, app: relayApp(64, tc.priority, cell.Context.Send)}
			r := c.startOn(c.add("a", workers(tc.workers)), noCheckpoints, nil).await()
			b.ReportAllocs()
			b.ResetTimer()
			r.relay(tc.messages, b.N)
			b.StopTimer()
			r.finish()
		})
	}
}

func TestAPriorityThatBlocksHoldsUpOnlyItsCell(t *testing.T) {
	var release chan struct{}
	app := row(2, 0, func(id vnode.ID) cell.Cell {
		return &ranked{counter{handle: tellCount}, func(*counter, cell.Message) int {
			if id == 0 {
				<-release
			}
			return 0
		}}
	})
	simulate(t, app, func(t *testing.T, c *cluster) {
		release = make(chan struct{}) // within simulated time
		a := c.add("a", workers(2))
		r := c.start(cell.Options{}, nil).await()
		for count := 1; count <= 3; count++ {
			must(t, r.job.Multicast(t.Context(), vnode.Range(0, 2), 0, nil))
			if msg, err := r.job.Recv(t.Context()); err != nil || msg.From != 1 || msg.Tag != count {
				t.Fatalf("got %+v (%v), want answer %d of cell 1", msg, err, count)
			}
			time.Sleep(time.Minute) // longer than it takes to find a silent node dead
		}
		var s inspect.Snapshot
		a.Inspect(t.Context(), inspect.Query{}, &s)
		if running := s.Workers[0].Running; len(running) != 1 || !running[0].Priority || running[0].Cell != 0 || running[0].AgeSeconds < 179 {
			t.Errorf("the worker is %+v", s.Workers[0])
		}
		close(release)
		must(t, r.job.Quiet(t.Context()))
		if report := r.finish(); report.Recoveries > 0 || report.Nodes[0].Tasks != 6 {
			t.Errorf("the report is %+v", report)
		}
	})
}

func TestAHandlerLearnsThatItsWorkIsOfNoUse(t *testing.T) {
	var waiting atomic.Int64
	app := row(2, 0, counting(func(_ *counter, ctx cell.Context, _ cell.Message) error {
		waiting.Add(1)
		<-tagging{ctx}.Done()
		waiting.Add(-1)
		return context.Cause(ctx)
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		a, b := c.add("a"), c.add("b")
		r := c.start(cell.Options{MinNodes: 2}, nil).await()
		must(t, r.job.Multicast(t.Context(), vnode.Range(0, 2), 0, nil))
		clustertest.Eventually(t, "both handlers run", func() bool { return waiting.Load() == 2 })
		b.kill() // which waits for its handler
		// a has one worker, and needs it to go on after the recovery.
		r.settles(map[string]int{"a": 2})
		clustertest.Eventually(t, "a handler runs again", func() bool { return r.progress.Load().Waiting == "" && waiting.Load() == 1 })
		if report := r.finish(); report.Recoveries != 1 {
			t.Errorf("the report is %+v", report)
		}
		wantClean(t, a)
	})
}

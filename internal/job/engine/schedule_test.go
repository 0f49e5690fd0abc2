package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// sleepOnce is a handler that takes as many seconds as its tag says.
func sleepOnce(_ *counter, _ cell.Context, msg cell.Message) error {
	time.Sleep(time.Duration(msg.Tag) * time.Second)
	return nil
}

// sleepOn goes on after that, a second at a time.
func sleepOn(c *counter, ctx cell.Context, msg cell.Message) error {
	ctx.Send(msg.To, 1, nil)
	return sleepOnce(c, ctx, msg)
}

func TestByDefaultCheckpointsAreRare(t *testing.T) {
	for cellBytes, want := range map[int64]int{mib: 2, 64 * mib: 0} {
		simulateRing(t, cellBytes, func(t *testing.T, c *ringTest) {
			c.addWorkers([]string{"a"}, memory(1<<40))
			report := c.run(cell.Options{}).succeeds()
			// The job takes just over a minute.
			if report.Checkpoints != want {
				t.Errorf("with cells of %d bytes, %d checkpoints in %v", cellBytes, report.Checkpoints, report.Elapsed)
			}
		})
	}
}

func TestTheDefaultInterval(t *testing.T) {
	for name, tc := range map[string]struct {
		cellBytes, memory int64 // of each node
		firstHandler      int
		badDisk           bool
		want, unsaved     int // in 140 s
	}{
		"is not stretched by a long handler":   {memory: mib, firstHandler: 45, want: 4},
		"holds in memory if the disk fails":    {memory: mib, badDisk: true, unsaved: 4},
		"allows for the copying between nodes": {cellBytes: 500e6, memory: 1 << 40, want: 3}, // the first after 62 s
		"and for the driver's one link":        {cellBytes: 500e6, memory: 750e6, want: 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, row(30, tc.cellBytes/10, counting(sleepOn)), func(t *testing.T, c *cluster) {
				for _, name := range abc {
					c.add(name, memory(tc.memory))
				}
				options := cell.Options{MinNodes: 3}
				if tc.badDisk {
					options.CheckpointDir = filepath.Join(t.TempDir(), "checkpoints")
				}
				r := c.start(options, nil).await()
				if tc.badDisk {
					must(t, os.Rename(options.CheckpointDir, options.CheckpointDir+".gone"))
				}
				must(t, r.job.Send(t.Context(), 0, tc.firstHandler, nil))
				must(t, r.job.Send(t.Context(), 1, 1, nil))
				time.Sleep(140 * time.Second)
				if got := r.finish(); got.Checkpoints != tc.want || got.Unsaved != tc.unsaved {
					t.Errorf("%d checkpoints and %d unsaved, want %d and %d", got.Checkpoints, got.Unsaved, tc.want, tc.unsaved)
				}
			})
		})
	}
}

func TestSteadyCrashesBringCheckpointsCloser(t *testing.T) {
	simulate(t, row(2, 128*mib, counting(sleepOn)), func(t *testing.T, c *cluster) {
		c.add("stable", memory(1<<40))
		n := c.add("first", memory(1<<40))
		r := c.start(cell.Options{MinNodes: 2}, nil).await()
		must(t, r.job.Multicast(t.Context(), vnode.Range(0, 2), 1, nil))
		for i := range 18 {
			time.Sleep(8 * time.Second)
			n.kill()
			time.Sleep(4 * time.Second)
			n = c.add(fmt.Sprint("n", i), memory(1<<40))
		}
		if report := r.finish(); report.Checkpoints < report.Recoveries/2 {
			t.Errorf("%d checkpoints for %d recoveries", report.Checkpoints, report.Recoveries)
		}
	})
}

func TestCheckpointsDoNotLetUnreadOutputGrow(t *testing.T) {
	var made atomic.Int64
	piece := make([]byte, mib)
	app := row(2, 0, counting(func(c *counter, ctx cell.Context, msg cell.Message) error {
		if msg.To == 0 {
			time.Sleep(100 * time.Millisecond)
			made.Add(1)
			ctx.Send(cell.Driver, 0, piece)
			ctx.Send(0, 0, nil)
		}
		return sleepOnce(c, ctx, msg)
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		r := c.startOn(c.add("a", workers(2)), often, nil).await()
		must(t, r.job.Send(t.Context(), 0, 0, nil))
		must(t, r.job.Send(t.Context(), 1, 30, nil)) // which keeps the first cut open
		time.Sleep(time.Minute)
		// A cut takes in what was waiting, and an outbox's worth more.
		if n := made.Load(); n > 2*(32+9)+32 {
			t.Errorf("%d MiB of output wait", n)
		}
		for range 100 {
			_, err := r.job.Recv(t.Context())
			must(t, err)
		}
		r.finish()
	})
}

func TestALongHandlerHoldsUpOnlyItsOwnNodesLeave(t *testing.T) {
	for name, before := range map[string]func(*cluster, *node){
		"a checkpoint waits for it": func(*cluster, *node) { time.Sleep(2 * time.Second) },
		"a joiner does":             func(c *cluster, _ *node) { c.add("joiner", workers(20)) },
		"its node's leave does":     func(_ *cluster, n *node) { go n.leaveWithin(2 * time.Minute) }, //nolint:errcheck // a recovery would tell
	} {
		for _, cells := range []int{1, 6} {
			t.Run(fmt.Sprint(name, ", cells: ", cells), func(t *testing.T) {
				simulate(t, row(cells, 0, counting(sleepOnce)), func(t *testing.T, c *cluster) {
					a := c.add("a")
					r := c.start(cell.Options{CheckpointEvery: 3 * time.Second}, nil).await()
					b := c.add("b")
					c.add("c")
					must(t, r.job.Send(t.Context(), 0, 0, nil))
					r.takesCheckpoint()
					must(t, r.job.Multicast(t.Context(), vnode.Range(0, vnode.ID(cells)), 0, nil))
					must(t, r.job.Send(t.Context(), 0, 60, nil))
					time.Sleep(time.Second)
					if a.handlers() != 1 {
						t.Fatal("the scenario needs cell 0 on a")
					}
					before(c, a)
					time.Sleep(time.Second)
					must(t, b.leaveWithin(25*time.Second))
					must(t, r.job.Quiet(t.Context()))
					if report := r.finish(); report.Recoveries > 0 {
						t.Errorf("the report is %+v", report)
					}
				})
			})
		}
	}
}

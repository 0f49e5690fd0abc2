package engine

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/job/cellexec"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

var abc = []string{"a", "b", "c"}

// oneInterval is more handlers than a few nodes run between two checkpoints.
const oneInterval = 150

func TestAKilledWorkerCostsOnlyTheWorkSinceTheCheckpoint(t *testing.T) {
	for _, victim := range abc {
		t.Run(victim, func(t *testing.T) {
			simulateRing(t, mib, func(t *testing.T, c *ringTest) {
				c.keepInMemory()
				c.addWorkers(abc)
				r := c.run(often)
				c.nodes[victim].kill()
				killed := time.Now()
				r.takesCheckpoint()
				if took := time.Since(killed); took > 10*time.Second {
					t.Errorf("the next checkpoint came after %v", took)
				}
				report := r.succeeds()
				if wantNodes(t, report, "", victim); report.Recoveries != 1 {
					t.Errorf("%d recoveries, want 1", report.Recoveries)
				}
				c.wantRedone(t, oneInterval)
				wantClean(t, c.first, c.nodes["a"], c.nodes["b"], c.nodes["c"])
			})
		})
	}
}

func TestWithoutACheckpointTheJobGoesBackToItsInput(t *testing.T) {
	simulateRing(t, 0, func(t *testing.T, c *ringTest) {
		c.addWorkers(abc)
		r := c.run(cell.Options{CheckpointEvery: cell.Never})
		c.nodes["b"].kill()
		if report := r.succeeds(); report.Recoveries != 1 || report.Checkpoints != 0 {
			t.Errorf("the report is %+v", report)
		}
	})
}

func TestAWorkerMayDieAtAnyMoment(t *testing.T) {
	join := func(c *ringTest) { c.addWorkers([]string{"d"}) }
	for _, tc := range []struct {
		moment, method string
		setOff         func(*ringTest)
		victims        string
	}{
		{"a joiner's cells are encoded", "AppendBinary", join, "ad"},
		{"a joiner's cells are decoded", "UnmarshalBinary", join, "ad"},
		{"a hands over", "AppendBinary", func(c *ringTest) { go c.nodes["a"].leave() }, "abc"}, //nolint:errcheck // it may be killed
		{"cells are saved", "AppendBinary", func(*ringTest) {}, "ab"},
		{"cells are restored", "UnmarshalBinary", func(c *ringTest) { c.nodes["c"].kill() }, "ab"},
	} {
		for victim := range strings.SplitSeq(tc.victims, "") {
			t.Run(victim+" while "+tc.moment, func(t *testing.T) {
				simulateRing(t, mib, func(t *testing.T, c *ringTest) {
					c.addWorkers(abc)
					r := c.run(often)
					c.catchIn(t, tc.method, func() { tc.setOff(c) })
					c.nodes[victim].kill()
					if report := r.succeeds(); report.Recoveries == 0 {
						t.Error("the job did not recover")
					}
				})
			})
		}
	}
}

func TestAWorkerMayDieWhileTheCellsAreMade(t *testing.T) {
	simulateRing(t, 0, func(t *testing.T, c *ringTest) {
		c.addWorkers(abc)
		var r *running
		c.catchIn(t, "New", func() { r = c.start(cell.Options{MinNodes: 3}, driveRing(1)) })
		c.nodes["a"].kill()
		wantNodes(t, r.succeeds(), "", "a")
	})
}

func TestAWholeZoneMayDie(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.keepInMemory()
		c.addWorkers([]string{"a", "b", "c"}, zone("spot"))
		c.addWorkers([]string{"d"}, zone("office"))
		r := c.run(often)
		for _, name := range abc {
			c.nodes[name].kill()
		}
		wantNodes(t, r.succeeds(), "", "abc")
		c.wantRedone(t, oneInterval)
	})
}

func TestBothHoldersOfAShardMayDie(t *testing.T) {
	for _, dir := range []string{"", t.TempDir()} {
		simulateRing(t, mib, func(t *testing.T, c *ringTest) {
			c.addWorkers(abc)
			r := c.run(cell.Options{CheckpointEvery: time.Second, CheckpointDir: dir})
			c.nodes["a"].kill()
			c.nodes["b"].kill()
			wantNodes(t, r.succeeds(), "", "ab")
			c.wantRedone(t, oneInterval)
		})
	}
}

func TestLostCopiesAreReplaced(t *testing.T) {
	for name, remove := range map[string]func(*testing.T, *node){
		"after a crash": func(_ *testing.T, n *node) { n.kill() },
		"by a leaver":   func(t *testing.T, n *node) { must(t, n.leave()) },
	} {
		t.Run(name, func(t *testing.T) {
			simulateRing(t, mib, func(t *testing.T, c *ringTest) {
				c.keepInMemory()
				c.addWorkers([]string{"a", "b", "c", "d"})
				r := c.run(cell.Options{CheckpointEvery: 5 * time.Second})
				atCheckpoint := c.handled.Load()
				// Of any three nodes, two had the same shard.
				remove(t, c.nodes["a"])
				r.settles(map[string]int{"a": 0})
				c.reach(t, 2*ringCells)
				remove(t, c.nodes["b"])
				r.settles(map[string]int{"b": 0})
				c.reach(t, 2*ringCells)
				c.nodes["c"].kill()
				if taken := r.progress.Load().Checkpoints; taken != 1 {
					t.Fatalf("the scenario needs one checkpoint, and had %d", taken)
				}
				r.succeeds()
				c.wantRedone(t, atCheckpoint-1)
			})
		})
	}
}

func TestTheOnlyWorkerMayDie(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.addWorkers([]string{"a"})
		r := c.run(often)
		c.nodes["a"].kill()
		r.waitsFor("a node with workers; the job is parked: node a failed")
		c.addWorkers([]string{"b"})
		r.succeeds()
		c.wantRedone(t, oneInterval)
	})
}

func TestCheckpointsGoToDiskWhereMemoryIsShort(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.addWorkers(abc, roomFor(6))
		r := c.run(often)
		c.nodes["a"].kill()
		r.succeeds()
		c.wantRedone(t, oneInterval)
	})
}

func TestOnlyTheDriversSideOfAPartitionGoesOn(t *testing.T) {
	for name, part := range map[string]func(*ringTest, string, string){
		"cut":     func(c *ringTest, a, b string) { c.Cut(a, b) },
		"stalled": func(c *ringTest, a, b string) { c.Stall(a, b) },
	} {
		t.Run(name, func(t *testing.T) {
			simulateRing(t, mib, func(t *testing.T, c *ringTest) {
				far := []string{"b", "c", "d"}
				c.addWorkers([]string{"a"}, zone("near"))
				c.addWorkers(far, zone("far"))
				r := c.run(often)
				across := func(f func(*ringTest, string, string)) {
					for _, name := range far {
						f(c, "driver", name)
						f(c, "a", name)
					}
				}
				across(part)
				r.settles(map[string]int{"a": ringCells})
				for _, name := range far {
					clustertest.Eventually(t, name+" has stopped work", func() bool { return len(c.nodes[name].Jobs()) == 0 })
				}
				c.reach(t, 100)
				across(func(c *ringTest, a, b string) { c.Heal(a, b) })
				r.settles(map[string]int{"a": 3, "b": 3, "c": 3, "d": 3})
				wantNodes(t, r.succeeds(), "", "")
				c.wantRedone(t, oneInterval)
			})
		})
	}
}

func TestWorkersKeepTheirCopiesForADriverThatIsCutOff(t *testing.T) {
	for away, kept := range map[time.Duration]bool{time.Minute: true, cellexec.Grace + 10*time.Second: false} {
		simulateRing(t, mib, func(t *testing.T, c *ringTest) {
			c.keepInMemory()
			c.addWorkers(abc)
			r := c.run(often)
			for _, name := range abc {
				c.Cut("driver", name)
			}
			time.Sleep(away)
			for _, name := range abc {
				if n := c.nodes[name]; len(n.Jobs()) > 0 || n.memoryTaken() > 0 != kept {
					t.Errorf("after %v, %s has %d jobs and %d bytes", away, name, len(n.Jobs()), n.memoryTaken())
				}
				c.Heal("driver", name)
			}
			if r.succeeds(); kept {
				c.wantRedone(t, 3*oneInterval) // they worked on until they knew
			}
		})
	}
}

func TestAJobParksUntilThereIsRoom(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.addWorkers([]string{"a", "b"}, roomFor(8))
		r := c.run(cell.Options{CheckpointEvery: cell.Never})
		must(t, c.nodes["a"].leave())
		r.waitsFor("4.0 MiB more memory; the job is parked")
		must(t, c.nodes["b"].leave())
		r.waitsFor("a node with workers; the job is parked")
		c.addWorkers([]string{"c", "d", "e"}, roomFor(4))
		report := r.succeeds()
		if wantNodes(t, report, "ab", ""); report.Recoveries != 0 {
			t.Errorf("%d recoveries, want none", report.Recoveries)
		}
		c.wantRedone(t, ringCells)
	})
}

func TestALeaveThatRunsOutOfTimeIsACrash(t *testing.T) {
	simulateRing(t, mib, func(t *testing.T, c *ringTest) {
		c.addWorkers(abc)
		r := c.run(often)
		left := make(chan error)
		c.catchIn(t, "AppendBinary", func() { go func() { left <- c.nodes["a"].leaveWithin(500 * time.Millisecond) }() })
		if waiting := c.nodes["a"].Waiting(); len(waiting) != 1 || !strings.Contains(waiting[0], "hand-over of 4 cell(s)") {
			t.Errorf("the leave waits for %q", waiting)
		}
		wantError(t, <-left, context.DeadlineExceeded, "hand-over of 4 cell(s)", "recovers")
		gaveUp := time.Now()
		clustertest.Eventually(t, "the job recovers", func() bool { return r.progress.Load().Recoveries == 1 })
		if took := time.Since(gaveUp); took > time.Second {
			t.Errorf("the driver took %v to find out", took)
		}
		wantNodes(t, r.succeeds(), "", "a")
	})
}

func TestOutputThatIsNotRepeatedFailsTheJob(t *testing.T) {
	for name, handle := range map[string]func(ctx cell.Context, run int64){
		"other": func(ctx cell.Context, run int64) { ctx.Send(cell.Driver, int(run), nil) },
		"none": func(ctx cell.Context, run int64) {
			if run == 1 {
				ctx.Send(cell.Driver, 0, nil)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			var runs atomic.Int64
			app := row(1, 0, counting(func(_ *counter, ctx cell.Context, _ cell.Message) error {
				handle(ctx, runs.Add(1))
				return nil
			}))
			simulate(t, app, func(t *testing.T, c *cluster) {
				a := c.add("a")
				r := c.start(cell.Options{}, nil).await()
				must(t, poke(t.Context(), r.job))
				_, err := r.job.Recv(t.Context())
				must(t, err)
				c.add("b")
				a.kill()
				r.fails(cell.ErrNodeLost, "cell 0 did not send the driver the same messages", "global variable")
			})
		})
	}
}

func TestAJobThatKillsItsNodesIsGivenUp(t *testing.T) {
	var deadly chan struct{}
	app := row(1, 0, func(vnode.ID) cell.Cell {
		return &counter{handle: func(*counter, cell.Context, cell.Message) error { deadly <- struct{}{}; return nil }}
	})
	simulate(t, app, func(t *testing.T, c *cluster) {
		deadly = make(chan struct{}, 1)
		r := c.start(cell.Options{CheckpointEvery: cell.Never}, pokeAndWait)
		for i := range 17 {
			n := c.add(fmt.Sprint("n", i))
			<-deadly
			n.kill()
		}
		r.fails(cell.ErrNodeLost, "n16 failed", "16 times")
	})
}

func TestDriveMayReturnDuringAReplayThatCannotEnd(t *testing.T) {
	var runs atomic.Int64
	var gate chan struct{}
	app := row(3, 0, counting(func(_ *counter, ctx cell.Context, msg cell.Message) error {
		if msg.To == 1 || runs.Add(1) == 2 {
			<-gate
		}
		ctx.Send(cell.Driver, 0, nil)
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		gate = make(chan struct{})
		nodes := map[string]*node{"a": c.add("a"), "b": c.add("b"), "c": c.add("c")}
		r := c.start(cell.Options{MinNodes: 3, CheckpointEvery: cell.Never}, nil).await()
		must(t, r.job.Multicast(t.Context(), vnode.Range(0, 2), 0, nil))
		_, err := r.job.Recv(t.Context())
		must(t, err)
		time.Sleep(time.Second)
		var home *node // of cell 0
		for _, n := range r.progress.Load().Nodes {
			if n.Tasks == 1 {
				home = nodes[n.Name]
			} else if nodes[n.Name].handlers() == 0 {
				nodes[n.Name].kill()
			}
		}
		clustertest.Eventually(t, "cell 0 repeats its handler", func() bool { return runs.Load() == 2 })
		home.Kill()
		close(r.end)
		time.Sleep(100 * time.Millisecond)
		close(gate) // cell 1 has new output
		r.succeeds()
	})
}

func TestANodeThatNeverCameBackFromARecoveryHasFailed(t *testing.T) {
	simulate(t, row(3, 0, counting(tellCount)), func(t *testing.T, c *cluster) {
		a, b, _ := c.add("a"), c.add("b"), c.add("c")
		r := c.start(cell.Options{MinNodes: 3}, nil).await()
		a.kill()
		time.Sleep(3 * time.Second)
		b.kill() // the job ends before its time is up
		r.checkCounts(3, 1)
		wantNodes(t, r.finish(), "", "ab")
	})
}

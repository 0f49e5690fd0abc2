package engine

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// roomFor is the memory of a node that can hold so many cells of 1 MiB, and the
// overhead of a small job.
func roomFor(cells int64) func(*Config) { return memory(cells*mib + mib - 1) }

func leaveTogether(t *testing.T, nodes ...*node) (wait func()) {
	var wg sync.WaitGroup
	for _, n := range nodes {
		wg.Go(func() {
			if err := n.leave(); err != nil {
				t.Errorf("%s leaves: %v", n.Name, err)
			}
		})
	}
	t.Cleanup(wg.Wait)
	return wg.Wait
}

func TestJoinersGetTheirShare(t *testing.T) {
	noWork := func(vnode.ID) cell.Cost { return cell.Cost{Bytes: 1} }
	for name, cost := range map[string]func(vnode.ID) cell.Cost{"no costs": nil, "sizes only": noWork} {
		t.Run(name, func(t *testing.T) {
			app := appOf(cell.Plan{Rows: 4, Cols: 6, New: counting(tellCount), Cost: cost})
			simulate(t, app, func(t *testing.T, c *cluster) {
				c.add("a")
				r := c.start(cell.Options{}, nil).await()
				r.checkCounts(24, 1)
				c.add("b", workers(3))
				r.settles(map[string]int{"a": 6, "b": 18})
				r.checkCounts(24, 2)
				if moves := r.finish().Moves; moves != 18 {
					t.Errorf("%d moves, want 18", moves)
				}
			})
		})
	}
}

func TestNoBalanceMovesOnlyALeaversCells(t *testing.T) {
	simulate(t, row(600, 0, counting(tellCount)), func(t *testing.T, c *cluster) {
		a := c.add("a")
		r := c.start(cell.Options{NoBalance: true}, nil).await()
		r.checkCounts(600, 1)
		c.add("b")
		time.Sleep(time.Second)
		r.settles(map[string]int{"a": 600, "b": 0})
		must(t, a.leave())
		r.checkCounts(600, 2)
	})
}

func TestSevenOfEightLeaveAtOnce(t *testing.T) {
	simulate(t, row(32, 0, counting(tellCount)), func(t *testing.T, c *cluster) {
		var nodes []*node
		for i := range 8 {
			nodes = append(nodes, c.add(fmt.Sprint("n", i)))
		}
		r := c.start(cell.Options{MinNodes: 8}, nil).await()
		r.checkCounts(32, 1)
		wait := leaveTogether(t, nodes[:7]...)
		r.checkCounts(32, 2)
		wait()
		r.settles(map[string]int{"n7": 32})
		r.checkCounts(32, 3)
		r.finish()
	})
}

func TestALeaverHandsOnUnreadOutput(t *testing.T) {
	simulate(t, row(1, 0, counting(tellCount)), func(t *testing.T, c *cluster) {
		a := c.add("a")
		r := c.start(cell.Options{}, nil).await()
		for range 1000 {
			must(t, r.job.Send(t.Context(), 0, 0, nil))
		}
		c.add("b")
		must(t, a.leave())
		for count := 1; count <= 1000; count++ {
			if msg, err := r.job.Recv(t.Context()); err != nil || msg.Tag != count {
				t.Fatalf("got %d (%v), want %d", msg.Tag, err, count)
			}
		}
	})
}

func TestANodeMayLeaveAtAnyStageOfTheStart(t *testing.T) {
	for _, stage := range []string{"invitation", "Plan", "waiting", "New"} {
		t.Run(stage, func(t *testing.T) {
			var reached atomic.Bool
			slow := func(at string) error {
				if at == stage && !reached.Swap(true) {
					time.Sleep(2 * time.Second)
				}
				return nil
			}
			slowApp := cell.App{Name: "test", Plan: func(params []byte) (cell.Plan, error) {
				_ = slow("Plan")
				return hooked(4, slow).Plan(params)
			}}
			simulate(t, row(4, mib, counting(tellCount)), func(t *testing.T, c *cluster) {
				a := c.add("a", apps(slowApp))
				if stage == "New" {
					c.add("b")
				}
				r := c.start(cell.Options{MinNodes: 2}, nil)
				switch stage {
				case "waiting":
					r.waitsFor("1 of 2")
				case "Plan", "New":
					clustertest.Eventually(t, stage+" runs", reached.Load)
				}
				must(t, a.leave())
				c.add("c")
				c.add("d")
				r.await().checkCounts(4, 1)
				r.finish()
			})
		})
	}
}

func TestATakerThatBeginsToLeaveGetsNoMore(t *testing.T) {
	var encoding atomic.Bool
	app := hooked(4, func(method string) error {
		if method == "AppendBinary" && !encoding.Swap(true) {
			time.Sleep(time.Second)
		}
		return nil
	})
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		r := c.start(cell.Options{}, nil).await()
		b := c.add("b")
		clustertest.Eventually(t, "a move has begun", encoding.Load)
		wait := leaveTogether(t, b)
		r.checkCounts(4, 1)
		wait()
		if moves := r.finish().Moves; moves != 0 {
			t.Errorf("%d moves, want none", moves)
		}
	})
}

func TestTheStartDoesNotWaitForAStraggler(t *testing.T) {
	app := row(4, 0, counting(tellCount))
	slow := cell.App{Name: app.Name, Plan: func(params []byte) (cell.Plan, error) {
		time.Sleep(5 * time.Second)
		return app.Plan(params)
	}}
	simulate(t, app, func(_ *testing.T, c *cluster) {
		c.add("a")
		c.add("slow", apps(slow))
		r := c.start(cell.Options{}, nil).await()
		r.settles(map[string]int{"a": 4})
		r.settles(map[string]int{"a": 2, "slow": 2})
	})
}

func TestAJobThatCannotFitIsRefusedBeforeAnyCellExists(t *testing.T) {
	app := hooked(8, func(method string) error { panic(method + " was called") })
	simulate(t, app, func(t *testing.T, c *cluster) {
		a, b := c.add("a", memory(4*mib)), c.add("b", memory(4*mib))
		c.start(cell.Options{}, poke).fails(cell.ErrMemory, "needs 9.0 MiB", "have 8.0 MiB", "--memory")
		wantClean(t, a, b)
	})
}

func TestNodesGetNoMoreThanTheirMemoryHolds(t *testing.T) {
	simulate(t, row(12, mib, counting(tellCount)), func(_ *testing.T, c *cluster) {
		c.add("small", workers(8), roomFor(2))
		c.add("large")
		r := c.start(cell.Options{}, nil).await()
		r.settles(map[string]int{"small": 2, "large": 10})
		c.add("late", workers(8), roomFor(3))
		r.settles(map[string]int{"small": 2, "large": 7, "late": 3})
		r.checkCounts(12, 1)
	})
}

func TestJobsTakeTurnsForMemory(t *testing.T) {
	var open, most atomic.Int64
	app := hooked(6, func(method string) error {
		if n := open.Add(map[string]int64{"New": 1, "Close": -1}[method]); n > 6 {
			most.Store(n)
		}
		return nil
	})
	simulate(t, app, func(t *testing.T, c *cluster) {
		a, b := c.add("a", roomFor(3)), c.add("b", roomFor(3))
		c.Converge()
		holder := c.start(cell.Options{}, nil).await()
		var rivals []*running
		for _, n := range []*node{c.first, a, b} {
			r := c.startOn(n, cell.Options{}, poke)
			r.waitsFor("memory that other jobs hold")
			rivals = append(rivals, r)
		}
		holder.finish()
		for _, r := range rivals {
			r.succeeds()
		}
		if n := most.Load(); n > 0 {
			t.Errorf("%d cells existed at once, with memory for 6", n)
		}
		wantClean(t, a, b)
	})
}

func TestAJobSpreadsIntoMemoryThatAnotherFrees(t *testing.T) {
	simulate(t, row(4, mib, counting(nil)), func(_ *testing.T, c *cluster) {
		c.add("small", roomFor(4))
		holder := c.start(cell.Options{NoBalance: true}, nil).await()
		c.add("large")
		r := c.start(cell.Options{}, nil).await()
		r.settles(map[string]int{"small": 0, "large": 4})
		holder.finish()
		r.settles(map[string]int{"small": 2, "large": 2})
	})
}

func TestAnotherJobsEndMovesNothingWhereMemoryIsAmple(t *testing.T) {
	app := row(8, mib, func(vnode.ID) cell.Cell {
		return &costed{cost: func(uint64) cell.Cost { return cell.Cost{Bytes: mib} }}
	})
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		c.add("b")
		other, r := c.start(cell.Options{}, nil).await(), c.start(cell.Options{}, nil).await()
		must(t, r.job.Multicast(t.Context(), vnode.Range(0, 4), 0, nil))
		must(t, r.job.Quiet(t.Context()))
		other.finish()
		time.Sleep(time.Second)
		if moves := r.finish().Moves; moves != 0 {
			t.Errorf("%d moves, want none", moves)
		}
	})
}

func TestOutgrowingTheMemoryFailsTheJob(t *testing.T) {
	for want, newCell := range map[string]func(vnode.ID) cell.Cell{
		"cells take 64 MiB": func(vnode.ID) cell.Cell {
			return &costed{cost: func(uint64) cell.Cost { return cell.Cost{Bytes: 64 * mib} }}
		},
		"unhandled messages 4.0 MiB": counting(func(_ *counter, ctx cell.Context, _ cell.Message) error {
			ctx.Send(0, 0, make([]byte, mib))
			ctx.Send(0, 0, make([]byte, mib))
			return nil
		}),
	} {
		t.Run(want, func(t *testing.T) {
			simulate(t, row(1, 0, newCell), func(t *testing.T, c *cluster) {
				a := c.add("a", memory(4*mib))
				c.start(cell.Options{}, poke).fails(cell.ErrMemory, "node a", want)
				wantClean(t, a)
			})
		})
	}
}

// padded is a counter that is larger than it tells.
type padded struct{ counter }

func (p *padded) AppendBinary(b []byte) ([]byte, error) {
	if len(b) > 9*mib {
		return nil, fmt.Errorf("the batch already has %d bytes", len(b))
	}
	b, err := p.counter.AppendBinary(b)
	return append(b, make([]byte, 3*mib)...), err
}

func TestBatchesGoByTheCellsRealSize(t *testing.T) {
	simulate(t, row(7, 0, func(vnode.ID) cell.Cell { return &padded{counter{handle: tellCount}} }), func(t *testing.T, c *cluster) {
		a := c.add("a")
		r := c.start(cell.Options{NoBalance: true}, nil).await()
		r.checkCounts(7, 1)
		c.add("b")
		must(t, a.leave())
		r.checkCounts(7, 2)
		if moves := r.finish().Moves; moves != 7 {
			t.Errorf("%d moves, want 7", moves)
		}
	})
}

func TestAJobIsRefusedTheMemoryThatOtherNodesOnTheMachineHave(t *testing.T) {
	simulate(t, row(4, mib, counting(tellCount)), func(t *testing.T, c *cluster) {
		var withheld atomic.Int64
		c.add("a", memory(8*mib), func(cfg *Config) {
			cfg.Withheld = func() int64 {
				for range 10_000 { // the count is slow, and no job may overtake it
					runtime.Gosched()
				}
				return withheld.Load()
			}
		})
		withheld.Store(4 * mib)
		c.start(cell.Options{}, poke).fails(cell.ErrMemory, "have 4.0 MiB")
		withheld.Store(0)
		c.start(cell.Options{}, nil).await().finish()
	})
}

func TestTheBudgetFollowsOtherNodesOnTheMachine(t *testing.T) {
	simulate(t, row(4, mib, counting(tellCount)), func(t *testing.T, c *cluster) {
		var withheld atomic.Int64
		a := c.add("a", memory(8*mib), func(cfg *Config) { cfg.Withheld = withheld.Load })
		withheld.Store(3 * mib)
		_, end := a.OpenLease(func(arbiter.CoreGrant) {}, func() {})
		defer end()
		atStart := a.Memory().Total()
		withheld.Store(mib)
		time.Sleep(recountEvery + time.Second)
		if later := a.Memory().Total(); atStart != 5*mib || later != 7*mib {
			t.Errorf("a job of tasks has %d bytes at its start and %d later, want 5 and 7 MiB", atStart, later)
		}
	})
}

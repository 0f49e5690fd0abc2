package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// childOf has a node ask another for its cores and memory, as a program's process does.
func (c *cluster) childOf(host *node) func(*Config) {
	return func(cfg *Config) {
		cfg.Parent, cfg.Workers, cfg.Memory = &ArbiterConn{}, host.cfg.Workers, host.cfg.Memory
		c.t.Cleanup(host.Lend(cfg.Parent))
	}
}

// wantJob waits until the cluster's driver shows its only job in a state.
func (c *cluster) wantJob(state, waiting string) (job inspect.Job) {
	c.t.Helper()
	clustertest.Eventually(c.t, "the job is "+state, func() bool {
		var s inspect.Snapshot
		if c.first.Inspect(c.t.Context(), inspect.Query{}, &s); len(s.Drives) == 1 {
			job = s.Drives[0]
		}
		return job.State == state && job.Waiting == waiting
	})
	return job
}

// looping is an app whose cells work for ever once they have had a message. It counts their handlers by its tag.
func looping(cells int, handled *[2]atomic.Int64) cell.App {
	return row(cells, 0, counting(func(_ *counter, ctx cell.Context, msg cell.Message) error {
		time.Sleep(10 * time.Millisecond)
		handled[msg.Tag].Add(1)
		ctx.Send(msg.To, msg.Tag, nil)
		return nil
	}))
}

func TestAPausedJobStartsNoHandlerAndStillMoves(t *testing.T) {
	var handled [2]atomic.Int64
	simulate(t, looping(4, &handled), func(t *testing.T, c *cluster) {
		a := c.add("a")
		r := c.start(cell.Options{}, nil).await()
		must(t, r.job.Multicast(t.Context(), vnode.Range(0, 4), 0, nil))
		id := c.wantJob(inspect.Running, "").ID
		c.first.Pause(id, true)
		c.wantJob(inspect.Paused, inspect.ForResume)
		time.Sleep(time.Second)
		before := handled[0].Load()

		c.add("b")
		must(t, a.leave())
		r.settles(map[string]int{"b": 4})
		if time.Sleep(time.Minute); handled[0].Load() != before {
			t.Errorf("%d handlers ran during the pause", handled[0].Load()-before)
		}
		c.first.Pause(id, false)
		clustertest.Eventually(t, "the job goes on", func() bool { return handled[0].Load() > before })
		r.finish()
	})
}

func TestAJobThatIsPausedFromItsStartTakesNoMemory(t *testing.T) {
	simulate(t, row(2, mib, counting(nil)), func(t *testing.T, c *cluster) {
		a := c.add("a")
		c.first.PauseAll(true)
		r := c.start(cell.Options{}, poke)
		c.wantJob(inspect.Paused, inspect.ForResume)
		if time.Sleep(time.Minute); a.Held() != 0 {
			t.Errorf("it holds %d bytes", a.Held())
		}
		c.first.PauseAll(false)
		r.succeeds()
	})
}

func TestAHigherPriorityTakesTheCoresAtTheNextHandler(t *testing.T) {
	var handled [2]atomic.Int64
	simulate(t, looping(2, &handled), func(t *testing.T, c *cluster) {
		a := c.add("a", workers(2))
		low, high := c.start(cell.Options{}, nil).await(), c.startOn(a, cell.Options{Priority: 1}, nil).await()
		must(t, low.job.Multicast(t.Context(), vnode.Range(0, 2), 0, nil))
		time.Sleep(time.Second + time.Millisecond)
		before := handled[0].Load()
		must(t, high.job.Multicast(t.Context(), vnode.Range(0, 2), 1, nil))
		if time.Sleep(time.Second); handled[0].Load() != before+2 || handled[1].Load() != 2*99 {
			t.Errorf("the low job has run %d more handlers, and the high one %d", handled[0].Load()-before, handled[1].Load())
		}
		c.wantJob(inspect.Running, "cores that a job of higher priority has")
		high.finish()
		c.wantJob(inspect.Running, "")
		low.finish()
	})
}

func TestQueuedJobsStartByPriorityAndThenAge(t *testing.T) {
	simulate(t, row(6, mib, counting(nil)), func(t *testing.T, c *cluster) {
		a, b := c.add("a", roomFor(3)), c.add("b", roomFor(3))
		c.Converge()
		holder := c.start(cell.Options{}, nil).await()
		held := a.Held() + b.Held()
		var mu sync.Mutex
		var started []int
		var queued []*running
		for i, priority := range []int{0, -1, 0, 5, 0, 0, 0, 0, 0} {
			r := c.start(cell.Options{Priority: priority}, func(context.Context, cell.Job) error {
				mu.Lock()
				defer mu.Unlock()
				started = append(started, i)
				return nil
			})
			r.waitsFor("memory that other jobs hold")
			queued = append(queued, r)
		}
		if more := a.Held() + b.Held() - held; more != 0 {
			t.Errorf("the queued jobs hold %d bytes", more)
		}
		holder.finish()
		for _, r := range queued {
			r.succeeds()
		}
		if want := []int{3, 0, 2, 4, 5, 6, 7, 8, 1}; !slices.Equal(started, want) {
			t.Errorf("the jobs started in the order %v, want %v", started, want)
		}
	})
}

func TestAQueuedJobThatFitsPassesOneThatDoesNot(t *testing.T) {
	simulate(t, cell.App{}, func(t *testing.T, c *cluster) {
		a := c.add("a", memory(11*mib))
		start := func(cells, priority int) *running {
			c.app = row(cells, mib, counting(nil))
			return c.startOn(a, cell.Options{Priority: priority}, nil)
		}
		stays, ends := start(4, 0).await(), start(4, 0).await()
		large, small := start(8, 1), start(4, 0)
		large.waitsFor("memory that other jobs hold")
		small.waitsFor("memory that other jobs hold")
		ends.finish()
		small.await().finish()
		stays.finish()
		large.await().finish()
		wantClean(t, a)
	})
}

func TestJobsInTheChildrenOfTwoHostsDoNotEachKeepAHalf(t *testing.T) {
	var open, most atomic.Int64
	app := hooked(6, func(method string) error {
		if n := open.Add(map[string]int64{"New": 1, "Close": -1}[method]); n > 6 {
			most.Store(n)
		}
		return nil
	})
	simulate(t, app, func(t *testing.T, c *cluster) {
		a, b := c.add("a", roomFor(3)), c.add("b", roomFor(3))
		var programs [][2]*node
		for _, name := range []string{"1", "2", "3"} {
			programs = append(programs, [2]*node{c.add("a"+name, c.childOf(a)), c.add("b"+name, c.childOf(b))})
		}
		c.Converge()
		var wg sync.WaitGroup
		for _, p := range programs {
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if _, err := p[0].RunWith(ctx, cell.Spec{App: app, Drive: poke}, RunOptions{Only: []peer.ID{p[0].Net.ID(), p[1].Net.ID()}}); err != nil {
					t.Error(err)
				}
			})
		}
		if wg.Wait(); most.Load() > 0 {
			t.Errorf("%d cells existed at once, with memory for 6", most.Load())
		}
		wantClean(t, a, b)
	})
}

func TestAChildGoesOnIfItsHostDoesNotAnswer(t *testing.T) {
	simulate(t, row(2, mib, counting(tellCount)), func(_ *testing.T, c *cluster) {
		c.add("orphan", func(cfg *Config) { cfg.Parent = &ArbiterConn{} })
		r := c.start(cell.Options{}, nil).await()
		r.checkCounts(2, 1)
		r.finish()
	})
}

var steppers = row(stepperCells, mib, func(vnode.ID) cell.Cell {
	return &stepper{stepTime: func() time.Duration { return stepWork }}
})

func TestTimeSlicesDoNotMakeANodeSeemSlow(t *testing.T) {
	simulate(t, steppers, func(t *testing.T, c *cluster) {
		c.add("a")
		c.add("b")
		jobs := []*running{c.start(cell.Options{MinNodes: 2}, stepAll), c.start(cell.Options{MinNodes: 2}, stepAll)}
		// Near the end, one slice more or less of work in a report is enough to move a few cells.
		time.Sleep(stepperTime / 2)
		var s inspect.Snapshot
		if c.first.Inspect(t.Context(), inspect.Query{}, &s); s.Drives[0].Moves+s.Drives[1].Moves > 0 {
			t.Errorf("halfway through, the jobs have moved %d and %d cells", s.Drives[0].Moves, s.Drives[1].Moves)
		}
		for _, r := range jobs {
			if took := r.succeeds().Elapsed; took < stepperTime*95/100 || took > stepperTime*104/100 {
				t.Errorf("a job took %v, want %v", took, stepperTime)
			}
		}
	})
}

func TestCellsMoveOffANodeThatAnotherJobShares(t *testing.T) {
	var handled [2]atomic.Int64
	other := looping(1, &handled)
	other.Name = "other"
	simulate(t, steppers, func(t *testing.T, c *cluster) {
		shared := c.add("shared", apps(steppers, other))
		c.add("free")
		c.app = other
		rival := c.startOn(shared, cell.Options{}, nil).await()
		must(t, rival.job.Send(t.Context(), 0, 0, nil))
		c.app = steppers
		if report, ideal := c.start(cell.Options{MinNodes: 2}, stepAll).succeeds(), stepperTime*2/3; report.Elapsed > ideal*11/10 {
			t.Errorf("the job took %v and %d moves, want about %v", report.Elapsed, report.Moves, ideal)
		}
		rival.finish()
	})
}

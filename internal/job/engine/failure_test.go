package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// faulty is a counter that calls a hook first in each of its methods.
type faulty struct {
	counter
	hook func(method string) error
}

func (f *faulty) Handle(ctx cell.Context, msg cell.Message) error {
	return errors.Join(f.hook("Handle"), f.counter.Handle(ctx, msg))
}

func (f *faulty) AppendBinary(b []byte) ([]byte, error) {
	if err := f.hook("AppendBinary"); err != nil {
		return nil, err
	}
	return f.counter.AppendBinary(b)
}

func (f *faulty) UnmarshalBinary(b []byte) error {
	return errors.Join(f.hook("UnmarshalBinary"), f.counter.UnmarshalBinary(b))
}

func (f *faulty) Priority(cell.Message) int {
	_ = f.hook("Priority")
	return 0
}

func (f *faulty) Cost() cell.Cost {
	_ = f.hook("Cost")
	return cell.Cost{Work: 1}
}

func (f *faulty) Close() error { return f.hook("Close") }

func hooked(cells int, hook func(method string) error) cell.App {
	return row(cells, mib, func(vnode.ID) cell.Cell {
		_ = hook("New")
		return &faulty{counter: counter{handle: tellCount}, hook: hook}
	})
}

// pokeAndWait returns nil whatever happens, which must not hide a failure.
func pokeAndWait(ctx context.Context, job cell.Job) error {
	_ = poke(ctx, job)
	<-ctx.Done()
	return nil
}

// wantClean checks that the nodes keep nothing of any job.
func wantClean(t *testing.T, nodes ...*node) {
	t.Helper()
	for _, n := range nodes {
		clustertest.Eventually(t, n.Name+" has let go of the job", func() bool {
			return len(n.allWorkers()) == 0 && n.memoryTaken() == 0
		})
	}
}

// wantSlipToFail calls slip in one method of a job's cells, and checks that the job fails with all the words.
func wantSlipToFail(t *testing.T, method string, slip func(), words ...string) {
	t.Run(method, func(t *testing.T) {
		app := hooked(2, func(called string) error {
			if called == method {
				slip()
			}
			return nil
		})
		simulate(t, app, func(t *testing.T, c *cluster) {
			a := c.add("a")
			r := c.start(cell.Options{}, pokeAndWait)
			time.Sleep(time.Second)
			b := c.add("b")
			r.fails(nil, words...)
			wantClean(t, c.first, a, b)
		})
	})
}

func TestAPanicInACellFailsTheJob(t *testing.T) {
	for _, method := range []string{"New", "Priority", "Handle", "Cost", "AppendBinary", "UnmarshalBinary", "Close"} {
		wantSlipToFail(t, method, func() { panic("a slip in " + method) }, "node ", "cell ", "panic: a slip in "+method, "failure_test.go")
	}
}

func TestACellThatEndsItsGoroutineFailsTheJob(t *testing.T) {
	for _, method := range []string{"New", "Priority", "Handle", "Cost", "AppendBinary", "UnmarshalBinary"} {
		wantSlipToFail(t, method, runtime.Goexit, "node ", "runtime.Goexit")
	}
}

func TestADriverThatEndsItsGoroutineEndsTheJob(t *testing.T) {
	simulate(t, row(2, mib, counting(nil)), func(t *testing.T, c *cluster) {
		a := c.add("a")
		c.start(cell.Options{OnProgress: func(cell.Progress) { runtime.Goexit() }}, nil).fails(nil, "runtime.Goexit")

		ended := make(chan struct{})
		go func() {
			defer close(ended)
			_, _ = c.first.Run(t.Context(), cell.Spec{App: c.app, Drive: func(context.Context, cell.Job) error {
				runtime.Goexit()
				return nil
			}})
		}()
		<-ended
		wantClean(t, c.first, a)
	})
}

func TestAHandlersErrorFailsTheJob(t *testing.T) {
	for want, handle := range map[string]func(cell.Context) error{
		"plain":            func(cell.Context) error { return errors.New("plain") },
		"space is closed":  func(cell.Context) error { return fmt.Errorf("the app's own %w", vnode.ErrClosed) },
		"context canceled": func(cell.Context) error { return context.Canceled },
		"send to ID 7":     func(ctx cell.Context) error { ctx.Send(7, 0, nil); return nil },
		"send to ID 2":     func(ctx cell.Context) error { ctx.Multicast(vnode.Range(0, 3), 0, nil); return nil },
	} {
		t.Run(want, func(t *testing.T) {
			app := row(2, 0, counting(func(_ *counter, ctx cell.Context, _ cell.Message) error { return handle(ctx) }))
			simulate(t, app, func(_ *testing.T, c *cluster) {
				c.add("a")
				c.start(cell.Options{}, poke).fails(nil, "node a: cell 0: ", want)
			})
		})
	}
}

// overwriter is a cell that forgets to append.
type overwriter struct{ counter }

func (*overwriter) AppendBinary([]byte) ([]byte, error) { return make([]byte, 100), nil }

func TestAnEncodingMustAppend(t *testing.T) {
	simulate(t, row(2, 0, func(vnode.ID) cell.Cell { return &overwriter{} }), func(_ *testing.T, c *cluster) {
		c.add("a")
		r := c.start(cell.Options{}, nil).await()
		c.add("b")
		r.fails(nil, "cell 1", "AppendBinary must append")
	})
}

func TestEveryEndClosesEveryCellOnce(t *testing.T) {
	var open atomic.Int64
	app := hooked(4, func(method string) error {
		open.Add(map[string]int64{"New": 1, "Close": -1}[method])
		return nil
	})
	simulate(t, app, func(t *testing.T, c *cluster) {
		a, b := c.add("a"), c.add("b")
		clean := func() {
			t.Helper()
			wantClean(t, c.first, a, b)
			if n := open.Load(); n != 0 {
				t.Fatalf("%d cells are open", n)
			}
		}
		mine := errors.New("the driver's own")
		c.start(cell.Options{}, func(context.Context, cell.Job) error { return mine }).fails(mine)
		clean()
		c.start(cell.Options{}, func(context.Context, cell.Job) error { panic("in Drive") }).fails(nil, "panic: in Drive")
		clean()
		c.start(cell.Options{OnProgress: func(cell.Progress) { panic("in OnProgress") }}, nil).fails(nil, "panic: in OnProgress")
		clean()

		r := c.start(cell.Options{}, nil).await()
		c.first.Cancel(c.first.Jobs()[0].ID)
		r.fails(cell.ErrCanceled)
		clean()

		ctx, cancel := context.WithCancel(t.Context())
		_, err := c.first.Run(ctx, cell.Spec{App: app, Drive: func(_ context.Context, job cell.Job) error {
			cancel()
			_, err := job.Recv(t.Context())
			return err
		}})
		wantError(t, err, context.Canceled)
		clean()

		r = c.start(cell.Options{}, nil).await()
		must(t, b.leave())
		r.checkCounts(4, 1)
		r.finish()
		clean()

		r = c.start(cell.Options{}, nil).await()
		c.first.kill()
		r.fails(nil)
		clean()
	})
}

func TestABadPlanIsRefused(t *testing.T) {
	good := row(1, 0, counting(nil))
	simulate(t, good, func(t *testing.T, c *cluster) {
		for want, app := range map[string]cell.App{
			"Name and a Plan": {},
			"no such size":    {Name: "x", Plan: func([]byte) (cell.Plan, error) { return cell.Plan{}, errors.New("no such size") }},
			"panic: in Plan":  {Name: "x", Plan: func([]byte) (cell.Plan, error) { panic("in Plan") }},
			"1 × 0":           row(0, 0, counting(nil)),
			"1 × 1048577":     row(cell.MaxCells+1, 0, counting(nil)),
			"no New":          row(1, 0, nil),
		} {
			_, err := c.first.Run(t.Context(), cell.Spec{App: app, Drive: poke})
			wantError(t, err, nil, want)
		}
		_, err := c.first.Run(t.Context(), cell.Spec{App: good})
		wantError(t, err, nil, "no Drive")
	})
}

func TestNodesThatCannotPlanSitOut(t *testing.T) {
	simulate(t, row(4, 0, counting(tellCount)), func(_ *testing.T, c *cluster) {
		c.add("bare", apps())
		c.add("old", apps(row(3, 0, counting(tellCount))))
		c.start(cell.Options{}, poke).fails(nil, `bare: it has no app "test"`, "old: it plans 1 × 3 cells")
		c.add("good")
		r := c.start(cell.Options{}, nil).await()
		r.settles(map[string]int{"good": 4})
		r.checkCounts(4, 1)
	})
}

func TestAWorkerWithoutCellsMayDie(t *testing.T) {
	simulate(t, row(4, 0, counting(tellCount)), func(_ *testing.T, c *cluster) {
		early := c.add("early")
		r := c.start(cell.Options{MinNodes: 2, NoBalance: true}, nil)
		r.waitsFor("1 of 2")
		early.kill()
		r.waitsFor("0 of 2")
		c.add("a")
		c.add("b")
		r.await()
		late := c.add("late")
		r.settles(map[string]int{"a": 2, "b": 2, "late": 0})
		late.kill()
		c.Converge()
		r.checkCounts(4, 1)
		r.finish()
	})
}

func TestDrain(t *testing.T) {
	simulate(t, row(2, 0, counting(tellCount)), func(t *testing.T, c *cluster) {
		a := c.add("a")
		short, long := c.startOn(a, cell.Options{}, nil).await(), c.startOn(a, cell.Options{}, nil).await()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		drained := make(chan error)
		go func() { drained <- a.Drain(ctx) }()
		time.Sleep(time.Second)
		c.startOn(a, cell.Options{}, poke).fails(errStopped)
		short.checkCounts(2, 1)
		short.finish()
		long.fails(errStopped)
		wantError(t, <-drained, context.DeadlineExceeded, long.report.Job)
	})
}

func TestANodeClosesInTheMiddleOfAMoveThatCannotEnd(t *testing.T) {
	var encoding, cutOff chan struct{}
	app := hooked(4, func(method string) error {
		if method == "AppendBinary" {
			encoding <- struct{}{}
			<-cutOff
		}
		return nil
	})
	simulate(t, app, func(t *testing.T, c *cluster) {
		encoding, cutOff = make(chan struct{}, 4), make(chan struct{}) // of this bubble
		giver := c.add("giver")
		r := c.start(cell.Options{}, nil).await()
		c.add("taker")
		<-encoding
		giver.Kill()
		close(cutOff)
		synctest.Wait() // the transfer waits for a verdict that cannot come
		giver.kill()
		r.checkCounts(4, 1)
		r.finish()
	})
}

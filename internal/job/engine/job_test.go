package engine

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func TestMessagesArriveAsSent(t *testing.T) {
	app := row(2, 0, counting(func(_ *counter, ctx cell.Context, msg cell.Message) error {
		if uintptr(unsafe.Pointer(unsafe.SliceData(msg.Data)))%8 != 0 {
			return errors.New("the data is not aligned")
		}
		ctx.Send([]vnode.ID{1, cell.Driver}[msg.To], msg.Tag, msg.Data)
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		c.add("b")
		r := c.start(cell.Options{MinNodes: 2}, nil).await()
		sizes := []int{1, 13, 4096, 100_001}
		for i, n := range sizes {
			data := bytes.Repeat([]byte{byte(i + 1)}, n)
			must(t, r.job.Send(t.Context(), 0, -n, data))
			clear(data)
		}
		for i, n := range sizes {
			msg, err := r.job.Recv(t.Context())
			must(t, err)
			if msg.From != 1 || msg.To != cell.Driver || msg.Tag != -n || !bytes.Equal(msg.Data, bytes.Repeat([]byte{byte(i + 1)}, n)) {
				t.Fatalf("got %d bytes with tag %d from %d, want message %d", len(msg.Data), msg.Tag, msg.From, i)
			}
		}
		for _, n := range r.finish().Nodes {
			if n.Cells != 1 || n.Tasks != 4 || n.BytesIn < 100_001 {
				t.Errorf("the report has %+v", n)
			}
		}
	})
}

func TestMulticastTravelsOnceToEachNode(t *testing.T) {
	const cells, payload = 64, 64 << 10
	app := row(cells, 0, counting(func(_ *counter, ctx cell.Context, msg cell.Message) error {
		if msg.From == cell.Driver {
			ctx.Multicast(vnode.Range(0, cells), 0, make([]byte, payload))
		}
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		c.add("b")
		var tasks, bytesIn int64
		for _, n := range c.start(cell.Options{MinNodes: 2}, poke).succeeds().Nodes {
			tasks, bytesIn = tasks+n.Tasks, bytesIn+n.BytesIn
		}
		if tasks != cells+1 || bytesIn/payload != 1 {
			t.Errorf("%d tasks took in %d bytes, want %d and one payload", tasks, bytesIn, cells+1)
		}
	})
}

func TestLowestRankRunsFirst(t *testing.T) {
	ranks := []int{0, 30, -5, 20, 20, 10}
	app := row(len(ranks), 0, func(vnode.ID) cell.Cell {
		return &ranked{
			priority: func(_ *counter, msg cell.Message) int { return msg.Tag },
			counter: counter{handle: func(_ *counter, ctx cell.Context, msg cell.Message) error {
				for id := 1; msg.To == 0 && id < len(ranks); id++ {
					ctx.Send(vnode.ID(id), ranks[id], nil)
				}
				ctx.Send(cell.Driver, 0, nil)
				return nil
			}},
		}
	})
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		r := c.start(cell.Options{}, nil).await()
		must(t, poke(t.Context(), r.job))
		var order []vnode.ID
		for range ranks {
			msg, err := r.job.Recv(t.Context())
			must(t, err)
			order = append(order, msg.From)
		}
		if want := []vnode.ID{0, 2, 5, 3, 4, 1}; !slices.Equal(order, want) {
			t.Errorf("the cells ran in the order %v, want %v", order, want)
		}
	})
}

func TestMessagesPutOffMoveWithTheirCell(t *testing.T) {
	// Cell 1 takes the driver's messages only once it has heard from cell 0.
	app := row(2, 0, func(id vnode.ID) cell.Cell {
		return &ranked{
			priority: func(c *counter, msg cell.Message) int {
				if id == 1 && c.handled == 0 && msg.From == cell.Driver {
					return cell.Later
				}
				return 0
			},
			counter: counter{handle: func(_ *counter, ctx cell.Context, msg cell.Message) error {
				ctx.Send([]vnode.ID{1, cell.Driver}[id], msg.Tag, nil)
				return nil
			}},
		}
	})
	simulate(t, app, func(t *testing.T, c *cluster) {
		a := c.add("a")
		r := c.start(cell.Options{}, nil).await()
		for tag := 1; tag <= 3; tag++ {
			must(t, r.job.Send(t.Context(), 1, tag, nil))
		}
		wantError(t, r.job.Quiet(t.Context()), nil, "stuck", "3 message(s)")
		c.add("b")
		must(t, a.leave())
		wantError(t, r.job.Quiet(t.Context()), nil, "stuck", "3 message(s)")
		must(t, poke(t.Context(), r.job))
		for tag := range 4 {
			if msg, err := r.job.Recv(t.Context()); err != nil || msg.Tag != tag {
				t.Fatalf("got tag %d (%v), want %d", msg.Tag, err, tag)
			}
		}
	})
}

func TestJobsShareTheWorkersOfANode(t *testing.T) {
	var mu sync.Mutex
	var now, most int
	app := row(8, 0, counting(func(*counter, cell.Context, cell.Message) error {
		mu.Lock()
		now++
		most = max(most, now)
		mu.Unlock()
		time.Sleep(10 * time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		now--
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a", workers(3))
		jobs := []*running{c.start(cell.Options{}, nil).await(), c.start(cell.Options{}, nil).await()}
		for _, r := range jobs {
			must(t, r.job.Multicast(t.Context(), vnode.Range(0, 8), 0, nil))
		}
		for _, r := range jobs {
			must(t, r.job.Quiet(t.Context()))
			if tasks := r.finish().Nodes[0].Tasks; tasks != 8 {
				t.Errorf("a job ran %d tasks, want 8", tasks)
			}
		}
		if most != 3 {
			t.Errorf("%d handlers ran at once, want 3", most)
		}
	})
}

func TestQuietWaitsForALoneMessage(t *testing.T) {
	const cells, hops = 6, 100
	var ran atomic.Int64
	app := row(cells, 0, counting(func(_ *counter, ctx cell.Context, msg cell.Message) error {
		time.Sleep(time.Duration(msg.Tag%3) * time.Millisecond)
		if ran.Add(1); msg.Tag+1 < hops {
			ctx.Send((msg.To+5)%cells, msg.Tag+1, nil)
		}
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		c.add("b")
		r := c.start(cell.Options{}, nil).await()
		must(t, r.job.Quiet(t.Context()))
		must(t, r.job.Send(t.Context(), 0, 0, nil))
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				if err := r.job.Quiet(t.Context()); err != nil || ran.Load() != hops {
					t.Errorf("Quiet returned %v after %d of %d hops", err, ran.Load(), hops)
				}
			})
		}
		c.add("c")
		wg.Wait()
	})
}

// Simulated time stands still while anything spins, so a busy Quiet would hang here.
func TestQuietRestsWhileAMessageIsHeldUp(t *testing.T) {

	app := row(2, 0, func(vnode.ID) cell.Cell {
		return &faulty{counter: counter{handle: tellCount}, hook: func(method string) error {
			if method == "UnmarshalBinary" {
				time.Sleep(300 * time.Millisecond)
			}
			return nil
		}}
	})
	simulate(t, app, func(t *testing.T, c *cluster) {

		c.add("a")
		r := c.start(cell.Options{}, nil).await()
		c.add("b")
		r.settles(map[string]int{"a": 1, "b": 1})
		// b is idle, and takes in no message until it has decoded its cell.
		must(t, r.job.Multicast(t.Context(), vnode.Range(0, 2), 0, nil))
		must(t, r.job.Quiet(t.Context()))
		for _, n := range r.finish().Nodes {
			if n.Tasks != 1 {
				t.Errorf("%s ran %d tasks, want 1", n.Name, n.Tasks)
			}
		}
	})
}

func TestInputIsBounded(t *testing.T) {
	const piece = 16 << 10
	var handled atomic.Int64
	app := row(1, 0, counting(func(*counter, cell.Context, cell.Message) error {
		time.Sleep(time.Millisecond)
		handled.Add(piece)
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		r := c.start(cell.Options{}, nil).await()
		for sent := int64(piece); sent <= mib; sent += piece {
			must(t, r.job.Send(t.Context(), 0, 0, make([]byte, piece)))
			if ahead := sent - handled.Load(); ahead > 256<<10+piece {
				t.Fatalf("the driver is %d bytes ahead", ahead)
			}
		}
	})
}

func TestAbandonedCallsLeaveNoGap(t *testing.T) {
	app := row(1, 0, counting(func(c *counter, ctx cell.Context, msg cell.Message) error {
		time.Sleep(time.Second)
		return tellCount(c, ctx, msg)
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		c.add("a")
		r := c.start(cell.Options{}, nil).await()
		must(t, r.job.Send(t.Context(), 0, 0, make([]byte, 256<<10)))
		brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		wantError(t, r.job.Send(brief, 0, 0, nil), context.DeadlineExceeded)
		wantError(t, r.job.Quiet(brief), context.DeadlineExceeded)
		_, err := r.job.Recv(brief)
		wantError(t, err, context.DeadlineExceeded)
		wantError(t, r.job.Send(t.Context(), 1, 0, nil), nil, "ID 1", "0 to 0")
		wantError(t, r.job.Multicast(t.Context(), vnode.Range(0, 9), 0, nil), nil, "ID 1")

		_, err = r.job.Recv(t.Context())
		must(t, err)
		r.checkCounts(1, 2)
		r.finish()
		wantError(t, r.job.Send(t.Context(), 0, 0, nil), errJobEnded)
	})
}

func TestUnreadOutputPausesHandlers(t *testing.T) {
	const pieces = 48
	piece := make([]byte, mib)
	var made atomic.Int64
	app := row(1, 0, counting(func(_ *counter, ctx cell.Context, _ cell.Message) error {
		if ctx.Send(cell.Driver, 0, piece); made.Add(1) < pieces {
			ctx.Send(0, 0, nil)
		}
		return nil
	}))
	simulate(t, app, func(t *testing.T, c *cluster) {
		// The driver's own worker spares the test the encryption.
		r := c.startOn(c.add("a"), cell.Options{}, nil).await()
		must(t, r.job.Send(t.Context(), 0, 0, nil))
		time.Sleep(time.Second)
		if n := made.Load(); n < 32 || n > 32+9 {
			t.Errorf("%d MiB of output wait, want the 32 of the outbox and the 8 of the credit", n)
		}
		for range pieces {
			_, err := r.job.Recv(t.Context())
			must(t, err)
		}
	})
}

func TestProgressFollowsTheCosts(t *testing.T) {
	cost := func(handled uint64) cell.Cost { return cell.Cost{Work: 10 - 5*float64(handled)} }
	app := appOf(cell.Plan{
		Rows: 2, Cols: 2, Unit: "step",
		New:  func(vnode.ID) cell.Cell { return &costed{cost: cost} },
		Cost: func(vnode.ID) cell.Cost { return cost(0) },
	})
	simulate(t, app, func(t *testing.T, c *cluster) {
		a := c.add("a")
		r := c.start(cell.Options{}, nil).await()
		must(t, r.job.Multicast(t.Context(), vnode.Range(0, 4), 0, nil))
		clustertest.Eventually(t, "half is done", func() bool { return r.progress.Load().Done == 20 })
		id := r.progress.Load().Job
		if p, ok := c.first.Progress(id); !ok || p.Done != 20 || p.Total != 40 || p.Unit != "step" {
			t.Errorf("the driver has the progress %+v", p)
		}
		if _, ok := a.Progress(id); ok || a.Cancel(id) {
			t.Error("a worker acts as the driver")
		}
		if got, want := a.Jobs(), []JobInfo{{id, "test", c.first.Net.ID()}}; !slices.Equal(got, want) {
			t.Errorf("the jobs are %v, want %v", got, want)
		}

		c.add("b")
		must(t, a.leave())
		must(t, r.job.Multicast(t.Context(), vnode.Range(0, 4), 0, nil))
		must(t, r.job.Quiet(t.Context()))
		report := r.finish()
		for i := range report.Nodes {
			report.Nodes[i].BytesIn = 0
		}
		want := []cell.NodeReport{
			{Name: "a", Leaving: true, Left: true, Tasks: 4, Work: 20},
			{Name: "b", Cells: 4, Tasks: 4, Work: 20},
		}
		if !slices.Equal(report.Nodes, want) || report.Moves != 4 || report.Job != id || report.Elapsed <= 0 {
			t.Errorf("the report is %+v, want 4 moves and %+v", report, want)
		}
		if done := r.progress.Load().Done; done != 40 {
			t.Errorf("the last progress has %v done, want 40", done)
		}
	})
}

package rank_test

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/rank"
)

// finishLine ends the ranks' loop when the test is done. A step gets the same answer on every rank, and in a replay.
type finishLine struct {
	mu       sync.Mutex
	furthest int
	drawn    bool
}

func (f *finishLine) passed(step int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.drawn {
		f.furthest = max(f.furthest, step)
	}
	return step > f.furthest
}

func (f *finishLine) draw() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drawn = true
}

// lend makes the calls that lend their bodies. It checks every element, and overwrites each body as soon as it may.
func lend(c *rank.Comm, line *finishLine) (err error) {
	const part = buffer.MinLoan / 8
	me, size := c.Rank(), c.Size()
	next, previous := (me+1)%size, (me+size-1)%size
	data, exposed := make([]int64, size*part), make([]int64, size*part)
	w := rank.Expose(c, &exposed, nil)
	var s struct{ step int }
	value := func(from, i int) int64 { return int64((s.step*size+from)*len(data) + i) }
	fill := func() {
		for i := range data {
			data[i] = value(me, i)
		}
	}
	check := func(call string, got []int64, want func(i int) int64) {
		for i := range got {
			if got[i] != want(i) {
				err = cmp.Or(err, fmt.Errorf("after the %s of step %d, element %d is %d, want %d", call, s.step, i, got[i], want(i)))
				return
			}
		}
	}
	fromPrevious := func(i int) int64 { return value(previous, i) }
	for ; err == nil && !line.passed(s.step); s.step++ {
		rank.Safepoint(c, &s)
		fill()
		rank.Alltoall(c, data, data)
		check("Alltoall", data, func(i int) int64 { return value(i/part, me*part+i%part) })
		fill()
		rank.Allreduce(c, data, rank.Max)
		check("Allreduce", data, func(i int) int64 { return value(size-1, i) })
		fill()
		rank.Sendrecv(c, next, data, previous, data, 0)
		check("Sendrecv", data, fromPrevious)
		fill()
		w.Put(next, 0, data)
		clear(data)
		w.Fence()
		check("Fence", exposed, fromPrevious)
		for range 20 { // short handlers, which wait for the next message
			rank.Barrier(c)
		}
	}
	return err
}

// Under celltest a rank handles one message in a turn, and its links do not write from the lender's memory.
func TestLentMessagesSurviveCheckpointsAndMovesBetweenRealNodes(t *testing.T) {
	var line finishLine
	program := rank.New("lend", func(c *rank.Comm, _ none) (none, error) { return none{}, lend(c, &line) })
	start := func(workers int, links []string, seeds ...string) *phoenix.Node {
		n, err := phoenix.Start(t.Context(), phoenix.Config{
			Listen: "127.0.0.1:0", Token: "the token of this test", Seeds: seeds, Links: links, Workers: workers, Apps: []cell.App{program.App()},
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { n.Close() })
		return n
	}
	driver := start(1, nil)
	worker := start(1, nil, driver.Addr())

	progress, ended := make(chan cell.Progress), make(chan error, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	go func() {
		_, err := program.Run(ctx, driver, 4, none{}, rank.Options{Options: cell.Options{
			MinNodes: 2, CheckpointEvery: time.Millisecond,
			OnProgress: func(p cell.Progress) {
				select {
				case progress <- p:
				default:
				}
			},
		}})
		ended <- err
	}()
	var last cell.Progress
	awaitCheckpoint := func() {
		for before := last.Checkpoints; last.Checkpoints == before; {
			select {
			case last = <-progress:
			case err := <-ended:
				t.Fatalf("the job has ended too soon: %v", err)
			}
		}
	}
	for _, links := range [][]string{{"tcp"}, nil} {
		awaitCheckpoint()
		joiner := start(2, links, driver.Addr())
		awaitCheckpoint()
		if err := worker.Leave(ctx); err != nil {
			t.Fatal(err)
		}
		worker = joiner
	}
	awaitCheckpoint()
	line.draw()
	if err := <-ended; err != nil || last.Recoveries > 0 {
		t.Errorf("got %v, after %d recoveries", err, last.Recoveries)
	}
}

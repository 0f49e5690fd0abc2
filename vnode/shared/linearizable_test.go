package shared

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/phx-grid/phx/vnode"
)

const checkedPages = 5

type pageValues = [2]int64

// operation is a read of a whole page, a write of one element, or an update of both.
type operation struct {
	name         string
	page, offset int
	value        int64
}

func (op operation) apply(v pageValues) pageValues {
	switch op.name {
	case "write":
		v[op.offset] = op.value
	case "update":
		v[0], v[1] = v[1], v[0]+op.value
	}
	return v
}

// run returns what a read or an update has seen.
func (op operation) run(c *cluster, a *Array[int64]) (seen pageValues, err error) {
	switch first := op.page * len(seen); op.name {
	case "read":
		err = a.Read(c.ctx, first, seen[:])
	case "write":
		err = a.Write(c.ctx, first+op.offset, []int64{op.value})
	default:
		err = a.Update(c.ctx, first, len(seen), func(v []int64) { seen = pageValues(v); *(*pageValues)(v) = op.apply(seen) })
	}
	return seen, err
}

var model = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		pages := make([][]porcupine.Operation, checkedPages)
		for _, op := range history {
			page := op.Input.(operation).page
			pages[page] = append(pages[page], op)
		}
		return pages
	},
	Init: func() any { return pageValues{} },
	Step: func(state, input, output any) (bool, any) {
		op := input.(operation)
		return op.name == "write" || output == state, op.apply(state.(pageValues))
	},
}

// recorder keeps a history. Simulated time stands still during an operation, so its clock is a counter.
type recorder struct {
	crashes bool // whether pages may be lost
	clock   atomic.Int64
	mu      sync.Mutex
	history []porcupine.Operation
}

// record leaves out an operation that a leave or a loss has refused, so the check fails if that had any effect.
func (r *recorder) record(c *cluster, a *Array[int64], op operation, leaves bool) {
	called := r.clock.Add(1)
	op.value = called
	seen, err := op.run(c, a)
	returned := r.clock.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.history = append(r.history, porcupine.Operation{Input: op, Output: seen, Call: called, Return: returned})
	} else if expected := leaves && errors.Is(err, vnode.ErrClosed) || r.crashes && errors.Is(err, ErrLost); !expected {
		c.t.Error(err)
	}
}

// use has two goroutines make random accesses.
func (r *recorder) use(c *cluster, a *Array[int64], seed uint64, leaves bool) {
	var clients sync.WaitGroup
	defer clients.Wait()
	for client := range uint64(2) {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(seed, client))
			for range 20 {
				name := []string{"read", "read", "read", "write", "update"}[random.IntN(5)]
				r.record(c, a, operation{name: name, page: random.IntN(checkedPages), offset: random.IntN(2)}, leaves)
				runtime.Gosched()
			}
		})
	}
}

// churn has each process use the array, in steps. During each, some
// processes join and some leave, at times all. opened is called with each new handle.
func churn(c *cluster, seed uint64, opened func(*Array[int64])) []porcupine.Operation {
	random := rand.New(rand.NewPCG(seed, 0))
	opts := Options{Len: 2 * checkedPages, PageLen: 2, CacheBytes: int64(2+random.IntN(4)) * (16 + frameBytes)}
	var r recorder
	arrays, last := make([]*Array[int64], len(c.nodes)), 5
	for step := range last + 1 {
		var running sync.WaitGroup
		for n, a := range arrays {
			seed, changes := random.Uint64(), random.IntN(3) == 0
			switch {
			case a == nil && (changes || step == 0 && n < 3 || step == last && n == 0):
				running.Go(func() {
					a, err := Open[int64](c.ctx, c.space(n), opts)
					if err != nil {
						c.t.Error(err)
						return
					}
					opened(a)
					arrays[n] = a
					r.use(c, a, seed, false)
				})
			case a != nil && changes && (step < last || n > 0):
				arrays[n] = nil
				running.Go(func() { r.use(c, a, seed, true) })
				running.Go(func() {
					r.record(c, a, operation{name: "update", page: int(seed % checkedPages)}, false)
					leave := func() error { return a.Leave(c.ctx) }
					if step == last {
						leave = func() error { return c.leave(n) }
					}
					if err := leave(); err != nil {
						c.t.Errorf("node %d leaves: %v", n, err)
					}
				})
			case a != nil:
				running.Go(func() { r.use(c, a, seed, false) })
			}
		}
		if running.Wait(); random.IntN(4) == 0 {
			time.Sleep(leaseTime)
		}
	}
	for page := range checkedPages {
		r.record(c, arrays[0], operation{name: "read", page: page}, false)
	}
	return r.history
}

func checkSeeds(t *testing.T, opened func(*Array[int64])) (linearizable uint64) {
	operations := 0
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			var history []porcupine.Operation
			simulate(t, 5, func(_ *testing.T, c *cluster) { history = churn(c, seed, opened) })
			if operations += len(history); porcupine.CheckOperations(model, history) {
				linearizable++
			} else {
				t.Log("the history is not linearizable")
			}
		})
	}
	t.Logf("%d of %d histories are linearizable, with %d operations in all", linearizable, *seeds, operations)
	return linearizable
}

func TestHistoriesAreLinearizable(t *testing.T) {
	t.Parallel()
	if checkSeeds(t, func(*Array[int64]) {}) < *seeds {
		t.Fail()
	}
}

func TestTheCheckFailsWithoutInvalidation(t *testing.T) {
	t.Parallel()
	// Each home takes a reader's copy for released, and tells the reader nothing.
	spareReaders := func(a *Array[int64]) {
		h := a.p.home
		a.p.atHome(func(time.Time) {
			h.send = func(to vnode.ID, m message) {
				if m.kind != kindRecall || h.pages[m.page].owned() {
					a.p.send(to, m)
					return
				}
				m.kind = kindRelease
				go a.p.atHome(func(now time.Time) { h.receive(to, m, now) })
			}
		})
	}
	if checkSeeds(t, spareReaders) > *seeds/2 {
		t.Fail()
	}
}

// A page may be lost, but whatever an access sees must fit the history, and no access or leave may hang.
func TestHistoriesAreLinearizableThroughACrash(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			var history []porcupine.Operation
			simulate(t, 5, func(_ *testing.T, c *cluster) { history = crashAmidChurn(c, seed) })
			if !porcupine.CheckOperations(model, history) {
				t.Error("the history is not linearizable")
			}
		})
	}
}

// crashAmidChurn has one process crash while another joins, and up to three leave.
func crashAmidChurn(c *cluster, seed uint64) []porcupine.Operation {
	random := rand.New(rand.NewPCG(seed, 0))
	opts := Options{Len: 2 * checkedPages, PageLen: 2, CacheBytes: int64(1+random.IntN(4)) * (16 + frameBytes)}
	arrays := c.open(opts, 0, 1, 2, 3)
	r := recorder{crashes: true}
	doomed := random.IntN(len(arrays))
	for _, a := range arrays {
		r.use(c, a, random.Uint64(), false)
	}
	r.record(c, arrays[doomed], operation{name: "update", page: random.IntN(checkedPages)}, false)

	var running sync.WaitGroup
	joiner, crashAt := c.space(4), r.clock.Load()+random.Int64N(30)
	for n, a := range arrays {
		if seed, leaves := random.Uint64(), random.IntN(2) == 0; n != doomed {
			running.Go(func() { r.use(c, a, seed, leaves) })
			if leaves {
				running.Go(func() {
					if err := a.Leave(c.ctx); err != nil && !errors.Is(err, vnode.ErrUndelivered) {
						c.t.Errorf("node %d leaves: %v", n, err)
					}
				})
			}
		}
	}
	running.Go(func() {
		for turns := 0; r.clock.Load() < crashAt && turns < 1000; turns++ {
			runtime.Gosched()
		}
		c.crash(doomed)
	})
	last, err := Open[int64](c.ctx, joiner, opts)
	running.Wait()
	c.ok(err)
	r.use(c, last, seed, false)
	return r.history
}

package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell/celltest"
	"github.com/phx-grid/phx/vnode/shared"
)

var seeds = flag.Uint64("seeds", 2, "the seeds to try")

func TestTheCountsAreExactWhileNodesJoinAndLeave(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			celltest.Run(t, nil, func(t *testing.T, c *celltest.Cluster) { countUnderChurn(t, c, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

// The job has no end until the test skips its remaining samples, so every join and leave
// meets work. The nodes are there beforehand, as simulated time stands still while any works.
func countUnderChurn(t *testing.T, c *celltest.Cluster, random *rand.Rand) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	ok := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	*n = 1 << 40
	first, others := c.Join(), []*phoenix.Node{c.Join(), c.Join(), c.Join(), c.Join()}
	space, err := c.Join().Space("histogram")
	ok(err)
	observer, err := shared.Open[int64](ctx, space, layout)
	ok(err)
	const enough = 100 // so that no process waits for others to arrive
	ok(observer.Write(ctx, arrived, []int64{enough}))
	reach := func(i int, goal int64) int64 {
		for v := []int64{0}; ; runtime.Gosched() {
			if ok(observer.Read(ctx, i, v)); v[0] >= goal {
				return v[0]
			}
		}
	}
	workOn := func() { reach(counted, reach(counted, 0)+chunk*random.Int64N(4)) }

	var got []int64
	result := make(chan error, 1)
	running.Go(func() { got, err = histogram(ctx, first); result <- err })
	var stopped []chan error
	leave := func(i int) {
		workOn()
		running.Go(func() { c.Leave(others[i]) })
		ok(<-stopped[i])
	}
	for i, node := range others {
		stops := make(chan error, 1)
		stopped = append(stopped, stops)
		running.Go(func() { stops <- other(ctx, node) })
		if reach(arrived, enough+2+int64(i)); i >= 2 {
			leave(i - 2)
		}
	}
	leave(2 + random.IntN(2))

	var samples int64
	ok(observer.Update(ctx, taken, 2, func(v []int64) { samples, v[0], v[1] = v[0], *n, v[1]+*n-v[0] }))
	ok(<-result)
	want := make([]int64, bins)
	for i := range samples {
		want[sample(i)]++
	}
	if !slices.Equal(got, want) {
		t.Errorf("%d samples give %v, want %v", samples, got, want)
	}
}

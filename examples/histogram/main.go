// Histogram counts random samples into the bins of a shared array. All processes draw
// samples, and the counts stay exact while they join and leave.
//
//	phx run ./examples/histogram --local 3 -- -n 1000000
//
// A crash loses counts, and ends the job.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"os"
	"time"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/shared"
)

const (
	bins  = 65   // a sample is the number of heads in 64 tosses of a coin
	chunk = 1000 // how many samples a process takes on at a time

	// Behind the bins, the array counts the processes that have come, the samples that
	// they have taken on, and those that are in the bins.
	arrived, taken, counted = bins, bins + 1, bins + 2
)

var layout = shared.Options{Len: counted + 1, PageLen: 8}

var n = flag.Int64("n", 100000, "how many samples to count")

func main() {
	flag.Parse()
	phoenix.Main(phoenix.Program{First: first, Others: other})
}

// open waits for the other processes, since one alone would be through before they had begun.
func open(ctx context.Context, node *phoenix.Node) (*shared.Array[int64], error) {
	space, err := node.Space("histogram")
	if err != nil {
		return nil, err
	}
	array, err := shared.Open[int64](ctx, space, layout)
	if err == nil {
		err = array.Update(ctx, arrived, 1, func(v []int64) { v[0]++ })
	}
	if err == nil {
		err = await(ctx, array, arrived, func() int64 { return int64(len(node.Members())) })
	}
	return array, err
}

func sample(i int64) int { return bits.OnesCount64(rand.NewPCG(uint64(i), 0).Uint64()) }

// await returns once element i has reached a goal.
func await(ctx context.Context, array *shared.Array[int64], i int, goal func() int64) error {
	for value := []int64{0}; ; time.Sleep(time.Millisecond) {
		if err := array.Read(ctx, i, value); err != nil || value[0] >= goal() {
			return err
		}
	}
}

// work counts chunks of samples until all are taken. A leave waits for the chunk in hand.
func work(ctx context.Context, array *shared.Array[int64]) (err error) {
	var own int64
	for more := true; more && err == nil; {
		err = array.Stay(func() error {
			var from, to int64
			if err := array.Update(ctx, taken, 1, func(v []int64) { from, to = v[0], min(v[0]+chunk, *n); v[0] = to }); err != nil {
				return err
			}
			for i := from; i < to; i++ {
				if err := array.Update(ctx, sample(i), 1, func(v []int64) { v[0]++ }); err != nil {
					return err
				}
			}
			if more = to < *n; own == 0 && from < to {
				fmt.Fprintln(os.Stderr, "counting")
			}
			own += to - from
			return array.Update(ctx, counted, 1, func(v []int64) { v[0] += to - from })
		})
	}
	fmt.Fprintln(os.Stderr, "counted", own, "samples")
	return err
}

func other(ctx context.Context, node *phoenix.Node) error {
	array, err := open(ctx, node)
	if err == nil {
		err = work(ctx, array)
	}
	if errors.Is(err, vnode.ErrClosed) { // the node has left
		return nil
	}
	return err
}

func first(ctx context.Context, node *phoenix.Node) error {
	if *n < 0 {
		return fmt.Errorf("-n is %d, and must not be negative", *n)
	}
	counts, err := histogram(ctx, node)
	if err != nil {
		return err
	}
	var total int64
	for heads, count := range counts {
		if total += count; count > 0 {
			fmt.Printf("%2d heads: %d\n", heads, count)
		}
	}
	fmt.Println("total =", total)
	return nil
}

// histogram works like the others, waits for their last chunks, and returns the bins.
func histogram(ctx context.Context, node *phoenix.Node) ([]int64, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		for member := range node.Watch(ctx) {
			if member.State == phoenix.Failed { // its chunk would never be counted
				fail(fmt.Errorf("%s has crashed", member.Name))
			}
		}
	}()
	array, err := open(ctx, node)
	if err == nil {
		err = work(ctx, array)
	}
	if err == nil {
		err = await(ctx, array, counted, func() int64 { return *n })
	}
	counts := make([]int64, bins)
	if err == nil {
		err = array.Read(ctx, 0, counts)
	}
	if err != nil {
		fail(err)
	}
	return counts, context.Cause(ctx)
}

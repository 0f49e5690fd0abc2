// This program finds the longest Collatz sequence, in independent tasks, on machines that come and go.
//
//	go run . -n 1000000                            on this machine
//	phx run . --seed host:7470 -- -n 1000000000    on a cluster
//	go test                                        under joins, leaves and crashes
package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/task"
)

// spanSize is how many numbers one task tries.
const spanSize = 10_000

type (
	span     struct{ lo, hi uint64 }
	sequence struct{ start, steps uint64 }
)

var longestIn = task.New("collatz", func(_ context.Context, s span) (longest sequence, _ error) {
	for start := s.lo; start < s.hi; start++ {
		var steps uint64
		for x := start; x > 1; steps++ {
			if x%2 == 0 {
				x /= 2
			} else {
				x = 3*x + 1
			}
		}
		if steps > longest.steps {
			longest = sequence{start, steps}
		}
	}
	return longest, nil
})

// longestBelow gives the tasks their inputs, and takes their results.
func longestBelow(ctx context.Context, cluster cell.Cluster, n uint64) (longest sequence, _ error) {
	spans := func(yield func(span) bool) {
		for lo := uint64(0); lo < n && yield(span{lo, min(lo+spanSize, n)}); lo += spanSize {
		}
	}
	for found, err := range longestIn.Map(ctx, cluster, spans, task.Options{Total: int((n + spanSize - 1) / spanSize)}) {
		if err != nil {
			return longest, err
		}
		if found.steps > longest.steps {
			longest = found
		}
	}
	return longest, nil
}

func main() {
	n := flag.Uint64("n", 1_000_000, "try the numbers below this one")
	flag.Parse()
	phoenix.Main(phoenix.Program{
		Apps: []cell.App{longestIn.App()},
		First: func(ctx context.Context, node *phoenix.Node) error {
			longest, err := longestBelow(ctx, node, *n)
			if err != nil {
				return err
			}
			fmt.Printf("%d takes %d steps\n", longest.start, longest.steps)
			return nil
		},
	})
}

package main

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
	"github.com/phx-grid/phx/vnode/rank"
)

var seeds = flag.Uint64("seeds", 3, "the seeds of churn to try")

func serial(pr problem) []float64 {
	n := pr.n
	u, next := make([]float64, (n+2)*n), make([]float64, (n+2)*n) // with a row of zeros at each end
	for k := range n * n {
		u[n+k] = initial(k/n, k%n)
	}
	for range pr.steps {
		for i := 1; i <= n; i++ {
			relax(next[i*n:][:n], u[(i-1)*n:][:n], u[i*n:][:n], u[(i+1)*n:][:n])
		}
		u, next = next, u
	}
	return u[n:][:n*n]
}

func TestTheGridHasTheBitsOfASerialRunUnderChurn(t *testing.T) {
	pr := problem{n: 9, steps: 60}
	want := serial(pr)
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			celltest.Run(t, []cell.App{halo.App()}, func(t *testing.T, c *celltest.Cluster) {
				c.Churn(seed)
				strips, err := halo.Run(t.Context(), c, 5+int(seed%4), pr, rank.Options{})
				if got := slices.Concat(strips...); err != nil || !slices.Equal(got, want) {
					t.Errorf("got %v, %v; want %v", got, err, want)
				}
			})
		})
	}
}

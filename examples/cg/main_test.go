package main

import (
	"flag"
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/celltest"
	"github.com/phx-grid/phx/vnode/rank"
)

var seeds = flag.Uint64("seeds", 3, "the seeds of churn to try")

// directSum solves the system by elimination.
func directSum(t *testing.T, n int) float64 {
	a, b := mat.NewDense(n*n, n*n, nil), mat.NewVecDense(n*n, nil)
	for k := range n * n {
		b.SetVec(k, float64(1+(7*(k/n)+13*(k%n))%5))
		for l := range n * n {
			switch math.Abs(float64(k/n-l/n)) + math.Abs(float64(k%n-l%n)) {
			case 0:
				a.Set(k, l, 4)
			case 1:
				a.Set(k, l, -1)
			}
		}
	}
	var x mat.VecDense
	if err := x.SolveVec(a, b); err != nil {
		t.Fatal(err)
	}
	return mat.Sum(&x)
}

func solveUnder(t *testing.T, prepare func(*celltest.Cluster)) (sum float64) {
	celltest.Run(t, []cell.App{cg.App()}, func(t *testing.T, c *celltest.Cluster) {
		prepare(c)
		sums, err := cg.Run(t.Context(), c, 5, problem{n: 12, iterations: 50}, rank.Options{})
		if err != nil {
			t.Fatal(err)
		}
		sum = sums[0]
	})
	return sum
}

func TestTheSumIsRightAndKeepsItsBitsUnderChurn(t *testing.T) {
	calm := solveUnder(t, func(c *celltest.Cluster) { c.Join() })
	if want := directSum(t, 12); math.Abs(calm/want-1) > 1e-12 {
		t.Fatalf("got %.17g, want %.17g", calm, want)
	}
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			if got := solveUnder(t, func(c *celltest.Cluster) { c.Churn(seed) }); got != calm {
				t.Errorf("got %.17g, and without churn %.17g", got, calm)
			}
		})
	}
}

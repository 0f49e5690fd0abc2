// Solves factors a matrix, and solves with it until the file of -until exists, and then 100 times more.
// It prints the largest error.
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

const n = 600

// element has its large numbers off the diagonal, so that rows must be swapped.
func element(size, i, j int) float64 { return math.Exp(-math.Abs(float64(i + j + 1 - size))) }

var formula = lu.NewFormula("solves", element)

func main() {
	until := flag.String("until", "", "a file")
	flag.Parse()
	phoenix.Main(phoenix.Program{Apps: []cell.App{formula.App()}, First: func(ctx context.Context, node *phoenix.Node) error {
		factors, err := lu.Factor(ctx, node, formula.Matrix(n, n), lu.Options{})
		if err != nil {
			return err
		}
		defer factors.Close()
		fmt.Println("factored")
		var worst float64
		for k, left := 0, 100; left > 0; k = (k + 1) % n {
			column := make([]float64, n)
			for i := range column {
				column[i] = element(n, i, k)
			}
			x, err := factors.Solve(ctx, column)
			if err != nil {
				return err
			}
			x[k]-- // the solution is column k of the identity
			for _, e := range x {
				worst = max(worst, math.Abs(e))
			}
			if _, err := os.Stat(*until); err == nil {
				left--
			}
		}
		fmt.Println("largest error =", worst)
		return factors.Close()
	}})
}

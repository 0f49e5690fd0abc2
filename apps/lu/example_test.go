package lu_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

// Without a right-hand side, the solution is all ones. Any node that joins with
// lu.App takes a share of the work.
func ExampleSolve() {
	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "secret", Apps: []cell.App{lu.App}})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	result, err := lu.Solve(ctx, node, lu.Config{N: 200, Seed: 1})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Printf("%t %.6f\n", result.Passed, result.X[:3])
	// Output: true [1.000000 1.000000 1.000000]
}

// A formula is evaluated where its tiles are. The factors then serve any number of solves.
func ExampleFactor() {
	covariance := lu.NewFormula("covariance", func(t []float64, i, j int) float64 { return math.Exp(-math.Abs(t[i] - t[j])) })

	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "secret", Apps: []cell.App{covariance.App()}})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	times := []float64{0, 1, 2, 3}
	factors, err := lu.Factor(ctx, node, covariance.Matrix(len(times), times), lu.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer factors.Close()

	x, err := factors.Solve(ctx, []float64{1, 1, 1, 1})
	logDet, sign := factors.LogDet()
	fmt.Printf("%.4f %v, det %.4f\n", x, err, sign*math.Exp(logDet))
	// Output: [0.7311 0.4621 0.4621 0.7311] <nil>, det 0.6465
}

package lu_test

import (
	"context"
	"fmt"
	"log"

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

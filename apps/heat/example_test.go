package heat_test

import (
	"context"
	"fmt"
	"log"

	"github.com/phx-grid/phx/apps/heat"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

func ExampleSolve() {
	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "secret", Apps: []cell.App{heat.App}})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	result, err := heat.Solve(ctx, node, heat.Config{N: 64, Block: 16, Steps: 50})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(result.Steps, result.Error < result.Bound, result.Image.Bounds())
	// Output: 50 true (0,0)-(64,64)
}

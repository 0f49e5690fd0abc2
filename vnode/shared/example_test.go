package shared_test

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/shared"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// One node writes the array and leaves, and another goes on with it.
func Example() {
	ctx := context.Background()
	open := func(seeds ...string) (*phoenix.Node, *shared.Array[int64]) {
		node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "an example", Seeds: seeds})
		check(err)
		space, err := node.Space("counts")
		check(err)
		array, err := shared.Open[int64](ctx, space, shared.Options{Len: 1 << 20})
		check(err)
		return node, array
	}
	nodeA, a := open()
	defer nodeA.Close()
	nodeB, b := open(nodeA.Addr())
	defer nodeB.Close()

	check(a.Write(ctx, 1000, []int64{1, 2, 3}))
	check(a.Leave(ctx))

	check(b.Update(ctx, 1001, 1, func(v []int64) { v[0] += 40 }))
	values := make([]int64, 4)
	check(b.Read(ctx, 1000, values))
	fmt.Println(values)
	// Output: [1 42 3 0]
}

package rank_test

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/rank"
)

func Example() {
	// Each rank passes a number around a ring, and adds up what comes by.
	ring := rank.New("ring", func(c *rank.Comm, steps int) (int, error) {
		left, right := c.Grid(true, c.Size()).Shift(0, 1)
		s := struct {
			step, sum int
			token     []int
		}{token: []int{c.Rank()}}
		for ; s.step < steps; s.step++ {
			rank.Safepoint(c, &s)
			rank.Sendrecv(c, right, s.token, left, s.token, 0)
			s.sum += s.token[0]
		}
		return s.sum, nil
	})

	// Under phoenix.Main, list ring.App() in the Program's Apps, and do the rest in First.
	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "an example", Apps: []cell.App{ring.App()}})
	if err != nil {
		panic(err)
	}
	defer node.Close()
	fmt.Println(ring.Run(ctx, node, 4, 2, rank.Options{}))
	// Output: [5 3 1 3] <nil>
}

func ExampleWindow() {
	// Each rank adds its number to rank 0's element, and then reads the sum from there.
	total := rank.New("total", func(c *rank.Comm, _ struct{}) (int, error) {
		exposed, sum := []int{0}, []int{0}
		w := rank.Expose(c, &exposed, rank.Sum)
		w.Accumulate(0, 0, []int{c.Rank()})
		w.Fence()
		w.Get(0, 0, sum)
		w.Fence()
		return sum[0], nil
	})

	ctx := context.Background()
	node, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Token: "an example", Apps: []cell.App{total.App()}})
	if err != nil {
		panic(err)
	}
	defer node.Close()
	fmt.Println(total.Run(ctx, node, 4, struct{}{}, rank.Options{}))
	// Output: [6 6 6 6] <nil>
}

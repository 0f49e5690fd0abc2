// This program lets heat spread along a rod, in MPI's style, on machines that come and go.
//
//	go run . -steps 1000                           on this machine
//	phx run . --seed host:7470 -- -n 10000000      on a cluster
//	go test                                        under joins, leaves and crashes
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/rank"
)

type rod struct{ points, steps int }

var program = rank.New("rod", spread)

// spread is one rank. The rod's left end is kept at 1, and it returns the heat in the whole rod.
func spread(c *rank.Comm, r rod) (float64, error) {
	lo, hi := c.Share(r.points)
	left, right := c.Grid(false, c.Size()).Shift(0, 1)
	n := hi - lo
	s := struct {
		step int
		u    []float64 // with a point of each neighbour's at its ends
	}{u: make([]float64, n+2)}
	if c.Rank() == 0 {
		s.u[0] = 1
	}
	next := make([]float64, n)
	for ; s.step < r.steps; s.step++ {
		rank.Safepoint(c, &s)
		rank.Sendrecv(c, right, s.u[n:n+1], left, s.u[:1], 0)
		rank.Sendrecv(c, left, s.u[1:2], right, s.u[n+1:], 0)
		for i := range next {
			next[i] = (s.u[i] + 2*s.u[i+1] + s.u[i+2]) / 4
		}
		copy(s.u[1:], next)
	}
	heat := 0.0
	for _, u := range s.u[1 : n+1] {
		heat += u
	}
	return rank.AllreduceOne(c, heat, rank.Sum), nil
}

func main() {
	points, steps := flag.Int("n", 100_000, "the points of the rod"), flag.Int("steps", 1000, "the time steps")
	ranks := flag.Int("ranks", 16, "the ranks: well above the number of cores")
	flag.Parse()
	phoenix.Main(phoenix.Program{
		Apps: []cell.App{program.App()},
		First: func(ctx context.Context, node *phoenix.Node) error {
			if *points < *ranks {
				return errors.New("each rank needs a point: raise -n")
			}
			heat, err := program.Run(ctx, node, *ranks, rod{*points, *steps}, rank.Options{})
			if err != nil {
				return err
			}
			fmt.Println("heat:", heat[0])
			return nil
		},
	})
}

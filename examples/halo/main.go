// Halo lets heat spread over an n × n grid. Each rank has a strip of rows, and puts its edges
// into its neighbours' strips. The strips of even and odd steps are two windows, so a
// rank that is a step ahead writes to the one that is not in use, and no barrier is needed.
//
//	phx run ./examples/halo --local 2 -- -n 256 -steps 1000 -ranks 8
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

type problem struct{ n, steps int }

var halo = rank.New("halo", spread)

func initial(i, j int) float64 { return float64((7*i + 13*j) % 5) }

// relax gives each point of a row the mean of its neighbours. The row's ends stay as they are.
func relax(next, above, row, below []float64) {
	next[0], next[len(row)-1] = row[0], row[len(row)-1]
	for j := 1; j < len(row)-1; j++ {
		next[j] = (above[j] + below[j] + row[j-1] + row[j+1]) / 4
	}
}

// spread returns the rank's rows.
func spread(c *rank.Comm, pr problem) ([]float64, error) {
	n := pr.n
	first, end := c.Share(n)
	// A strip has the row above it, the row below it, and then its own. At the grid's edge the first two are zero.
	const above, below, own = 0, 1, 2
	last := own + end - first - 1
	s := struct {
		step   int
		strips [2][]float64
	}{strips: [2][]float64{make([]float64, (last+1)*n), make([]float64, (last+1)*n)}}
	row := func(step, i int) []float64 { return s.strips[step%2][i*n:][:n] }
	for k := range (end - first) * n {
		s.strips[0][own*n+k] = initial(first+k/n, k%n)
	}
	windows := [2]*rank.Window[float64]{rank.Expose(c, &s.strips[0], nil), rank.Expose(c, &s.strips[1], nil)}
	up, down := c.Grid(false, c.Size()).Shift(0, 1)
	neighbours := min(c.Rank(), 1) + min(c.Size()-1-c.Rank(), 1)

	for ; s.step < pr.steps; s.step++ {
		rank.Safepoint(c, &s)
		c.Progress(s.step, pr.steps)
		w := windows[s.step%2]
		w.Put(up, below*n, row(s.step, own))
		w.Put(down, above*n, row(s.step, last))
		w.Wait(neighbours)
		for i := own; i <= last; i++ {
			before, after := i-1, i+1
			if i == own {
				before = above
			}
			if i == last {
				after = below
			}
			relax(row(s.step+1, i), row(s.step, before), row(s.step, i), row(s.step, after))
		}
	}
	return s.strips[s.step%2][own*n:], nil
}

func main() {
	n, steps := flag.Int("n", 256, "the points along a side"), flag.Int("steps", 1000, "the steps")
	ranks := flag.Int("ranks", 8, "the ranks, of which each needs a row")
	flag.Parse()
	phoenix.Main(phoenix.Program{Apps: []cell.App{halo.App()}, First: func(ctx context.Context, node *phoenix.Node) error {
		if *ranks > *n || *steps < 0 {
			return errors.New("-ranks may be at most -n, and -steps cannot be negative")
		}
		strips, err := halo.Run(ctx, node, *ranks, problem{*n, *steps}, rank.Options{})
		if err != nil {
			return err
		}
		sum := 0.0
		for _, strip := range strips {
			for _, u := range strip {
				sum += u
			}
		}
		fmt.Printf("sum(u) = %.17g\n", sum)
		return nil
	}})
}

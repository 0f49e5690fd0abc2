// Cg solves Poisson's equation on an n × n grid by conjugate gradients. Each rank has a strip of rows.
//
//	phx run ./examples/cg --local 2 -- -n 128 -it 1000 -ranks 2
package main

import (
	"context"
	"flag"
	"fmt"

	"gonum.org/v1/gonum/floats"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/rank"
)

type problem struct{ n, iterations int }

var cg = rank.New("cg", solve)

// solve returns the sum of x.
func solve(c *rank.Comm, pr problem) (float64, error) {
	n, w := pr.n, pr.n+2 // p has a border of zeros, and of its neighbours' rows
	first, end := c.Share(n)
	rows, q := end-first, make([]float64, (end-first)*n)
	up, down := c.Grid(false, c.Size()).Shift(0, 1)
	s := struct {
		it       int
		rr, beta float64
		x, r, p  []float64
	}{x: make([]float64, rows*n), r: make([]float64, rows*n), p: make([]float64, (rows+2)*w)}
	row := func(i int) []float64 { return s.p[(i+1)*w+1:][:n] }
	for k := range s.r {
		s.r[k] = float64(1 + (7*(first+k/n)+13*(k%n))%5)
		s.rr += s.r[k] * s.r[k]
	}
	for s.rr = rank.AllreduceOne(c, s.rr, rank.Sum); s.it < pr.iterations && s.rr > 0; s.it++ {
		rank.Safepoint(c, &s)
		c.Progress(s.it, pr.iterations)
		for i := range rows {
			floats.AddScaledTo(row(i), s.r[i*n:][:n], s.beta, row(i))
		}
		rank.Send(c, up, 0, row(0))
		rank.Sendrecv(c, down, row(rows-1), up, row(-1), 0)
		rank.Recv(c, down, 0, row(rows))
		var pq, rr float64
		for i := range rows {
			above, left, right, below, q := row(i-1), s.p[(i+1)*w:][:n], s.p[(i+1)*w+2:][:n], row(i+1), q[i*n:][:n]
			for j, p := range row(i)[:n] {
				q[j] = 4*p - (above[j] + below[j]) - (left[j] + right[j])
			}
			pq += floats.Dot(row(i), q)
		}
		if pq = rank.AllreduceOne(c, pq, rank.Sum); pq == 0 { // it has converged, and p has underflowed
			break
		}
		for i, alpha := 0, s.rr/pq; i < rows; i++ {
			r := s.r[i*n:][:n]
			floats.AddScaled(s.x[i*n:][:n], alpha, row(i))
			floats.AddScaled(r, -alpha, q[i*n:][:n])
			rr += floats.Dot(r, r)
		}
		rr = rank.AllreduceOne(c, rr, rank.Sum)
		s.beta, s.rr = rr/s.rr, rr
	}
	sum := 0.0
	for _, x := range s.x {
		sum += x
	}
	return rank.AllreduceOne(c, sum, rank.Sum), nil
}

func main() {
	n, iterations := flag.Int("n", 128, "the points along a side"), flag.Int("it", 1000, "the iterations")
	ranks := flag.Int("ranks", 2, "the ranks, of which each needs a row")
	flag.Parse()
	phoenix.Main(phoenix.Program{Apps: []cell.App{cg.App()}, First: func(ctx context.Context, node *phoenix.Node) error {
		if *ranks > *n || *iterations < 0 {
			return fmt.Errorf("-ranks may be at most -n, and -it cannot be negative")
		}
		sums, err := cg.Run(ctx, node, *ranks, problem{*n, *iterations}, rank.Options{})
		if err == nil {
			fmt.Printf("sum(x) = %#.17g\n", sums[0])
		}
		return err
	}})
}

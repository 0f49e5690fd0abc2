package lu

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
)

// verify checks the solutions y against A, which it loads and scales again in place of the
// factors, and puts its findings in r. y is refinable if RCond is too low, but would do
// with a smaller backward error.
func (d driver[T]) verify(ctx context.Context, sys loaded[T], y kernel.Of[T], r *Result) (refinable bool, err error) {
	normX, normDefect := make([]float64, d.nrhs), make([]float64, d.nrhs)
	for i := range d.n {
		for j, value := range y.Row(i)[:d.nrhs] {
			// The way there and back lets the check see it if x overflows or underflows.
			x := shift(value, sys.scaling.ofY(i, j))
			y.Row(i)[j], normX[j] = shift(x, -sys.scaling.ofY(i, j)), max(normX[j], kernel.Abs(x))
		}
	}
	for _, e := range sys.estimates {
		measure(e, y)
	}
	err = d.defects(ctx, sys, y, func(row, side int, b, defect T) {
		if side < d.nrhs {
			normDefect[side] = max(normDefect[side], kernel.Abs(shift(defect, -sys.scaling.ofB(row, side))))
		}
		for _, e := range sys.estimates {
			e.addDefect(row, side, kernel.Abs(b), kernel.Abs(defect))
		}
	})
	if err != nil {
		return false, err
	}

	r.Residual, r.RCond, r.unstable = 0, 0, true
	normA := norm(sys.original.absolute.Data)
	for j := range d.nrhs {
		size := residual(normDefect[j], normA, normX[j], norm(sys.b.Column(j)), d.n)
		if r.Residual = max(r.Residual, size); size >= tolerance && normX[j] < 0x1p-1022 {
			return false, d.withPath(fmt.Errorf("the solution underflows double precision: %s", adviceScale))
		}
	}
	var best float64 // rcond without the backward error
	for _, e := range sys.estimates {
		gain := e.amplification(sys.estimates[0])
		r.RCond, best = max(r.RCond, epsilon/(e.unseen+e.backward)/gain), max(best, epsilon/e.unseen/gain)
		r.unstable = r.unstable && e.backward >= tolerance*float64(d.n)*epsilon
	}
	return r.IllConditioned() && best >= epsilon && r.Residual < tolerance, nil
}

// defects loads the scaled A, and gives take each element of b and of b−Ay, for B and the checked probes.
func (d driver[T]) defects(ctx context.Context, sys loaded[T], y kernel.Of[T], take func(row, side int, b, defect T)) error {
	if err := d.loadMatrix(ctx); err != nil {
		return err
	}
	if err := d.scale(ctx, sys.scaling.rows, sys.scaling.cols); err != nil {
		return err
	}
	// The scan takes the first solution, so that one at least is checked by other
	// code than has made it.
	vectors, place := [][]T{y.Column(0)}, map[int]int{}
	for _, e := range sys.estimates {
		for side := e.first; side < e.first+checkedProbes; side++ {
			if z := d.probeVectors(y.Column(side), sys.original.colMax); z != nil {
				place[side], vectors = len(vectors), append(vectors, z...)
			}
		}
	}
	s, err := d.scan(ctx, vectors...)
	if err != nil {
		return err
	}
	for side, at := range place {
		e := sys.estimates[(side-d.nrhs)/probeCount]
		for i, r := range widen[T](probe(side-e.first, e.weights)) {
			take(i, side, r, r-s.signed.Row(i)[at])
		}
	}
	subtract := func(row, side int, ay T) {
		b := shift(sys.b.Row(row)[side], sys.scaling.ofB(row, side))
		take(row, side, b, b-ay)
	}
	for i, ay := range s.signed.Column(0) {
		subtract(i, 0, ay)
	}
	return d.multiply(ctx, y.ColRange(1, d.nrhs), func(row, col int, ay T) { subtract(row, 1+col, ay) })
}

package lu

// This file judges a matrix and a solution.
//
// A small residual does not show that x is near the solution: the error is A⁻¹ times
// the defect b−Ax. LAPACK estimates the norm of A⁻¹ by solving with the transpose,
// which needs L, and L is gone by then. So the job carries probes along: right-hand
// sides r that are random, with each element on the scale of its row's sum. Their solutions
// show what A⁻¹ makes of rounding errors, and never exceed Skeel's condition number
// ‖|A⁻¹|·|A|‖∞.
//
// Those errors are about ε of a row's sum. In a large matrix, or with pivot growth,
// they are more, so the defects are measured too.

import (
	"fmt"
	"math"
	"slices"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
)

const (
	epsilon = 0x1p-53
	// tolerance is the error, in units of n·ε, that counts as rounding.
	tolerance = 16

	// probeCount is more than one because a random r can happen to lie almost in the
	// range of a singular A.
	probeCount = 7
	// checkedProbes is how many of them have their defects measured. That shows a
	// singular A for which b happens to have an exact solution.
	checkedProbes = 2
	// unseenError is added to the measured backward error. A defect
	// shows neither the rounding of A and b themselves nor its own, and a few probes
	// fall short of the worst case.
	unseenError = 4 * epsilon

	adviceScale  = "scale the system so that its numbers are nearer to 1"
	adviceGrowth = "the pivots grow too much, which another order of the columns may avoid"
)

// checkEntries refuses a matrix for what the sizes of its rows and columns show.
func checkEntries(rowSums, colMax []float64) error {
	infinite := func(v float64) bool { return !finite(v) }
	if j := slices.IndexFunc(colMax, infinite); j >= 0 {
		return fmt.Errorf("repeated entries in column %d add up to infinity", j+1)
	}
	if i := slices.IndexFunc(rowSums, infinite); i >= 0 {
		return fmt.Errorf("the sum of row %d overflows double precision: %s", i+1, adviceScale)
	}
	if i := slices.Index(rowSums, 0); i >= 0 {
		return fmt.Errorf("%w: row %d is all zeros", ErrSingular, i+1)
	}
	if j := slices.Index(colMax, 0); j >= 0 {
		return fmt.Errorf("%w: column %d is all zeros", ErrSingular, j+1)
	}
	return nil
}

// probe returns one of the vectors r, with each element on the scale of its row. Real
// ones serve a complex matrix too, as they span its space.
func probe(number int, weights []float64) []float64 {
	r := make([]float64, len(weights))
	randomRow(r, 0, maxOrder+number, 0) // a row that no random matrix has
	for i := range r {
		r[i] += math.Copysign(0.5, r[i]) // none near zero
		// Rows that are alike round alike, so the last probe has one sign. For a
		// Laplacian, that is also the worst case.
		if number == probeCount-1 {
			r[i] = math.Abs(r[i])
		}
		r[i] *= weights[i]
	}
	return r
}

// estimate finds by how much rounding errors grow on their way into y, the solution of
// the scaled system. It measures each unknown in a unit of its own.
//
// An unscaled system has one estimate, with units of 1. A scaled system has two, as the
// scales of the columns can be read in two ways, and the estimate is sharper if x has
// the shape of the units. Each bounds the same error, so the better one counts.
type estimate struct {
	// weights has the scale of each row's rounding errors: |A|·units, or less for a long row.
	units, weights []float64
	// The right-hand sides begin with nrhs of B, and have its probes from first up to end.
	nrhs, first, end int
	// sizes has ‖y/units‖∞ for each right-hand side.
	sizes []float64
	// backward is the largest defect, as a fraction of its row's weight times its
	// right-hand side's size. unseen is the same for the errors that no defect shows.
	backward, unseen float64
}

func measure[T Number](e *estimate, y kernel.Of[T]) {
	e.sizes, e.backward, e.unseen = make([]float64, y.Cols), 0, unseenError
	for i, unit := range e.units {
		for j, v := range y.Row(i) {
			e.sizes[j] = max(e.sizes[j], kernel.Abs(v)/unit)
		}
	}
}

// addDefect takes the magnitudes of an element of a right-hand side, and of its defect.
func (e *estimate) addDefect(row, side int, b, defect float64) {
	own := side < e.nrhs || e.first <= side && side < e.end
	// A sum that has overflowed says nothing about A, and fails the residual.
	if own && defect != 0 && finite(defect) {
		e.backward = max(e.backward, defect/e.weights[row]/e.sizes[side])
	}
	if side < e.nrhs && e.sizes[side] > 0 && finite(b) {
		e.unseen = max(e.unseen, b/e.weights[row]/e.sizes[side]*unseenError)
	}
}

// amplification returns the relative error of y, in the units of main, for each
// unit of backward error.
func (e *estimate) amplification(main *estimate) float64 {
	// stretch and misfit convert a relative error in e's units into one in main's.
	var stretch float64
	for i, unit := range e.units {
		stretch = max(stretch, unit/main.units[i])
	}
	growth, misfit := norm(e.sizes[e.first:e.end]), 1.0
	for j, size := range main.sizes[:e.nrhs] {
		if size > 0 && finite(size) {
			misfit = max(misfit, e.sizes[j]/size*stretch)
		}
	}
	if !finite(growth) {
		return math.Inf(1)
	}
	return max(1, growth) * misfit
}

// residual returns worst / (ε·(‖A‖∞·‖x‖∞ + ‖b‖∞)·n), for the defect of x.
func residual(worst, normA, normX, normB float64, n int) float64 {
	if worst == 0 {
		return 0 // also for b = 0, where the formula is 0/0
	}
	// A denominator that overflowed would pass any x.
	scale := 2 * max(1, min(normX, math.MaxFloat64/2))
	return worst / scale / (normA*(normX/scale) + normB/scale) / (epsilon * float64(n))
}

// norm returns ‖v‖∞, which is not finite if v has a NaN.
func norm[T Number](v []T) (largest float64) {
	for _, e := range v {
		largest = max(largest, kernel.Abs(e))
	}
	return largest
}

func ones[T Number](n int) []T { return slices.Repeat([]T{1}, n) }

// widen returns real numbers as either kind.
func widen[T Number](v []float64) []T {
	wide := make([]T, len(v))
	for i, e := range v {
		wide[i] = kernel.From[T](complex(e, 0))
	}
	return wide
}

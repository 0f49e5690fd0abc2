package lu

// This file judges a matrix and a solution.
//
// A small residual does not show that x is near the solution: the error is A⁻¹ times
// the defect b−Ax. LAPACK estimates the norm of A⁻¹ by solving with the transpose,
// which needs L, and L is gone by then. So the job carries probes along: right-hand
// sides r that are random, with each element as large as its row's sum. Their solutions
// show what A⁻¹ makes of rounding errors, and never exceed Skeel's condition number
// ‖|A⁻¹|·|A|‖∞.
//
// Those errors are at least ε of a row's sum. In a large matrix, or with pivot growth,
// they are more, so the defects are measured too.

import (
	"fmt"
	"math"
	"slices"
)

const (
	epsilon = 0x1p-53
	// tolerance is the error, in units of n·ε, that counts as rounding.
	tolerance = 16

	// probeCount is more than one because a random r can happen to lie almost in the
	// range of a singular A. With one column of b, they fill the kernels' narrowest tile.
	probeCount = 7
	// checkedProbes is how many of them have their defects measured. That shows a
	// singular A for which b happens to have an exact solution.
	checkedProbes = 2
	// unseenError, in units of ε, is added to the measured backward error. A defect
	// shows neither the rounding of A and b themselves nor its own, and a few probes
	// fall short of the worst case.
	unseenError = 4

	adviceScale = "scale the system so that its numbers are nearer to 1"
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

// probe returns one of the vectors r, with each element on the scale of its row.
func probe(number int, rowSums []float64) []float64 {
	r := make([]float64, len(rowSums))
	randomRow(r, 0, maxOrder+number, 0) // a row that no random matrix has
	for i := range r {
		r[i] += math.Copysign(0.5, r[i]) // none near zero
		// Rows that are alike round alike, so the last probe has one sign. For a
		// Laplacian, that is also the worst case.
		if number == probeCount-1 {
			r[i] = math.Abs(r[i])
		}
		r[i] *= rowSums[i]
	}
	return r
}

// condition estimates by how much rounding errors grow on their way into x. All of
// its numbers are those of the scaled system.
type condition struct {
	// rowSums is |A|·1, and sizes has ‖x‖∞ for each right-hand side.
	rowSums, sizes []float64
	// growth is the largest element of the probes' solutions.
	growth float64
	// backward is the largest defect, as a fraction of its row's sum times ‖x‖∞.
	backward float64
}

func (c *condition) addDefect(row, side int, defect float64) {
	// A sum that has overflowed says nothing about A, and fails the residual.
	if defect != 0 && finite(defect) {
		c.backward = max(c.backward, math.Abs(defect)/c.rowSums[row]/c.sizes[side])
	}
}

// unstable reports whether the elimination has done more than round.
func (c *condition) unstable() bool { return c.backward >= tolerance*float64(len(c.rowSums))*epsilon }

// reciprocal returns [Result.RCond].
func (c *condition) reciprocal() float64 {
	if !finite(c.growth) {
		return 0
	}
	return 1 / max(1, c.growth) / (unseenError + c.backward/epsilon)
}

// residual returns worst / (ε·(‖A‖∞·‖x‖∞ + ‖b‖∞)·n), for the defect of x.
func residual(worst float64, x, b []float64, normA float64) float64 {
	if worst == 0 {
		return 0 // also for b = 0, where the formula is 0/0
	}
	// A denominator that overflowed would pass any x.
	scale := 2 * max(1, min(norm(x), math.MaxFloat64/2))
	return worst / scale / (normA*(norm(x)/scale) + norm(b)/scale) / (epsilon * float64(len(b)))
}

// norm returns ‖v‖∞, or NaN if v has one.
func norm(v []float64) float64 {
	var largest float64
	for _, e := range v {
		largest = max(largest, math.Abs(e))
	}
	return largest
}

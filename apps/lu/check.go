package lu

// This file judges a matrix and a solution.
//
// Rounding often leaves a singular matrix a tiny pivot instead of a zero, and
// the residual does not show it. But neither does a tiny pivot show that a matrix
// is singular: it may just be badly scaled. So the job also solves Az = r for a
// random r. If A is singular, z is huge and all but a null vector. And a v ≠ 0
// with |Av| ≤ δ·|A|·|v| in every row proves, whatever the scaling, that changing
// each entry of A by at most the fraction δ makes it singular (Oettli and Prager).

import (
	"fmt"
	"math"
	"slices"
)

const (
	epsilon = 0x1p-53
	// tolerance is the error, in units of n·ε, that counts as rounding.
	tolerance = 16

	// probeCount is more than one because a random r can happen to lie almost
	// in the range of a singular A.
	probeCount = 2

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
		// The cap leaves room for the growth that r is there to find.
		r[i] *= min(rowSums[i], math.MaxFloat64*epsilon*epsilon)
	}
	return r
}

// nullCandidates returns z with ever more of its small elements set to zero.
// Where a null vector has zeros, z has noise, which nothing would cancel.
func nullCandidates(z, colMax []float64) [][]float64 {
	weights := make([]float64, len(z))
	for j := range z {
		weights[j] = math.Abs(z[j]) * colMax[j]
	}
	largest := norm(weights)
	if largest == 0 || !finite(largest) {
		return nil
	}
	candidates := [][]float64{z}
	for _, cut := range []float64{1e-13, 1e-10, 1e-6} {
		v := slices.Clone(z)
		for j, weight := range weights {
			if weight < cut*largest {
				v[j] = 0
			}
		}
		if !slices.Equal(v, candidates[len(candidates)-1]) {
			candidates = append(candidates, v)
		}
	}
	return candidates
}

// singular judges the products of A and the null candidates, of which z is the
// first.
func singular(candidates []product, r []float64) bool {
	delta := tolerance * float64(len(r)) * epsilon
	// Elimination can leave a null vector much less accurate than that. Weaker
	// proof will do if z also fails to solve Az = r, as it must if A is singular.
	if len(candidates) > 0 && !candidates[0].resembles(r) {
		delta = max(delta, 1e-9)
	}
	return slices.ContainsFunc(candidates, func(p product) bool { return p.vanishes(delta) })
}

func (p product) resembles(r []float64) bool {
	for i, sum := range p.signed {
		if math.Abs(sum-r[i]) > math.Abs(r[i])/128 {
			return false
		}
	}
	return true
}

// vanishes reports whether the terms of every row cancel, but for the fraction delta.
func (p product) vanishes(delta float64) bool {
	for i, sum := range p.signed {
		if !finite(p.absolute[i]) || math.Abs(sum) > delta*p.absolute[i] {
			return false
		}
	}
	return true
}

// defect returns ‖Ax−b‖∞.
func defect(ax, b []float64) (worst float64) {
	for i := range b {
		worst = max(worst, math.Abs(ax[i]-b[i]))
	}
	return worst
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

package lu

// This file has what a job does differently if it resumes a checkpoint of format 1,
// whose input and output it must repeat. Such a job is not scaled.

import (
	"slices"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
)

func (l layout) probes() int {
	switch {
	case l.keepsFactors:
		return 0
	case l.format == 1:
		return 2
	}
	return 2 * probeCount // a set for each estimate
}

// rowMaxima is the length of rowMax in a class's scan.
func (l layout) rowMaxima(class int) int {
	if l.format == 1 {
		return 0
	}
	return l.rows(class)
}

// probeVectors returns what the check multiplies A by for a probe's solution z. Format 1
// followed z by copies with ever more of its small elements set to zero.
func (d driver[T]) probeVectors(z []T, colMax []float64) [][]T {
	candidates := [][]T{z}
	if d.format > 1 {
		return candidates
	}
	weights := make([]float64, len(z))
	for j := range z {
		weights[j] = kernel.Abs(z[j]) * colMax[j]
	}
	largest := norm(weights)
	if largest == 0 || !finite(largest) {
		return nil
	}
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

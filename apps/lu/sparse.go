package lu

// This file finds a better scaling than LAPACK's for a sparse matrix whose columns
// differ widely. There, a row's largest entry may show its column's scale instead of
// the row's, and scaling by it drowns the rest of the row.

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
)

const (
	// A sparse matrix has at most sparseRow entries in an average row, and is at least half zeros.
	sparseRow = 256
	// drowned is how many bits an entry must lose to count as drowned.
	drowned = 20
	// leastGain is how many bits another scaling must add to the determinant. Less
	// does not make a good matrix look singular.
	leastGain = 48
)

var errDense = errors.New("the matrix is dense")

// logMatrix has log₂|a| for each entry of a sparse matrix. A scaling of it is a vector of
// 2n logarithms, the rows' and then the columns'. To index that, an entry's col counts from n.
type logMatrix []entry

// readLogs reads the matrix's source again. It returns nil for a dense matrix.
func (d driver[T]) readLogs(ctx context.Context) (logMatrix, error) {
	type number struct {
		row, col int32
		value    T
	}
	var all []number
	err := readEntries(ctx, d.source, func(row, col int, value complex128) error {
		if all = append(all, number{int32(row), int32(d.n + col), kernel.From[T](value)}); len(all) > d.n*min(sparseRow, max(d.n/2, 3)) {
			return errDense
		}
		return nil
	})
	if errors.Is(err, errDense) {
		return nil, nil
	}
	// The result must not depend on the file's order, nor on a processor's last bits.
	byPlace := func(a, b number) int { return cmp.Or(cmp.Compare(a.row, b.row), cmp.Compare(a.col, b.col)) }
	slices.SortStableFunc(all, byPlace)
	m := make(logMatrix, 0, len(all))
	for i, e := range all {
		if i+1 < len(all) && byPlace(e, all[i+1]) == 0 {
			all[i+1].value += e.value
		} else if log := math.Round(256*math.Log2(kernel.Abs(e.value))) / 256; finite(log) {
			m = append(m, entry{e.row, e.col, log})
		}
	}
	return m, err
}

// betterScaling tries scaling the columns first, and by least squares. It returns
// false unless one of those is far better than LAPACK's rows first.
func (m logMatrix) betterScaling(colMax []float64) (scaling, bool) {
	if m == nil {
		return scaling{}, false
	}
	n := len(colMax)
	lapack, byColumns := m.normalize(make([]float64, 2*n)), make([]float64, 2*n)
	for j, size := range colMax {
		byColumns[n+j] = -float64(exponent(size))
	}
	best, lost := lapack, 0
	for i, s := range [][]float64{m.normalize(byColumns), m.normalize(m.leastSquares(n))} {
		change := slices.Clone(s[n:])
		addMultiple(change, -1, lapack[n:])
		rescued := m.rescued(s, lapack)
		// Columns that grow steadily drown nothing, and leave the rows alike once they are scaled.
		needed := rescued > 0 || i == 0 && spread(change) > 1.5*drowned && spread(s[:n]) < drowned
		// With no entry above 1, a larger sum means a determinant that is further from zero.
		if needed && sum(s) > sum(best)+leastGain && spread(change) < unitRange {
			best, lost = s, rescued
		}
	}
	s := scaling{rows: floors(best[:n]), cols: floors(best[n:])}
	s.units = [][]int32{floors(lapack[n:]), s.cols}
	// Other column scales can also hide a few nearly dependent rows. So they set the
	// norm of the error only if LAPACK's scaling drowns entries throughout the matrix.
	if lost >= max(n/2, 8) {
		slices.Reverse(s.units)
	}
	return s, sum(best) > sum(lapack)
}

// rescued counts the entries that matter when scaled by s, and are drowned by lapack.
func (m logMatrix) rescued(s, lapack []float64) (count int) {
	for _, e := range m {
		if e.scaled(s) > -4 && e.scaled(lapack) < e.scaled(s)-drowned {
			count++
		}
	}
	return count
}

func spread(v []float64) float64 { return slices.Max(v) - slices.Min(v) }

func floors(v []float64) (powers []int32) {
	for _, e := range v {
		powers = append(powers, int32(math.Floor(e)))
	}
	return powers
}

func (e entry) scaled(s []float64) float64 { return e.value + s[e.row] + s[e.col] }

// normalize changes s so that the largest entry of each row is 1, and then that of each column.
func (m logMatrix) normalize(s []float64) []float64 {
	n := len(s) / 2
	for _, first := range []int{0, n} {
		largest := slices.Repeat([]float64{math.Inf(-1)}, 2*n)
		for _, e := range m {
			largest[e.row], largest[e.col] = max(largest[e.row], e.scaled(s)), max(largest[e.col], e.scaled(s))
		}
		addMultiple(s[first:][:n], -1, largest[first:])
	}
	return s
}

// leastSquares returns Curtis and Reid's scaling, which minimizes the squares of the
// logarithms, and so undoes any scaling exactly. It uses conjugate gradients.
func (m logMatrix) leastSquares(n int) []float64 {
	s, r := make([]float64, 2*n), make([]float64, 2*n)
	for _, e := range m {
		r[e.row] -= e.value
		r[e.col] -= e.value
	}
	p, q := slices.Clone(r), make([]float64, 2*n)
	for step, size := 0, dot(r, r); step < 4*n && size > 1e-6; step++ {
		clear(q)
		for _, e := range m {
			q[e.row] += p[e.row] + p[e.col]
			q[e.col] += p[e.row] + p[e.col]
		}
		length, before := size/dot(p, q), size
		addMultiple(s, length, p)
		addMultiple(r, -length, q)
		size = dot(r, r)
		copy(q, r)
		addMultiple(q, size/before, p)
		p, q = q, p
	}
	return s
}

// These round alike on every processor, unlike gonum's: the conversions forbid fusing.

func addMultiple(to []float64, factor float64, v []float64) {
	for i := range to {
		to[i] += float64(factor * v[i])
	}
}

func dot(u, v []float64) (total float64) {
	for i := range u {
		total += float64(u[i] * v[i])
	}
	return total
}

func sum(v []float64) float64 { return dot(v, ones[float64](len(v))) }

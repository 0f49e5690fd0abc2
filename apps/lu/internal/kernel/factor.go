package kernel

import "math"

const (
	// leafWidth is the most columns that are factored in a dense copy. Within
	// the panel, narrow columns would use a fraction of each page and of the
	// cache's sets. An odd number of lines uses all the sets.
	leafWidth = 3 * lineWidth
	// maxRows bounds the rows of one call to a routine.
	maxRows = 4096
)

func (t *tiled) Factor(a Matrix, swaps []int) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	halve(t, a, 0, a.Cols, leafWidth, func(lo, hi int) {
		columns := a.view(lo, lo, a.Rows-lo, hi-lo)
		leaf := s.leaf.matrix(columns.Rows, leafWidth)
		t.fillLeaf(leaf, columns)
		halve(t, leaf, 0, roundUp(columns.Cols, lineWidth), lineWidth, func(from, to int) {
			t.factorStrip(s, leaf, from, min(to, columns.Cols), swaps[lo:])
		})
		for i := lo; i < hi; i++ {
			swaps[i] += lo
			swap(a.Row(i), a.Row(swaps[i]))
		}
		t.fillLeaf(columns, leaf.view(0, 0, columns.Rows, columns.Cols))
	})
}

// fillLeaf is fill between a leaf and its place in the panel.
func (t *tiled) fillLeaf(to, from Matrix) {
	if to.Cols != leafWidth || from.Cols != leafWidth {
		to.fill(from)
		return
	}
	for i := 0; i < to.Rows; i += maxRows {
		t.copyLeaf(min(maxRows, to.Rows-i), &to.Row(i)[0], to.Stride, &from.Row(i)[0], from.Stride)
	}
}

// halve factors the columns from lo up to hi by halves, which leaves nearly all of
// the work to Update. base factors up to unit columns, and swaps whole rows of a.
func halve[T Number](t Arithmetic[T], a Of[T], lo, hi, unit int, base func(lo, hi int)) {
	if hi-lo <= unit {
		base(lo, hi)
		return
	}
	mid := lo + roundUp((hi-lo)/2, unit)
	halve(t, a, lo, mid, unit, base)
	u := a.view(lo, mid, mid-lo, hi-mid)
	t.SolveLower(a.view(lo, lo, mid-lo, mid-lo), u)
	t.Update(a.view(mid, mid, a.Rows-mid, hi-mid), a.view(mid, lo, a.Rows-mid, mid-lo), u)
	halve(t, a, mid, hi, unit, base)
}

// factorStrip factors columns within one line, with one pass over them for each:
// the pass that eliminates a column also finds the pivot of the next.
func (t *tiled) factorStrip(s *scratch, a Matrix, lo, hi int, swaps []int) {
	x := a.view(lo, lo, a.Rows-lo, lineWidth)
	best, largest := 0, 0.0
	for i := range x.Rows {
		if size := math.Abs(x.Data[i*x.Stride]); size > largest {
			best, largest = i, size
		}
	}
	for col := range hi - lo {
		swaps[lo+col] = lo + best
		swap(a.Row(lo+col), a.Row(lo+best))

		// These make eliminate keep the multipliers to the left of col, put
		// the new one in col, and update the rest.
		for j := range lineWidth {
			s.keep[j], s.u[j] = math.MaxUint64, 0
		}
		s.keep[col], s.u[col] = 0, -1
		copy(s.u[col+1:], x.Row(col)[col+1:])
		pivot, next := x.Row(col)[col], min(col+1, lineWidth-1)
		if pivot == 0 {
			pivot = 1 // the column is all zeros; 0/0 would spoil the pivots' record
		}
		best = col + 1
		for i := col + 1; i < x.Rows; i += maxRows {
			found := i + t.eliminate(&x.Row(i)[0], x.Stride, min(maxRows, x.Rows-i), col, next, pivot, &s.keep, &s.u)
			if i == col+1 || math.Abs(x.Row(found)[next]) > math.Abs(x.Row(best)[next]) {
				best = found
			}
		}
	}
}

func swap[T Number](a, b []T) {
	for i := range a {
		a[i], b[i] = b[i], a[i]
	}
}

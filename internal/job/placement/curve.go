package placement

import (
	"cmp"
	"math/bits"
	"slices"
)

// Curve lists the cells of a grid, by their row-major numbers, so that every
// run of the list is a compact region: the grid is halved again and again,
// across and along in turn. A node that has one of P equal runs then needs
// about 1/√P of the rows and of the columns.
//
// With scatter, the columns are first put in bit-reversed order, in which every
// run is spread evenly from left to right.
func Curve(rows, cols int, scatter bool) []int {
	column := make([]int, cols)
	for c := range column {
		column[c] = c
	}
	if scatter {
		slices.SortFunc(column, func(a, b int) int {
			return cmp.Compare(bits.Reverse(uint(a)), bits.Reverse(uint(b)))
		})
	}
	curve := make([]int, 0, rows*cols)
	var halve func(r0, r1, c0, c1 int, across bool)
	halve = func(r0, r1, c0, c1 int, across bool) {
		switch {
		case r1-r0 == 1 && c1-c0 == 1:
			curve = append(curve, r0*cols+column[c0])
		case c1-c0 == 1 || across && r1-r0 > 1:
			halve(r0, (r0+r1)/2, c0, c1, false)
			halve((r0+r1)/2, r1, c0, c1, false)
		default:
			halve(r0, r1, c0, (c0+c1)/2, true)
			halve(r0, r1, (c0+c1)/2, c1, true)
		}
	}
	halve(0, rows, 0, cols, true)
	return curve
}

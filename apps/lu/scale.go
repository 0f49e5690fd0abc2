package lu

// This file scales a badly scaled system, by the rules of LAPACK's dgesvx. Otherwise
// pivoting would choose rows for their units. Powers of two round nothing.

import (
	"context"
	"math"
	"slices"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
)

// scaling has the exponents of three diagonal matrices: R for the rows, C for the columns
// and S for the right-hand sides. The job solves RAC·y = RbS, and x is CyS⁻¹.
type scaling struct {
	rows, cols, sides []int32
	// units has the column scales of each [estimate]. The error of x is measured
	// in the first. An unscaled system has none.
	units [][]int32
}

// unitRange is the most bits by which an estimate's units differ. It leaves room
// for their rounding errors above the smallest double.
const unitRange = 900

// balance returns the powers of two that bring sizes just below 2^top. Sizes within
// a factor of ten of each other all get the same, and then even is true.
func balance(sizes []float64, top int32) (powers []int32, even bool) {
	largest := slices.Max(sizes)
	even = slices.Min(sizes) >= largest/10
	for _, size := range sizes {
		if even {
			size = largest
		}
		powers = append(powers, top-exponent(max(size, math.SmallestNonzeroFloat64)))
	}
	return powers, even
}

func exponent(v float64) int32 {
	_, e := math.Frexp(v)
	return int32(e)
}

func shift(v float64, power int32) float64 {
	if power == 0 {
		return v
	}
	return math.Ldexp(v, int(power))
}

// equilibrate scales the loaded matrix if it needs that.
func (d driver) equilibrate(ctx context.Context, original scan) (scaling, error) {
	// The rows first go as high as their sums allow, so that no small column underflows.
	const top = 1000
	none := make([]int32, d.n)
	rows, evenRows := balance(original.rowMax, top)
	byColumns, evenCols := balance(original.colMax, 0)
	if e := exponent(norm(original.rowMax)); d.format == 1 || evenRows && evenCols && max(e, -e) < top/2 {
		return scaling{rows: none, cols: none}, nil
	}
	if !evenRows && d.matrix != nil {
		logs, err := d.readLogs(ctx)
		if err != nil {
			return scaling{}, err
		}
		if s, ok := logs.betterScaling(original.colMax); ok {
			return s, d.scale(ctx, s.rows, s.cols)
		}
	}
	if err := d.scale(ctx, rows, none); err != nil {
		return scaling{}, err
	}
	halfway, err := d.scan(ctx, ones(d.n))
	if err != nil {
		return scaling{}, err
	}
	cols, _ := balance(halfway.colMax, top)
	for i := range rows {
		rows[i] -= top
	}
	s := scaling{rows: rows, cols: cols, units: [][]int32{cols, byColumns}}
	return s, d.scale(ctx, slices.Repeat([]int32{-top}, d.n), cols)
}

// scale multiplies the rows and columns of the loaded matrix by powers of two.
func (d driver) scale(ctx context.Context, rows, cols []int32) error {
	if !slices.ContainsFunc(slices.Concat(rows, cols), func(power int32) bool { return power != 0 }) {
		return nil
	}
	for class := range d.classes {
		own := make([]int32, d.rows(class))
		for i := range own {
			own[i] = rows[d.global(class, i)]
		}
		for col := range d.steps {
			powers := slices.Concat(own, cols[d.firstColumn(col):][:d.width(col)])
			if err := d.job.Send(ctx, d.id(class, col), kindScale.tag(0), bytesOf(powers)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *tileCell) scale(powers []int32) {
	for i := range s.tiles.Rows {
		row := s.tiles.Row(i)
		for j, power := range powers[s.tiles.Rows:] {
			row[j] = shift(row[j], powers[i]+power)
		}
	}
}

// chooseRHSScales chooses S so that each column of b comes out near 1.
func (s scaling) chooseRHSScales(b kernel.Matrix) {
	seen := make([]bool, b.Cols)
	for i, power := range s.rows {
		for j, v := range b.Row(i) {
			if fit := -power - exponent(v); v != 0 && (!seen[j] || fit < s.sides[j]) {
				s.sides[j], seen[j] = fit, true
			}
		}
	}
}

// side scales an element of b, and defect undoes that.
func (s scaling) side(row, col int, v float64) float64 { return shift(v, s.rows[row]+s.sides[col]) }

func (s scaling) defect(row, col int, v float64) float64 { return shift(v, -s.rows[row]-s.sides[col]) }

// toX turns an element of y into that of x, and toY back.
func (s scaling) toX(row, col int, v float64) float64 { return shift(v, s.cols[row]-s.sides[col]) }

func (s scaling) toY(row, col int, v float64) float64 { return shift(v, s.sides[col]-s.cols[row]) }

// unitsOfY turns column scales into a unit for each element of y. The largest is 1.
func (s scaling) unitsOfY(scales []int32) (units []float64) {
	most := int32(math.MinInt32)
	for j, power := range scales {
		most = max(most, power-s.cols[j])
	}
	for j, power := range scales {
		units = append(units, shift(1, max(power-s.cols[j]-most, -unitRange)))
	}
	return units
}

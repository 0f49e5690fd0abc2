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

// shift multiplies by a power of two.
func shift[T Number](v T, power int32) T {
	if power == 0 {
		return v
	}
	z := kernel.Complex(v)
	return kernel.From[T](complex(math.Ldexp(real(z), int(power)), math.Ldexp(imag(z), int(power))))
}

// equilibrate scales the loaded matrix if it needs that.
func (d driver[T]) equilibrate(ctx context.Context, original scan[T]) (scaling, error) {
	// The rows first go as high as their sums allow, so that no small column underflows.
	const top = 1000
	none := make([]int32, d.n)
	rows, evenRows := balance(original.rowMax, top)
	byColumns, evenCols := balance(original.colMax, 0)
	if e := exponent(norm(original.rowMax)); d.format == 1 || evenRows && evenCols && max(e, -e) < top/2 {
		return scaling{rows: none, cols: none}, nil
	}
	if !evenRows && d.source != nil {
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
	halfway, err := d.scan(ctx, ones[T](d.n))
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
func (d driver[T]) scale(ctx context.Context, rows, cols []int32) error {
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

func (s *tileCell[T]) scale(powers []int32) {
	for i := range s.tiles.Rows {
		row, cols := kernel.Doubles(s.tiles.Row(i)), powers[s.tiles.Rows:]
		for j, part := range row {
			row[j] = math.Ldexp(part, int(powers[i]+cols[j/kernel.Parts[T]()]))
		}
	}
}

// rhsScales chooses S so that each column of b comes out near 1, once its rows are scaled.
func rhsScales[T Number](b kernel.Of[T], rows []int32) []int32 {
	sides, seen := make([]int32, b.Cols), make([]bool, b.Cols)
	for i, power := range rows {
		for j, v := range b.Row(i) {
			if fit := -power - exponent(min(kernel.Abs(v), math.MaxFloat64)); v != 0 && (!seen[j] || fit < sides[j]) {
				sides[j], seen[j] = fit, true
			}
		}
	}
	return sides
}

// ofB returns the power of two that scales an element of b.
func (s scaling) ofB(row, col int) int32 { return s.rows[row] + s.sides[col] }

// ofY returns the one that turns an element of y into that of x.
func (s scaling) ofY(row, col int) int32 { return s.cols[row] - s.sides[col] }

// unitsOfY turns column scales into a unit for each element of y. The largest is 1.
func (s scaling) unitsOfY(scales []int32) (units []float64) {
	most := int32(math.MinInt32)
	for j, power := range scales {
		most = max(most, power-s.cols[j])
	}
	for j, power := range scales {
		units = append(units, shift(1.0, max(power-s.cols[j]-most, -unitRange)))
	}
	return units
}

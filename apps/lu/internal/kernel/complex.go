package kernel

import (
	"math"
	"sync"
)

// For returns k's arithmetic for a kind of number.
func For[T Number](k Kernel) Arithmetic[T] {
	if same, ok := k.(Arithmetic[T]); ok {
		return same
	}
	return any(complexKernel{k}).(Arithmetic[T])
}

// complexKernel has a real kernel do complex arithmetic, with no more operations than
// that takes anyway. Multiplying by x+iy is a linear map of a number's two parts, so
// the smaller operand is copied with a real block of 2×2 for each element.
type complexKernel struct{ Kernel }

type complexMatrix = Of[complex128]

// complexScratch is room for copies of the operands.
type complexScratch struct{ blocks, rows, leaf room }

var complexScratches = sync.Pool{New: func() any { return new(complexScratch) }}

// Update uses C and A where they lie. A row of B becomes two: itself, and i times itself.
func (k complexKernel) Update(c, a, b complexMatrix) {
	if c.empty() || a.empty() {
		return
	}
	s := complexScratches.Get().(*complexScratch)
	defer complexScratches.Put(s)
	blocks := s.blocks.matrix(2*b.Rows, 2*b.Cols)
	for p := range b.Rows {
		row, turned := b.Row(p), as[complex128](blocks.Row(2*p+1))
		copy(blocks.Row(2*p), Doubles(row))
		for j, z := range row {
			turned[j] = complex(-imag(z), real(z))
		}
	}
	k.Kernel.Update(c.Doubles(), a.Doubles(), blocks)
}

// SolveLower gives the real and the imaginary parts of B rows of their own. The blocks
// of L then make a real triangle with a unit diagonal.
func (k complexKernel) SolveLower(l, b complexMatrix) {
	if b.empty() {
		return
	}
	s := complexScratches.Get().(*complexScratch)
	defer complexScratches.Put(s)
	blocks, rows := s.blocks.matrix(2*b.Rows, 2*b.Rows), s.rows.matrix(2*b.Rows, b.Cols)
	for i := range b.Rows {
		upper, lower := as[complex128](blocks.Row(2*i)), as[complex128](blocks.Row(2*i+1))
		for p, z := range l.Row(i)[:i] {
			upper[p], lower[p] = complex(real(z), -imag(z)), complex(imag(z), real(z))
		}
		lower[i] = 0
		re, im := rows.Row(2*i), rows.Row(2*i+1)
		for j, z := range b.Row(i) {
			re[j], im[j] = real(z), imag(z)
		}
	}
	k.Kernel.SolveLower(blocks, rows)
	for i := range b.Rows {
		row, re, im := b.Row(i), rows.Row(2*i), rows.Row(2*i+1)
		for j := range row {
			row[j] = complex(re[j], im[j])
		}
	}
}

// complexLine is the complex numbers in a cache line.
const complexLine = lineWidth / 2

// Factor halves the panel as the real one does, down to leaves and then to lines.
func (k complexKernel) Factor(a complexMatrix, swaps []int) {
	s := complexScratches.Get().(*complexScratch)
	defer complexScratches.Put(s)
	halve(k, a, 0, a.Cols, leafWidth/2, func(lo, hi int) {
		columns := a.view(lo, lo, a.Rows-lo, hi-lo)
		leaf := Dense(as[complex128](s.leaf.matrix(columns.Rows, leafWidth).Data), leafWidth/2)
		leaf.fill(columns)
		halve(k, leaf, 0, roundUp(columns.Cols, complexLine), complexLine, func(from, to int) {
			factorComplexStrip(leaf, from, min(to, columns.Cols), swaps[lo:])
		})
		for i := lo; i < hi; i++ {
			swaps[i] += lo
			swap(a.Row(i), a.Row(swaps[i]))
		}
		columns.fill(leaf.ColRange(0, columns.Cols))
	})
}

// pivotSize is LAPACK's measure of a complex pivot, which needs no square root.
func pivotSize(z complex128) float64 { return math.Abs(real(z)) + math.Abs(imag(z)) }

// factorComplexStrip is factorStrip for complex numbers.
func factorComplexStrip(a complexMatrix, lo, hi int, swaps []int) {
	x := a.view(lo, lo, a.Rows-lo, complexLine)
	line := func(i int) *[complexLine]complex128 { return (*[complexLine]complex128)(x.Data[i*x.Stride:]) }
	best, largest := 0, 0.0
	for i := range x.Rows {
		if size := pivotSize(line(i)[0]); size > largest {
			best, largest = i, size
		}
	}
	for col := range hi - lo {
		swaps[lo+col] = lo + best
		swap(a.Row(lo+col), a.Row(lo+best))

		u, next := *line(col), min(col+1, complexLine-1)
		if u[col] == 0 {
			u[col] = 1 // the column is all zeros; 0/0 would spoil the pivots' record
		}
		// Multiplying is faster, but the reciprocal of an extreme pivot is out of range.
		reciprocal, extreme := div(1, u[col]), pivotSize(u[col]) < 0x1p-1000 || pivotSize(u[col]) > 0x1p1000
		best, largest = col+1, 0
		for i := col + 1; i < x.Rows; i++ {
			row := line(i)
			factor := mul(row[col], reciprocal)
			if extreme {
				factor = div(row[col], u[col])
			}
			row[col] = factor
			for j := col + 1; j < complexLine; j++ {
				row[j] -= mul(factor, u[j])
			}
			if size := pivotSize(row[next]); size > largest {
				best, largest = i, size
			}
		}
	}
}

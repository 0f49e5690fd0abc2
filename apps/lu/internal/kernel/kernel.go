// Package kernel is the dense arithmetic of LU on one core.
package kernel

//go:generate go run -C gen . -out ../asm_amd64.s -stubs ../asm_amd64.go -pkg kernel

import (
	"strings"

	"gonum.org/v1/gonum/blas"
	blasimpl "gonum.org/v1/gonum/blas/gonum"
	lapackimpl "gonum.org/v1/gonum/lapack/gonum"
)

// Arithmetic is one implementation of the three operations that take LU's time.
// Its results depend on the operands' values and shapes alone, bit for bit.
// It is safe for concurrent use.
type Arithmetic[T Number] interface {
	// Kind identifies the implementation.
	Kind() Kinds
	// Update subtracts A·B from C.
	Update(c, a, b Of[T])
	// SolveLower replaces B by L⁻¹·B, where L is the unit lower triangle of l.
	SolveLower(l, b Of[T])
	// Factor replaces a, which has no more columns than rows, by L and U,
	// with partial pivoting: row i was swapped with row swaps[i], in order.
	// The factors mean nothing after a pivot that is zero or not finite.
	Factor(a Of[T], swaps []int)
}

// Kernel is the arithmetic of real numbers. [For] builds that of complex ones on it.
type Kernel = Arithmetic[float64]

// Best returns the fastest kernel that this processor runs. All but [Gonum] give
// the same bits.
func Best() Kernel {
	if kernels := native(); len(kernels) > 0 {
		return kernels[0]
	}
	return Gonum{}
}

// Kinds is a set of implementations.
type Kinds uint8

const (
	kindAVX2 Kinds = 1 << iota
	kindGonum
	kindAVX512
	kindNEON
)

// String names the implementations, as in "avx2+gonum".
func (k Kinds) String() string {
	var names []string
	for bit, name := range []string{"avx2", "gonum", "avx512", "neon"} {
		if k&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "+")
}

// Gonum is the kernel that runs on every processor.
type Gonum struct{}

func (Gonum) Kind() Kinds { return kindGonum }

func (Gonum) Update(c, a, b Matrix) {
	if c.empty() || a.empty() {
		return
	}
	blasimpl.Implementation{}.Dgemm(blas.NoTrans, blas.NoTrans, c.Rows, c.Cols, a.Cols,
		-1, a.Data, a.Stride, b.Data, b.Stride, 1, c.Data, c.Stride)
}

func (Gonum) SolveLower(l, b Matrix) {
	if b.empty() {
		return
	}
	blasimpl.Implementation{}.Dtrsm(blas.Left, blas.Lower, blas.NoTrans, blas.Unit, b.Rows, b.Cols,
		1, l.Data, l.Stride, b.Data, b.Stride)
}

func (Gonum) Factor(a Matrix, swaps []int) {
	lapackimpl.Implementation{}.Dgetrf(a.Rows, a.Cols, a.Data, a.Stride, swaps)
}

// SolveUpper replaces B by U⁻¹·B, where U is the upper triangle of u. LU does
// too little of it to need more than one implementation.
func SolveUpper[T Number](u, b Of[T]) {
	for i := b.Rows - 1; i >= 0; i-- {
		row, coefficients := b.Row(i), u.Row(i)
		subtractRows(row, coefficients[i+1:b.Rows], b.RowRange(i+1, b.Rows))
		for j := range row {
			// BLAS multiplies by the reciprocal, which a tiny pivot overflows.
			row[j] = Div(row[j], coefficients[i])
		}
	}
}

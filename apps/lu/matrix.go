package lu

// This file has the matrices that a program gives to Factor.

import (
	"context"
	"fmt"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

// Number is an element of a real or a complex matrix.
type Number interface{ float64 | complex128 }

// Matrix is what [Factor] takes: one from [Formula.Matrix], or any other, such as gonum's
// mat.Dense and mat.CDense. Those others pass through the driver, and need [App] on the nodes.
type Matrix[T Number] interface {
	Dims() (rows, cols int)
	At(i, j int) T
}

// Formula is a function that gives the elements of matrices. Each node calls it for its
// own tiles, so the matrix never has to fit one node, or to cross the network.
type Formula[P any, T Number] struct {
	name string
	at   func(params P, i, j int) T
}

// NewFormula returns a formula under a name that is the same on all nodes. at gives the
// element in row i and column j, from 0. It is called concurrently, must not change
// params, and must give the same number each time, also on another node.
//
// The parameters travel to each node once, as in [cell.Auto]: with their unexported fields,
// and slices up to their capacity. NewFormula panics if they cannot travel.
func NewFormula[P any, T Number](name string, at func(params P, i, j int) T) *Formula[P, T] {
	cell.Auto(&parameters[P]{})
	return &Formula[P, T]{name, at}
}

// parameters borrows the encoding of a cell.
type parameters[P any] struct{ value P }

func (*parameters[P]) Handle(cell.Context, cell.Message) error { return nil }

// App returns what a node must have among its Apps to work on the formula's matrices.
func (f *Formula[P, T]) App() cell.App {
	return cell.App{Name: f.name, Plan: func(data []byte) (cell.Plan, error) {
		size := min(len(data), flaggedParamsBytes)
		l, err := parseParams(data[:size])
		if err != nil {
			return cell.Plan{}, err
		}
		if l.parts() != kernel.Parts[T]() {
			return cell.Plan{}, fmt.Errorf("the formula %q is real on one node and complex on another", f.name)
		}
		var params parameters[P]
		if err := cell.Auto(&params).UnmarshalBinary(data[size:]); err != nil {
			return cell.Plan{}, fmt.Errorf("the parameters of the formula %q: %w", f.name, err)
		}
		plan := newPlan(l, kernel.Best(), f.Matrix(l.n, params.value))
		plan.Overhead += 2 * int64(len(data)) // as they came, and decoded
		return plan, nil
	}}
}

// Matrix returns the formula's matrix of n×n for these parameters.
func (f *Formula[P, T]) Matrix(n int, params P) Matrix[T] { return &formulaMatrix[P, T]{f, n, params} }

type formulaMatrix[P any, T Number] struct {
	formula *Formula[P, T]
	n       int
	params  P
}

func (m *formulaMatrix[P, T]) Dims() (rows, cols int) { return m.n, m.n }

func (m *formulaMatrix[P, T]) At(i, j int) T { return m.formula.at(m.params, i, j) }

// computed is a matrix that the cells of an app of its own fill by themselves.
type computed interface {
	// job returns that app, and appends what it needs to the parameters of the layout.
	job(params []byte) (cell.App, []byte, error)
}

func (m *formulaMatrix[P, T]) job(params []byte) (cell.App, []byte, error) {
	params, err := cell.Auto(&parameters[P]{m.params}).AppendBinary(params)
	return m.formula.App(), params, err
}

// readRow fills row with the elements of a from (i, j) on.
func readRow[T Number](row []T, a Matrix[T], i, j int) error {
	for k := range row {
		if row[k] = a.At(i, j+k); !finiteNumber(row[k]) {
			return fmt.Errorf("the element (%d, %d) of the matrix is %v, and must be finite", i, j+k, row[k])
		}
	}
	return nil
}

func finiteNumber[T Number](v T) bool { return v*0 == 0 }

// rowsOf returns the source that reads a square matrix on the driver.
func rowsOf[T Number](a Matrix[T]) source {
	return func(ctx context.Context, to sink) error {
		n, _ := a.Dims()
		buffer := kernel.Zeros[T](min(slabLines(n), n), n)
		for first := 0; first < n && ctx.Err() == nil; first += buffer.Rows {
			rows := buffer.RowRange(0, min(buffer.Rows, n-first))
			for i := range rows.Rows {
				if err := readRow(rows.Row(i), a, first+i, 0); err != nil {
					return err
				}
			}
			if err := to.slab(slabOf(rows, first, 0)); err != nil {
				return err
			}
		}
		return context.Cause(ctx)
	}
}

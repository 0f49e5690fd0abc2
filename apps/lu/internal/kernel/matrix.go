package kernel

import "fmt"

// Of is a view of numbers by rows: element (i, j) is Data[i*Stride+j].
type Of[T Number] struct {
	Rows, Cols, Stride int
	Data               []T
}

// Matrix is a real matrix.
type Matrix = Of[float64]

// Dense views data as whole rows of the given length.
func Dense[T Number](data []T, cols int) Of[T] {
	return Of[T]{Rows: len(data) / cols, Cols: cols, Stride: cols, Data: data}
}

// Zeros returns a new dense matrix.
func Zeros[T Number](rows, cols int) Of[T] { return Dense(make([]T, rows*cols), cols) }

// Doubles views m as a real matrix, in which a complex number takes two columns.
func (m Of[T]) Doubles() Matrix {
	parts := Parts[T]()
	return Matrix{m.Rows, parts * m.Cols, parts * m.Stride, Doubles(m.Data)}
}

// Column returns a copy of column j.
func (m Of[T]) Column(j int) []T {
	column := make([]T, m.Rows)
	for i := range column {
		column[i] = m.Row(i)[j]
	}
	return column
}

// SetColumn copies into column j.
func (m Of[T]) SetColumn(j int, column []T) {
	for i, v := range column {
		m.Row(i)[j] = v
	}
}

// Transposed returns a dense copy of m with its rows as columns.
func (m Of[T]) Transposed() Of[T] {
	t := Of[T]{m.Cols, m.Rows, m.Rows, make([]T, m.Rows*m.Cols)}
	for i := range m.Rows {
		for j, v := range m.Row(i) {
			t.Data[j*t.Stride+i] = v
		}
	}
	return t
}

// Row returns row i.
func (m Of[T]) Row(i int) []T { return m.Data[i*m.Stride:][:m.Cols] }

// RowRange returns the rows from lo up to, but without, hi.
func (m Of[T]) RowRange(lo, hi int) Of[T] { return m.view(lo, 0, hi-lo, m.Cols) }

// ColRange does the same for columns.
func (m Of[T]) ColRange(lo, hi int) Of[T] { return m.view(0, lo, m.Rows, hi-lo) }

// view returns the rows×cols elements that start at (i, j). Its Data ends with
// its last element, so taking a view proves that all of them exist.
func (m Of[T]) view(i, j, rows, cols int) Of[T] {
	if min(i, j, rows, cols) < 0 || i+rows > m.Rows || j+cols > m.Cols || m.Stride < m.Cols {
		panic(fmt.Sprintf("kernel: no %d×%d view at (%d, %d) of %d×%d with stride %d", rows, cols, i, j, m.Rows, m.Cols, m.Stride))
	}
	v := Of[T]{Rows: rows, Cols: cols, Stride: m.Stride}
	if !v.empty() {
		start := i*m.Stride + j
		v.Data = m.Data[start : start+(rows-1)*m.Stride+cols : len(m.Data)]
	}
	return v
}

func (m Of[T]) empty() bool { return m.Rows == 0 || m.Cols == 0 }

// fill copies a matrix that is no larger into m's top left corner, and clears the rest.
func (m Of[T]) fill(from Of[T]) {
	for i := range m.Rows {
		row := m.Row(i)
		if i < from.Rows {
			row = row[copy(row, from.Row(i)):]
		}
		if len(row) > 0 {
			clear(row)
		}
	}
}

package kernel

import "fmt"

// Matrix is a view of numbers by rows: element (i, j) is Data[i*Stride+j].
type Matrix struct {
	Rows, Cols, Stride int
	Data               []float64
}

// Dense views data as whole rows of the given length.
func Dense(data []float64, cols int) Matrix {
	return Matrix{Rows: len(data) / cols, Cols: cols, Stride: cols, Data: data}
}

// Zeros returns a new dense matrix.
func Zeros(rows, cols int) Matrix { return Dense(make([]float64, rows*cols), cols) }

// Column returns a copy of column j.
func (m Matrix) Column(j int) []float64 {
	column := make([]float64, m.Rows)
	for i := range column {
		column[i] = m.Row(i)[j]
	}
	return column
}

// SetColumn copies into column j.
func (m Matrix) SetColumn(j int, column []float64) {
	for i, v := range column {
		m.Row(i)[j] = v
	}
}

// Row returns row i.
func (m Matrix) Row(i int) []float64 { return m.Data[i*m.Stride:][:m.Cols] }

// RowRange returns the rows from lo up to, but without, hi.
func (m Matrix) RowRange(lo, hi int) Matrix { return m.view(lo, 0, hi-lo, m.Cols) }

// ColRange does the same for columns.
func (m Matrix) ColRange(lo, hi int) Matrix { return m.view(0, lo, m.Rows, hi-lo) }

// view returns the rows×cols elements that start at (i, j). Its Data ends with
// its last element, so taking a view proves that all of them exist.
func (m Matrix) view(i, j, rows, cols int) Matrix {
	if min(i, j, rows, cols) < 0 || i+rows > m.Rows || j+cols > m.Cols || m.Stride < m.Cols {
		panic(fmt.Sprintf("kernel: no %d×%d view at (%d, %d) of %d×%d with stride %d", rows, cols, i, j, m.Rows, m.Cols, m.Stride))
	}
	v := Matrix{Rows: rows, Cols: cols, Stride: m.Stride}
	if !v.empty() {
		start := i*m.Stride + j
		v.Data = m.Data[start : start+(rows-1)*m.Stride+cols : len(m.Data)]
	}
	return v
}

func (m Matrix) empty() bool { return m.Rows == 0 || m.Cols == 0 }

// fill copies a matrix that is no larger into m's top left corner, and clears the rest.
func (m Matrix) fill(from Matrix) {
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

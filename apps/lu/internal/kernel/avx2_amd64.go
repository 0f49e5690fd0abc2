//go:build !purego

package kernel

import (
	"math"
	"sync"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// Best returns the fastest kernel that this processor runs.
func Best() Kernel {
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		return avx2{}
	}
	return Gonum{}
}

// avx2 works on tiles of 6×8 elements, held in registers. The left operand is
// read where it lies, an element at a time. The right one is read by vectors,
// and is first copied into strips: eight columns, one cache line a row.
//
// The scheduler cannot preempt assembly, so each call does microseconds of work.
type avx2 struct{}

const (
	tileRows   = 6
	stripWidth = 8
	// maxSide bounds the part of B that is in strips at once, to fit the
	// second-level cache.
	maxSide = 256
	// maxEliminate bounds the rows of one call to eliminate.
	maxEliminate = 4096
)

func (avx2) Kind() Kinds { return kindAVX2 }

func (avx2) Update(c, a, b Matrix) {
	if c.empty() || a.empty() {
		return
	}
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	for p := 0; p < a.Cols; p += maxSide {
		k := min(maxSide, a.Cols-p)
		for j := 0; j < c.Cols; j += maxSide {
			cols := min(maxSide, c.Cols-j)
			update(c.view(0, j, c.Rows, cols), a.view(0, p, c.Rows, k), buf.pack(b.view(p, j, k, cols)))
		}
	}
}

// update subtracts A·B from C, for a B in strips.
func update(c, a Matrix, strips []float64) {
	k, tiles, ragged := a.Cols, c.Cols/stripWidth, c.Cols%stripWidth
	for i := 0; i < c.Rows; {
		height := 1
		if c.Rows-i >= tileRows {
			height = tileRows
		}
		left := &a.Data[i*a.Stride]
		if tiles > 0 {
			updateTiles(height, k, tiles, left, a.Stride, &strips[0], &c.Data[i*c.Stride], c.Stride)
		}
		if ragged > 0 {
			// A whole tile would write beyond C.
			var tile [tileRows * stripWidth]float64
			updateTiles(height, k, 1, left, a.Stride, &strips[tiles*k*stripWidth], &tile[0], stripWidth)
			for r := range height {
				row := c.Row(i + r)[tiles*stripWidth:]
				for j := range row {
					row[j] += tile[r*stripWidth+j]
				}
			}
		}
		i += height
	}
}

func updateTiles(height, k, tiles int, a *float64, lda int, b, c *float64, ldc int) {
	if height == tileRows {
		update6(k, tiles, a, lda, b, c, ldc)
	} else {
		update1(k, tiles, a, lda, b, c, ldc)
	}
}

// SolveLower solves for one strip at a time, which stays in the first-level cache.
func (avx2) SolveLower(l, b Matrix) {
	if b.empty() {
		return
	}
	l = l.view(0, 0, b.Rows, b.Rows)
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	for j := 0; j < b.Cols; j += stripWidth {
		columns := b.view(0, j, b.Rows, min(stripWidth, b.Cols-j))
		x := buf.pack(columns)
		i := 0
		for ; i+tileRows <= b.Rows; i += tileRows {
			if i > 0 {
				update6(i, 1, &l.Data[i*l.Stride], l.Stride, &x[0], &x[i*stripWidth], stripWidth)
			}
			solve6(&l.Data[i*l.Stride+i], l.Stride, &x[i*stripWidth])
		}
		for i = max(i, 1); i < b.Rows; i++ {
			update1(i, 1, &l.Data[i*l.Stride], l.Stride, &x[0], &x[i*stripWidth], stripWidth)
		}
		unpack(columns, x)
	}
}

func (k avx2) Factor(a Matrix, swaps []int) { k.factor(a, 0, a.Cols, swaps) }

// factor factors the columns from lo up to hi by halves, which leaves nearly
// all of the work to Update. Rows are swapped across the whole of a.
func (k avx2) factor(a Matrix, lo, hi int, swaps []int) {
	if hi-lo <= stripWidth {
		factorStrip(a, lo, hi, swaps)
		return
	}
	mid := lo + stripsFor(hi-lo)/2*stripWidth
	k.factor(a, lo, mid, swaps)
	u := a.view(lo, mid, mid-lo, hi-mid)
	k.SolveLower(a.view(lo, lo, mid-lo, mid-lo), u)
	k.Update(a.view(mid, mid, a.Rows-mid, hi-mid), a.view(mid, lo, a.Rows-mid, mid-lo), u)
	k.factor(a, mid, hi, swaps)
}

// factorStrip factors up to eight columns, with one pass over them for each:
// the pass that eliminates a column also finds the pivot of the next.
func factorStrip(a Matrix, lo, hi int, swaps []int) {
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	columns := a.view(lo, lo, a.Rows-lo, hi-lo)
	x := Dense(buf.pack(columns), stripWidth)

	best, largest := 0, 0.0
	for i := range x.Rows {
		if size := math.Abs(x.Data[i*stripWidth]); size > largest {
			best, largest = i, size
		}
	}
	for col := range columns.Cols {
		swaps[lo+col] = lo + best
		swap(a.Row(lo+col), a.Row(lo+best))
		swap(x.Row(col), x.Row(best))

		// These make eliminate keep the multipliers to the left of col, put
		// the new one in col, and update the rest.
		keep := [stripWidth]float64{1, 1, 1, 1, 1, 1, 1, 1}
		var u [stripWidth]float64
		keep[col], u[col] = 0, -1
		copy(u[col+1:], x.Row(col)[col+1:])
		pivot, next := x.Row(col)[col], min(col+1, stripWidth-1)
		if pivot == 0 {
			pivot = 1 // the column is all zeros; 0/0 would spoil the pivots' record
		}
		best = col + 1
		for i := col + 1; i < x.Rows; i += maxEliminate {
			found := i + eliminate(&x.Row(i)[0], min(maxEliminate, x.Rows-i), col, next, pivot, &keep, &u)
			if i == col+1 || math.Abs(x.Row(found)[next]) > math.Abs(x.Row(best)[next]) {
				best = found
			}
		}
	}
	unpack(columns, x.Data)
}

func swap(a, b []float64) {
	for i := range a {
		a[i], b[i] = b[i], a[i]
	}
}

// scratch is room for strips.
type scratch []float64

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func stripsFor(cols int) int { return (cols + stripWidth - 1) / stripWidth }

// pack returns m as strips, the last one filled up with zeros.
func (s *scratch) pack(m Matrix) []float64 {
	size := stripsFor(m.Cols) * m.Rows * stripWidth
	if len(*s) < size {
		room := make([]float64, size+stripWidth)
		misaligned := uintptr(unsafe.Pointer(&room[0])) / 8 % stripWidth
		*s = room[stripWidth-misaligned:]
	}
	to := (*s)[:size]
	for j := 0; j < m.Cols; j += stripWidth {
		for i := range m.Rows {
			if row := m.Row(i)[j:]; len(row) >= stripWidth {
				copyLine(to, row)
			} else {
				clear(to[:stripWidth])
				copy(to, row)
			}
			to = to[stripWidth:]
		}
	}
	return (*s)[:size]
}

// unpack copies one strip back to m.
func unpack(m Matrix, strip []float64) {
	for i := range m.Rows {
		if row := m.Row(i); len(row) == stripWidth {
			copyLine(row, strip[i*stripWidth:])
		} else {
			copy(row, strip[i*stripWidth:])
		}
	}
}

// copyLine copies a row of a strip. Going through a value spares the call to
// memmove that a possible overlap would cost.
func copyLine(to, from []float64) {
	line := [stripWidth]float64(from)
	*(*[stripWidth]float64)(to) = line
}

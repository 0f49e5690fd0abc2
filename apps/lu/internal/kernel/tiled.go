package kernel

import (
	"sync"
	"unsafe"
)

const (
	// tileRows is the height of the tile of C that a routine holds in registers.
	tileRows = 6
	// lineWidth is the numbers in a cache line. A tile's rows are whole lines.
	lineWidth = 8
	// maxSide bounds the part of B that is packed at once, to fit the
	// second-level cache. Sums are cut there, so it decides the bits.
	maxSide = 256
	// MaxTerms is the most columns of a real A for which Update subtracts a single sum from each element.
	MaxTerms = maxSide
	// edgeRows is how many rows of a ragged C are copied at once.
	edgeRows = 16 * tileRows
	// termsPerFetch is how often a multiplier asks the cache for more.
	termsPerFetch = 4
)

// tiled is a kernel made of a few routines in one processor's assembly. They
// give each element the same operations in the same order on every processor,
// whatever the width of their tiles, and so the same bits. The tests have their
// twins in Go.
//
// The scheduler cannot preempt assembly, so each call does microseconds of work.
type tiled struct {
	kind Kinds
	// multipliers has the widest first, and the last is one line wide.
	multipliers []multiplier
	// solve replaces X, of 6 rows and so many lines, by L⁻¹·X, where L is unit
	// lower triangular.
	solve func(lines int, l *float64, ldl int, x *float64, ldx int)
	// eliminate replaces each row of X, which is one line wide, by
	// row&keep − (row[col]/pivot)·u. It returns the first of the rows that are
	// then largest in column next, where NaN counts as largest.
	eliminate func(x *float64, ldx, rows, col, next int, pivot float64, keep *[lineWidth]uint64, u *[lineWidth]float64) int
	// copyLeaf copies rows of three lines, and asks the cache for those to come.
	copyLeaf func(rows int, to *float64, ldto int, from *float64, ldfrom int)
}

// multiplier subtracts A·B from a row of tiles of C, each 6×width. A is 6×k. B is
// k×width for each tile, nextB apart. Each sum starts from zero, takes its terms in
// order by fused multiply-adds, and is subtracted last.
//
// Meanwhile it asks the cache for A and C, beginning ahead rows further down and going
// on by pace bytes at a time. Asking for whole rows at once would stall it.
//
// As with all the routines, the sizes must be positive.
type multiplier struct {
	width int
	run   func(k, tiles int, a *float64, lda int, b *float64, ldb, nextB int, c *float64, ldc, ahead, pace int)
}

func (t *tiled) Kind() Kinds { return t.kind }

// Update reads A where it lies, an element at a time: packing it gains nothing.
// B is read by vectors, again for each row of tiles, and is packed.
func (t *tiled) Update(c, a, b Matrix) {
	if c.empty() || a.empty() {
		return
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	for p := 0; p < a.Cols; p += maxSide {
		k := min(maxSide, a.Cols-p)
		for j := 0; j < c.Cols; j += maxSide {
			cols := min(maxSide, c.Cols-j)
			t.update(s, c.view(0, j, c.Rows, cols), a.view(0, p, c.Rows, k), t.pack(s, b.view(p, j, k, cols)))
		}
	}
}

// pack cuts B into a dense strip for each tile, the last filled up with zeros.
func (t *tiled) pack(s *scratch, b Matrix) []float64 {
	cols := roundUp(b.Cols, lineWidth)
	strips, j := s.b.matrix(b.Rows, cols).Data, 0
	for _, m := range t.multipliers {
		for ; j+m.width <= cols; j += m.width {
			Dense(strips[j*b.Rows:][:m.width*b.Rows], m.width).fill(b.view(0, j, b.Rows, min(m.width, b.Cols-j)))
		}
	}
	return strips
}

func (t *tiled) update(s *scratch, c, a Matrix, strips []float64) {
	whole := 0
	if c.Cols%lineWidth == 0 {
		whole = c.Rows - c.Rows%tileRows
	}
	t.updateTiles(c.RowRange(0, whole), a, strips)
	// Whole tiles would reach beyond the rest, so they work on copies.
	for i := whole; i < c.Rows; i += edgeRows {
		edge := c.RowRange(i, min(i+edgeRows, c.Rows))
		rows := roundUp(edge.Rows, tileRows)
		tiles := s.c.padded(edge, rows, roundUp(c.Cols, lineWidth))
		t.updateTiles(tiles, s.a.padded(a.RowRange(i, i+edge.Rows), rows, a.Cols), strips)
		edge.fill(tiles.view(0, 0, edge.Rows, edge.Cols))
	}
}

// updateTiles is update for a C of whole tiles.
func (t *tiled) updateTiles(c, a Matrix, strips []float64) {
	k := a.Cols
	// Less work in a row of tiles needs more of them to cover the memory's delay.
	ahead := tileRows * min(8, 1+4096/(k*c.Cols))
	// At this pace, a row of tiles fetches all the memory of a later one.
	pace := tileRows * 8 * max(a.Stride, c.Stride) / max(1, c.Cols/t.multipliers[0].width) * termsPerFetch / k
	for i := 0; i < c.Rows; i += tileRows {
		j := 0
		for _, m := range t.multipliers {
			if c.Cols-j >= m.width {
				tiles := (c.Cols - j) / m.width
				m.run(k, tiles, &a.Data[i*a.Stride], a.Stride, &strips[j*k], m.width, k*m.width, &c.Data[i*c.Stride+j], c.Stride, ahead, pace)
				j += tiles * m.width
			}
		}
	}
}

// SolveLower goes down B by rows of tiles. Each has the rows above it taken out,
// which are read where they lie, and is then solved with its own triangle.
func (t *tiled) SolveLower(l, b Matrix) {
	if b.empty() {
		return
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	rows := roundUp(b.Rows, tileRows)
	l = s.a.padded(l.view(0, 0, b.Rows, b.Rows), rows, rows)
	x := s.c.padded(b.RowRange(0, b.Rows), rows, roundUp(b.Cols, lineWidth))
	for i := 0; i < rows; i += tileRows {
		j := 0
		for _, m := range t.multipliers {
			if tiles := (x.Cols - j) / m.width; tiles > 0 && i > 0 {
				m.run(i, tiles, &l.Row(i)[0], l.Stride, &x.Data[j], x.Stride, m.width, &x.Row(i)[j], x.Stride, 0, 0)
				j += tiles * m.width
			}
		}
		t.solve(x.Cols/lineWidth, &l.Row(i)[i], l.Stride, &x.Row(i)[0], x.Stride)
	}
	if x.Rows != b.Rows || x.Cols != b.Cols {
		b.fill(x.view(0, 0, b.Rows, b.Cols))
	}
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// scratch is room for copies of the operands.
type scratch struct {
	a, b, c, leaf room
	// These are arguments of eliminate, which would each time escape to the heap.
	keep [lineWidth]uint64
	u    [lineWidth]float64
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// room is memory that begins at a cache line.
type room []float64

func (r *room) matrix(rows, cols int) Matrix {
	size := rows * cols
	if len(*r) < size {
		fresh := make([]float64, size+lineWidth)
		misaligned := uintptr(unsafe.Pointer(&fresh[0])) / 8 % lineWidth
		*r = fresh[lineWidth-misaligned:]
	}
	return Matrix{rows, cols, cols, (*r)[:size]}
}

// padded returns m if it has this shape, and otherwise a copy filled up with zeros.
func (r *room) padded(m Matrix, rows, cols int) Matrix {
	if m.Rows == rows && m.Cols == cols {
		return m
	}
	larger := r.matrix(rows, cols)
	larger.fill(m)
	return larger
}

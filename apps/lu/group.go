package lu

// This file solves with a triangular factor where it lies, and crosses a link at most
// twice for each group of block columns.
//
// The tiles of a group's own rows and columns, its square, are copied to one cell, its
// keeper, while the factorization goes on. A keeper solves for its group's unknowns
// and sends them to the cells that have their other tiles. Those multiply, all at once,
// and send the products to the keepers of the groups still to come. keeper.go has the
// keepers' side.

import (
	"bytes"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// pass is a solve with one triangle. A forward pass is followed by the next, which goes backward.
type pass uint8

const (
	passL pass = iota
	passU
	passUTransposed
	passLTransposed
	passCount
)

func (p pass) forward() bool { return p == passL || p == passUTransposed }

func (p pass) transposed() bool { return p >= passUTransposed }

// order lists the numbers from lo up to hi as the pass meets them.
func (p pass) order(lo, hi int) (numbers []int) {
	for i := lo; i < hi; i++ {
		numbers = append(numbers, i)
	}
	if !p.forward() {
		slices.Reverse(numbers)
	}
	return numbers
}

// after returns the range of the numbers below count that the pass meets after those from lo up to hi.
func (p pass) after(lo, hi, count int) (int, int) {
	if p.forward() {
		return hi, count
	}
	return 0, lo
}

// step joins the pass and a number as the step of a tag, and splitStep is its inverse.
func (p pass) step(number int) int { return number*int(passCount) + int(p) }

func splitStep(step int) (p pass, number int) {
	return pass(step % int(passCount)), step / int(passCount)
}

// maxSquareBytes keeps a keeper about as easy to move as other cells.
const maxSquareBytes = 32 << 20

// chooseGroup returns the block columns in a group, or 0 for the back substitution of
// substitute.go. It belongs to the [format].
func (l layout) chooseGroup() int {
	maxTiles := l.tilesIn(maxSquareBytes)
	if l.keepsFactors {
		// The squares add about an eighth to the matrix at most.
		return max(1, min(l.steps/8, int(math.Sqrt(float64(maxTiles)))))
	}
	// Only the upper half of a square is needed, and most of that fits where its keeper had L.
	group := int(math.Sqrt(float64(min(3*l.steps, 2*maxTiles))))
	// A group's products take the memory that the panels had. Wide right-hand sides do
	// better to follow each other along the columns, which keeps the links busy.
	group = min(group, panelBudget*l.block/l.sides())
	// x has the same bits either way, as long as the kernel makes one sum of a tile's row.
	if l.format < 3 || group < 2 || l.sides() > l.rhsWidth || l.parts()*l.block > kernel.MaxTerms {
		return 0
	}
	return group
}

func (l layout) groups() int { return ceilDiv(l.steps, l.group) }

// blocksOf returns the range of a group's block columns, and so of its block rows.
func (l layout) blocksOf(group int) (lo, hi int) {
	return group * l.group, min((group+1)*l.group, l.steps)
}

// keeperOf returns the cell that keeps a group's square. The first columns are
// finished first, and have the most room where L was.
func (l layout) keeperOf(group int) vnode.ID { return l.id(l.diagonal(group), group) }

// squareRows returns the range of the block rows of a column that its keeper needs.
func (l layout) squareRows(col int) (lo, hi int) {
	if lo, hi = l.blocksOf(col / l.group); l.keepsFactors {
		return lo, hi
	}
	return lo, col + 1
}

// rowsIn counts the rows in a range of block rows.
func (l layout) rowsIn(lo, hi int) int { return min(hi*l.block, l.n) - lo*l.block }

// classesIn lists the classes that have rows in a range of block rows.
func (l layout) classesIn(lo, hi int) (classes []int) {
	for class := range l.classes {
		if l.rowsAbove(class, lo) < l.rowsAbove(class, hi) {
			classes = append(classes, class)
		}
	}
	return classes
}

// shareOf returns a copy of a class's rows of m, which has the block rows from lo up to hi.
func shareOf[T Number](l layout, m kernel.Of[T], class, lo, hi int) []byte {
	var rows []T
	for block := lo; block < hi; block++ {
		for i := 0; l.diagonal(block) == class && i < l.width(block); i++ {
			rows = append(rows, m.Row((block-lo)*l.block+i)...)
		}
	}
	return bytesOf(rows)
}

// joinGroup has a cell whose tiles are final take part in solves.
func (s *tileCell[T]) joinGroup(ctx cell.Context) {
	s.step, s.await = s.steps, kindUnknowns
	if tiles := s.blockRows(s.squareRows(s.col)); tiles.Rows > 0 {
		cell.Give(ctx, s.keeperOf(s.col/s.group), kindSquare.tag(0), bytes.Clone(bytesOf(tiles.Data)))
	}
}

// sendToKeepers starts back substitution from a cell of the right-hand sides.
func (s *tileCell[T]) sendToKeepers(ctx cell.Context) {
	for _, group := range passU.order(0, s.groups()) {
		if rows := s.blockRows(s.blocksOf(group)); rows.Rows > 0 {
			cell.Give(ctx, s.keeperOf(group), kindSides.tag(passU.step(s.class)), bytes.Clone(bytesOf(rows.Data)))
		}
	}
	s.await = kindNone
}

// multiplyUnknowns takes the unknowns of a group that the cell's tiles have terms for,
// and sends their keepers the negative product of each tile.
func (s *tileCell[T]) multiplyUnknowns(ctx cell.Context, p pass, source int, unknowns []T) {
	tag := kindTerms.tag(p.step(source))
	if p.transposed() {
		cell.Give(ctx, s.keeperOf(s.col/s.group), tag, bytesOf(s.transposedTerms(p, source, unknowns)))
		return
	}
	x := kernel.Dense(unknowns, len(unknowns)/s.width(s.col))
	for _, group := range p.order(p.after(source, source+1, s.groups())) {
		if tiles := s.blockRows(s.blocksOf(group)); tiles.Rows > 0 {
			cell.Give(ctx, s.keeperOf(group), tag, bytesOf(s.negativeProduct(tiles, x).Data))
		}
	}
}

// transposedTerms keeps the tiles' products apart, so that their sum does not depend on the classes.
func (s *tileCell[T]) transposedTerms(p pass, source int, unknowns []T) (terms []T) {
	lo, hi := s.blocksOf(source)
	x := kernel.Dense(unknowns, len(unknowns)/s.blockRows(lo, hi).Rows)
	for _, block := range p.order(lo, hi) {
		if tile := s.blockRows(block, block+1); tile.Rows > 0 {
			above := s.blockRows(lo, block).Rows
			terms = append(terms, s.negativeProduct(x.RowRange(above, above+tile.Rows).Transposed(), tile).Transposed().Data...)
		}
	}
	return terms
}

// negativeProduct starts from −0, so that adding its result gives the bits of an update.
func (s *tileCell[T]) negativeProduct(a, b kernel.Of[T]) kernel.Of[T] {
	c := kernel.Zeros[T](a.Rows, b.Cols)
	floats.Scale(-1, kernel.Doubles(c.Data))
	s.arithmetic().Update(c, a, b)
	return c
}

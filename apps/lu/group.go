package lu

// This file and keeper.go solve with a triangular factor that stays spread over the cells.
// Going from one block column to the next would cross a link for each. So consecutive
// block columns form a group, and a solve crosses a link at most twice for each group.
//
// A group's square is the tiles in both its columns and the rows of the same numbers. Once
// they are final, they are copied to one cell, the group's keeper (kindSquare). In a solve:
//
//  1. Each keeper gets its group's rows of the right-hand sides (kindSides).
//  2. The first keeper solves with its square, and sends these unknowns to the cells whose
//     tiles multiply them in the equations of later groups (kindUnknowns).
//  3. Those cells all multiply at once, and send the negated products, called terms, to
//     the keepers of those groups (kindTerms).
//  4. A keeper that has added the terms of all earlier groups goes on as in 2.
//
// A job of Factor does this twice, forward and then backward. A job of Solve only goes
// backward. Each keeper then sends the driver its rows of x (kindX).

import (
	"bytes"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// pass is a solve with one triangle. Ax = b takes passL and then passU, and Aᵀx = b takes the
// other two. The first of each pair goes forward through the rows, and the second backward.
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

// ascending lists the numbers from lo up to hi.
func ascending(lo, hi int) (numbers []int) {
	for i := lo; i < hi; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}

// order lists the numbers from lo up to hi as the pass meets them.
func (p pass) order(lo, hi int) []int {
	numbers := ascending(lo, hi)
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
	// That place has about steps tiles, and half a square of √(3·steps) has 1.5 times as many.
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

// transposedTerms returns a product for each of the cell's tiles in the source group's rows. The
// keeper adds them up, so that the order of the sum does not depend on the number of classes.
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

// negativeProduct returns −ab. It starts from −0, so that adding the result to a matrix gives
// the same bits as the kernel's Update of that matrix would.
func (s *tileCell[T]) negativeProduct(a, b kernel.Of[T]) kernel.Of[T] {
	c := kernel.Zeros[T](a.Rows, b.Cols)
	floats.Scale(-1, kernel.Doubles(c.Data))
	s.arithmetic().Update(c, a, b)
	return c
}

package lu

// This file solves Ux = y for many right-hand sides, where U lies; group.go does it for
// few. Each class's rows of y travel leftwards through its cells.
// A diagonal cell turns the last block of them into a block
// of x, and every cell of its column subtracts that block's terms from the rest.
// The block columns of the right-hand sides follow each other along that way.

import (
	"bytes"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

// beginSubstitution ends the cell's part in the factorization.
func (s *tileCell[T]) beginSubstitution(ctx cell.Context) {
	s.step = max(s.col, s.steps)
	switch {
	case s.group > 0 && s.col < s.steps:
		s.joinGroup(ctx)
	case s.group > 0:
		s.sendToKeepers(ctx)
	case s.col >= s.steps+sweepsAtOnce:
		s.await = kindGo
	case s.col >= s.steps:
		s.sendRHS(ctx)
	case s.class <= s.col:
		s.awaitRHS()
	default:
		s.await = kindNone // the cell has no tile of U
	}
	// This makes up for the panels in the mailboxes, and leaves room for moves.
	s.memory.Discard(len(s.liveBytes()))
}

// sendRHS starts back substitution for the cell's right-hand sides.
func (s *tileCell[T]) sendRHS(ctx cell.Context) {
	cell.Give(ctx, s.id(s.class, s.steps-1), kindY.tag(s.step), bytes.Clone(s.memory.Bytes()))
	s.await = kindNone
}

func (s *tileCell[T]) awaitRHS() {
	switch {
	case s.step == s.cols():
		s.await = kindNone
	case s.holdsDiagonal():
		s.await = kindY
	default:
		s.await = kindX
	}
}

func (s *tileCell[T]) substitute(ctx cell.Context, data []byte) {
	y := kernel.Dense(view[T](bytes.Clone(data)), s.width(s.step))
	x := kernel.Dense(view[T](s.operand), s.width(s.step))
	u := s.blockRows(0, s.col)
	if s.holdsDiagonal() {
		x = y.RowRange(u.Rows, y.Rows)
		kernel.SolveUpper(s.blockRows(s.col, s.col+1), x)
		var others []int
		for class := range min(s.col, s.classes) {
			if class != s.class {
				others = append(others, class)
			}
		}
		// A copy, so that the driver's queue does not keep all of y alive.
		block := bytes.Clone(bytesOf(x.Data))
		cell.GiveAll(ctx, s.column(s.col, others), kindX.tag(s.step), block)
		cell.Give(ctx, cell.Driver, kindX.tag(s.step), block)
	}
	y = y.RowRange(0, u.Rows)
	s.arithmetic().Update(y, u, x)
	if y.Rows > 0 {
		cell.Give(ctx, s.id(s.class, s.col-1), kindY.tag(s.step), bytesOf(y.Data))
	}
	s.operand = nil
	s.step++
	s.awaitRHS()
}

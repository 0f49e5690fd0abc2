package lu

// This file has what a cell does in a step of a column to its left: it swaps
// rows, gets the column's U tile, and updates the tiles below that.

import (
	"bytes"
	"slices"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

// beginStep decides what to await, now that the steps before s.step are done.
func (s *tileCell[T]) beginStep(ctx cell.Context) {
	switch {
	case !s.isActive(s.class, s.step):
		s.beginSubstitution(ctx)
	case s.step == s.col:
		s.beginPanel(ctx)
	default:
		s.await = kindPivots
	}
}

// pivot sends off the rows that leave the cell, and moves those that stay.
func (s *tileCell[T]) pivot(ctx cell.Context, moves []move) {
	leaving := make([][][]byte, s.classes)
	for _, m := range moves {
		from, index := s.local(int(m.from))
		switch to, _ := s.local(int(m.to)); {
		case from == to:
		case from == s.class:
			leaving[to] = append(leaving[to], bytesOf(s.tiles.Row(index)))
		case to == s.class:
			s.incoming = append(s.incoming, m)
		}
	}
	for class, rows := range leaving {
		if len(rows) > 0 {
			cell.Give(ctx, s.id(class, s.col), kindRows.tag(s.step), bytes.Join(rows, nil))
		}
	}
	s.moveWithin(moves)
	s.awaitRows(ctx)
}

// moveWithin makes the moves between the cell's own rows. In a cycle, each goes to
// the place that the one before has emptied, so one row at a time is put aside.
func (s *tileCell[T]) moveWithin(moves []move) {
	aside := make([]T, s.tiles.Cols)
	for len(moves) > 0 {
		first := moves[0].to
		last := slices.IndexFunc(moves, func(m move) bool { return m.from == first })
		copy(aside, s.ownRow(first))
		for _, m := range moves[:last] {
			copy(s.ownRow(m.to), s.ownRow(m.from))
		}
		copy(s.ownRow(moves[last].to), aside[:len(s.ownRow(first))])
		moves = moves[last+1:]
	}
}

// ownRow returns the cell's part of a row of the matrix, which is empty if the row
// is of another class.
func (s *tileCell[T]) ownRow(row int32) []T {
	if class, index := s.local(int(row)); class == s.class {
		return s.tiles.Row(index)
	}
	return nil
}

// takeRows puts the rows that come from one class in their places. They are in
// the order of the step's moves.
func (s *tileCell[T]) takeRows(ctx cell.Context, sender int, rows kernel.Of[T]) {
	waiting, taken := s.incoming[:0], 0
	for _, m := range s.incoming {
		if from, _ := s.local(int(m.from)); from != sender {
			waiting = append(waiting, m)
			continue
		}
		copy(s.ownRow(m.to), rows.Row(taken))
		taken++
	}
	s.incoming = waiting
	s.awaitRows(ctx)
}

func (s *tileCell[T]) awaitRows(ctx cell.Context) {
	switch {
	case len(s.incoming) > 0:
		s.await = kindRows
	case s.step > s.col: // the rows are of L, and need no update
		s.step++
		s.beginStep(ctx)
	case s.class == s.diagonal(s.step):
		s.await = kindL11
	default:
		s.await = kindU
	}
}

// asPanel views a message as rows of the step's panel.
func (s *tileCell[T]) asPanel(data []byte) kernel.Of[T] {
	return kernel.Dense(view[T](data), s.width(s.step))
}

// solveU turns the tile in the step's block row into U, and shares it.
func (s *tileCell[T]) solveU(ctx cell.Context, l11 []byte) {
	u := s.blockRows(s.step, s.step+1)
	s.arithmetic().SolveLower(s.asPanel(l11), u)
	if others := s.active(s.step)[1:]; len(others) > 0 {
		cell.GiveAll(ctx, s.column(s.col, others), kindU.tag(s.step), bytes.Clone(bytesOf(u.Data)))
	}
	s.await = kindL21
}

// update ends the step. Nearly all of a job's time goes here.
func (s *tileCell[T]) update(ctx cell.Context, l21 []byte) {
	u := s.asRows(s.operand)
	if s.class == s.diagonal(s.step) {
		u = s.blockRows(s.step, s.step+1)
	}
	s.arithmetic().Update(s.blockRows(s.step+1, s.steps), s.asPanel(l21), u)
	s.operand = nil

	if panel := s.firstBlockedPanel(s.step); panel < min(s.col, s.steps) {
		ctx.Send(s.id(s.diagonal(panel), panel), kindAck.tag(s.step), nil)
	}
	s.step++
	s.beginStep(ctx)
}

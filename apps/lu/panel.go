package lu

// This file has a column's own step: its rows from the diagonal down, the panel,
// are gathered in the diagonal's cell, factored, and sent to the right.

import (
	"bytes"
	"math"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func (s *stack) beginPanel(ctx cell.Context) {
	if s.holdsDiagonal() {
		s.await = kindPart
		s.factorIfReady(ctx)
		return
	}
	part := bytes.Clone(bytesOf(s.blockRows(s.col, s.steps).Data))
	ctx.Send(s.id(s.diagonal(s.col), s.col), kindPart.tag(s.col), part)
	s.beginSubstitution(ctx)
}

func (s *stack) takePart(class int, rows []byte) {
	if s.parts == nil {
		s.parts = make(map[int][]byte)
	}
	s.parts[class] = rows
}

func (s *stack) factorIfReady(ctx cell.Context) {
	classes := s.active(s.col)
	if s.await != kindPart || len(s.parts) < len(classes)-1 || s.acks < s.acksNeeded(s.col) {
		return
	}
	// The panel has one class after another. That puts the diagonal tile on top,
	// and makes each class's rows of L a message as they lie.
	s.takePart(s.class, bytesOf(s.blockRows(s.col, s.steps).Data))
	parts := make([][]byte, len(classes))
	for i, class := range classes {
		parts[i] = s.parts[class]
	}
	s.parts = nil
	data := bytes.Join(parts, nil)
	panel := s.asRows(data)

	swaps := make([]int, panel.Cols)
	s.arithmetic().Factor(panel, swaps)
	for i := range panel.Cols {
		if verdict := judgePivot(panel.Row(i)[i]); verdict != kindNone {
			ctx.Send(cell.Driver, verdict.tag(s.col*s.block+i), nil)
			s.await = kindNone
			return
		}
	}
	top := 8 * copy(s.blockRows(s.col, s.col+1).Data, panel.Data)

	right := func(class int) vnode.Set { return s.span(class, s.col+1, s.cols()) }
	var all vnode.Set
	for _, class := range classes {
		all = all.Union(right(class))
	}
	ctx.Multicast(all, kindPivots.tag(s.col), bytesOf(s.moves(swaps, classes)))
	ctx.Multicast(right(s.class), kindL11.tag(s.col), data[:top])
	start, end := top, 0
	for i, class := range classes {
		end += len(parts[i])
		ctx.Multicast(right(class), kindL21.tag(s.col), data[start:end])
		start = end
	}
	s.beginSubstitution(ctx)
}

func judgePivot(pivot float64) kind {
	switch {
	case pivot == 0:
		return kindZeroPivot
	case !finite(pivot):
		return kindOverflow
	}
	return kindNone
}

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

// moves turns a sequence of swaps of the panel's rows into their net effect on
// the matrix, which the cells of a column can carry out in one exchange. It is a
// list of cycles, as moveWithin needs.
func (s *stack) moves(swaps, classes []int) []move {
	origin := make(map[int]int, 2*len(swaps))
	var touched []int
	for i, j := range swaps {
		for _, row := range [...]int{i, j} {
			if _, seen := origin[row]; !seen {
				origin[row], touched = row, append(touched, row)
			}
		}
		origin[i], origin[j] = origin[j], origin[i]
	}
	var moves []move
	for _, row := range touched {
		for origin[row] != row {
			from := origin[row]
			moves = append(moves, move{s.matrixRow(from, classes), s.matrixRow(row, classes)})
			origin[row], row = row, from
		}
	}
	return moves
}

// matrixRow returns the row of the matrix that a row of the panel came from.
func (s *stack) matrixRow(row int, classes []int) int32 {
	for _, class := range classes {
		if row += s.rowsAbove(class, s.col); row < s.rows(class) {
			return int32(s.global(class, row))
		}
		row -= s.rows(class)
	}
	panic("lu: row beyond the panel")
}

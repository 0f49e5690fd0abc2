package lu

// This file has what a cell does in a step of a column to its left: it swaps
// rows, gets the column's U tile, and updates the tiles below that.

import (
	"bytes"
	"slices"
	"sync"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

// beginStep decides what to await, now that the steps before s.step are done.
func (s *stack) beginStep(ctx cell.Context) {
	switch {
	case !s.isActive(s.class, s.step):
		s.beginSubstitution(ctx)
	case s.step == s.col:
		s.beginPanel(ctx)
	default:
		s.await = kindPivots
	}
}

// rowBuffers hold the rows that move within a cell.
var rowBuffers = sync.Pool{New: func() any { return new([]float64) }}

// pivot sends off the rows that leave the cell, and moves those that stay.
func (s *stack) pivot(ctx cell.Context, moves []move) {
	buffer := rowBuffers.Get().(*[]float64)
	defer rowBuffers.Put(buffer)

	leaving := make([]int, s.classes)
	for _, m := range moves {
		from, _ := s.local(int(m.from))
		to, _ := s.local(int(m.to))
		if from == s.class {
			leaving[to]++
		}
		if to == s.class {
			s.incoming = append(s.incoming, m)
		}
	}
	batches := make([][]float64, s.classes)
	batches[s.class] = (*buffer)[:0]
	for class, rows := range leaving {
		batches[class] = slices.Grow(batches[class], rows*s.tiles.Cols)
	}
	for _, m := range moves {
		if from, index := s.local(int(m.from)); from == s.class {
			to, _ := s.local(int(m.to))
			batches[to] = append(batches[to], s.tiles.Row(index)...)
		}
	}
	for class, batch := range batches {
		if class != s.class && len(batch) > 0 {
			ctx.Send(s.id(class, s.col), kindRows.tag(s.step), bytesOf(batch))
		}
	}
	*buffer = batches[s.class]
	s.takeRows(s.class, kernel.Dense(*buffer, s.tiles.Cols))
}

// takeRows puts the rows that come from one class in their places. They are in
// the order of the step's moves.
func (s *stack) takeRows(sender int, rows kernel.Matrix) {
	waiting, taken := s.incoming[:0], 0
	for _, m := range s.incoming {
		if from, _ := s.local(int(m.from)); from != sender {
			waiting = append(waiting, m)
			continue
		}
		_, index := s.local(int(m.to))
		copy(s.tiles.Row(index), rows.Row(taken))
		taken++
	}
	s.incoming = waiting

	switch {
	case len(waiting) > 0:
		s.await = kindRows
	case s.class == s.diagonal(s.step):
		s.await = kindL11
	default:
		s.await = kindU
	}
}

// asPanel views a message as rows of the step's panel.
func (s *stack) asPanel(data []byte) kernel.Matrix {
	return kernel.Dense(view[float64](data), s.width(s.step))
}

// solveU turns the tile in the step's block row into U, and shares it.
func (s *stack) solveU(ctx cell.Context, l11 []byte) {
	u := s.blockRows(s.step, s.step+1)
	s.arithmetic().SolveLower(s.asPanel(l11), u)
	if others := s.active(s.step)[1:]; len(others) > 0 {
		ctx.Multicast(s.column(s.col, others), kindU.tag(s.step), bytes.Clone(bytesOf(u.Data)))
	}
	s.await = kindL21
}

// update ends the step. Nearly all of a job's time goes here.
func (s *stack) update(ctx cell.Context, l21 []byte) {
	u := s.asRows(s.operand)
	if s.class == s.diagonal(s.step) {
		u = s.blockRows(s.step, s.step+1)
	}
	s.arithmetic().Update(s.blockRows(s.step+1, s.steps), s.asPanel(l21), u)
	s.operand = nil

	if panel := s.step + lookAhead; panel < s.col {
		ctx.Send(s.id(s.diagonal(panel), panel), kindAck.tag(s.step), nil)
	}
	s.step++
	s.beginStep(ctx)
}

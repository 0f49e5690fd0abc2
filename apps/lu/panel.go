package lu

// This file has a column's own step: its rows from the diagonal down, the panel,
// are gathered in the diagonal's cell, factored, and sent to the right.

import (
	"bytes"
	"math"
	"sort"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func (s *tileCell[T]) beginPanel(ctx cell.Context) {
	if s.holdsDiagonal() {
		s.await = kindPart
		s.factorIfReady(ctx)
		return
	}
	part := bytes.Clone(bytesOf(s.blockRows(s.col, s.steps).Data))
	cell.Give(ctx, s.id(s.diagonal(s.col), s.col), kindPart.tag(s.col), part)
	if s.keepsFactors {
		s.await = kindL21
	} else {
		s.beginSubstitution(ctx)
	}
}

// keepL takes the cell's rows of its own panel.
func (s *tileCell[T]) keepL(ctx cell.Context, l21 []byte) {
	copy(s.blockRows(s.col+1, s.steps).Data, view[T](l21))
	s.step++
	s.beginStep(ctx)
}

func (s *tileCell[T]) factorIfReady(ctx cell.Context) {
	classes := s.active(s.col)
	if s.await != kindPart || len(s.gathered) < len(classes)-1 || s.acks < s.acksNeeded(s.col) {
		return
	}
	data := s.gather()
	panel := s.asRows(data)

	swaps, pivots := make([]int, panel.Cols), make([]T, panel.Cols)
	s.arithmetic().Factor(panel, swaps)
	for i := range panel.Cols {
		pivots[i] = panel.Row(i)[i]
		if fault := checkPivot(kernel.Abs(pivots[i])); fault != kindNone {
			ctx.Send(cell.Driver, fault.tag(s.col*s.block+i), nil)
			s.await = kindNone
			return
		}
	}
	top := s.numberBytes() * copy(s.blockRows(s.col, s.col+1).Data, panel.Data)

	// If the factors are kept, this column takes its L too, and the earlier ones move their rows.
	takers, movers := s.col+1, s.col
	if s.keepsFactors {
		takers, movers = s.col, 0
	}
	var all vnode.Set
	for _, class := range classes {
		all = all.Union(s.span(class, movers, s.col)).Union(s.span(class, s.col+1, s.cols()))
	}
	moves := bytesOf(movesOf(swaps, s.col*s.block))
	cell.GiveAll(ctx, all, kindPivots.tag(s.col), moves)
	// A copy, so that it does not keep the whole panel alive beside the classes' rows.
	cell.GiveAll(ctx, s.span(s.class, s.col+1, s.cols()), kindL11.tag(s.col), bytes.Clone(data[:top]))
	for _, class := range classes {
		cell.GiveAll(ctx, s.span(class, takers, s.cols()), kindL21.tag(s.col), s.rowsOfClass(data[top:], class))
	}
	if !s.keepsFactors {
		s.beginSubstitution(ctx)
		return
	}
	cell.Give(ctx, cell.Driver, kindPivots.tag(s.col), moves)
	cell.Give(ctx, cell.Driver, kindDiagonal.tag(s.col), bytesOf(pivots))
	s.await = kindL21
}

// gather joins the parts. Its rows are in the matrix's order, so that the choice
// among equal pivots, and with it x, does not depend on the number of classes.
func (s *tileCell[T]) gather() []byte {
	s.gathered[s.class] = bytesOf(s.blockRows(s.col, s.steps).Data)
	var tiles [][]byte
	for blockRow := s.col; blockRow < s.steps; blockRow++ {
		class, size := s.diagonal(blockRow), s.numberBytes()*s.width(blockRow)*s.width(s.col)
		tiles = append(tiles, s.gathered[class][:size])
		s.gathered[class] = s.gathered[class][size:]
	}
	clear(s.gathered)
	return bytes.Join(tiles, nil)
}

// rowsOfClass returns a class's rows of the panel below its diagonal tile.
func (s *tileCell[T]) rowsOfClass(below []byte, class int) []byte {
	if s.classes == 1 {
		return below
	}
	var tiles [][]byte
	for blockRow := s.col + 1; blockRow < s.steps; blockRow++ {
		size := s.numberBytes() * s.width(blockRow) * s.width(s.col)
		if s.diagonal(blockRow) == class {
			tiles = append(tiles, below[:size])
		}
		below = below[size:]
	}
	return bytes.Join(tiles, nil)
}

func checkPivot(pivot float64) kind {
	switch {
	case pivot == 0:
		return kindZeroPivot
	case !finite(pivot):
		return kindOverflow
	}
	return kindNone
}

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

// movesOf turns a sequence of swaps of the panel's rows into their net effect on
// the matrix, which the cells of a column can carry out in one exchange. It is a
// list of cycles, as moveWithin needs.
func movesOf(swaps []int, firstRow int) []move {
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
			moves = append(moves, move{int32(firstRow + from), int32(firstRow + row)})
			origin[row], row = row, from
		}
	}
	return moves
}

// panelBudget is the memory for the panels in use, in multiples of the first. The further
// they run ahead of the updates, the longer a node can be late, or a link slow, before
// the others wait. But each stays in memory until the last cell has used it.
//
// The last steps are too short to hide a slow link, except behind updates that earlier
// ones have left undone. So the budget doubles over the second sixth of the steps, but grows
// by maxLateBytes at most, which is the updates of about 40 ms on a core. That memory is the
// heap's room for garbage in [layout.overhead]. Unless the factors are kept, the cells have
// also given back some of L by then.
//
// The budget decides which acks a checkpoint has, so it belongs to the [format].
const (
	panelBudget  = 3
	maxLateBytes = 40 << 20
)

// firstBlockedPanel returns the first panel that must wait until every cell has finished
// a step. Panels shrink as the job goes on, so more of them fit the budget.
func (l layout) firstBlockedPanel(step int) int {
	left := l.steps - step
	if l.format < 3 {
		return step + panelBudget*l.steps/max(1, left)
	}
	ramp := min(max(6*step-l.steps, 0), l.steps) // from 0 after a sixth of the steps, to l.steps after a third
	tiles := panelBudget*l.steps + min(panelBudget*ramp, l.tilesIn(maxLateBytes))
	// The panels that are left make a triangle of left²/2 tiles, and the blocked ones a smaller one.
	if blocked := left*left - 2*tiles; blocked > 0 {
		return l.steps - int(math.Ceil(math.Sqrt(float64(blocked))))
	}
	return l.cols()
}

// acksNeeded counts the acks that a panel waits for: one from each cell to its right.
// The cells of its own column send their rows instead. Only the first panel that a
// step blocks needs acks, as later ones wait for that panel.
func (l layout) acksNeeded(panel int) int {
	step := sort.Search(panel, func(step int) bool { return l.firstBlockedPanel(step) >= panel })
	if l.firstBlockedPanel(step) != panel {
		return 0
	}
	return len(l.active(step)) * (l.cols() - 1 - panel)
}

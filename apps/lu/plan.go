package lu

import (
	"encoding/binary"
	"errors"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// params is the encoding of a layout.
type params struct{ N, Block, Classes uint32 }

func (l layout) params() []byte {
	return appendFixed(nil, params{uint32(l.n), uint32(l.block), uint32(l.classes)})
}

func newApp(k kernel.Kernel) cell.App {
	return cell.App{Name: "lu", Plan: func(data []byte) (cell.Plan, error) {
		var p params
		if size, err := binary.Decode(data, binary.LittleEndian, &p); err != nil || size != len(data) {
			return cell.Plan{}, errors.New("the job's parameters are not those of this version of lu")
		}
		l, err := newLayout(int64(p.N), int(p.Block), int(p.Classes))
		if err != nil {
			return cell.Plan{}, err
		}
		return cell.Plan{
			Rows: l.classes, Cols: l.cols(), Scatter: true,
			New:      func(id vnode.ID) cell.Cell { return newStack(l, k, id) },
			Cost:     func(id vnode.ID) cell.Cost { return newStack(l, k, id).Cost() },
			Overhead: l.overhead(),
			Unit:     "FLOP",
		}, nil
	}}
}

// overhead bounds what a node needs beside its cells.
func (l layout) overhead() int64 {
	panel := 8 * int64(l.n) * int64(l.block)
	live := int64(min(lookAhead, l.steps)) * panel
	if l.classes > 1 {
		// The parts of a panel, and each column's exchanged rows and U tile.
		live += 4 * panel
	}
	// The driver's input, and the vectors that go along the row classes.
	live += min(16*int64(l.n)*int64(l.n), 16*batchEntries) + 512*int64(l.n)
	return 2 * live // messages are on the heap, which grows to twice what is live
}

// Cost counts the floating-point operations that are left, taking the classes
// to share each step equally.
func (s *stack) Cost() cell.Cost {
	cost := cell.Cost{Bytes: s.cellBytes(s.class, s.col)}
	if s.await == kindNone {
		return cost
	}
	n, width := float64(s.n), float64(s.width(s.col))
	// Eliminating column t takes 2·(n−t) operations in each of the cell's columns.
	from, to := min(float64(s.step*s.block), n), min(float64(s.col*s.block), n)
	if s.await != kindX && s.await != kindY {
		cost.Work = width * (to - from) * (2*n - from - to) / float64(s.classes)
		if s.holdsDiagonal() {
			cost.Work += width * width * (n - to - width/3)
		}
	}
	if s.col < s.steps {
		cost.Work += 2 * rhsWidth * width * float64(s.rowsAbove(s.class, s.col+1))
	}
	return cost
}

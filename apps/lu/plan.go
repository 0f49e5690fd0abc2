package lu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// format numbers the encodings of a job's parameters, cells and messages. All
// three are stored in checkpoints, which every later release must resume: a
// change to any of them takes a new number, and keeps the code for the old.
// TestWriteACheckpoint adds a checkpoint of the new format to those in testdata.
const format = 3

var errParams = errors.New("the parameters of the lu job are damaged")

// checkFormat refuses an encoding that does not begin with a format that this release reads.
func checkFormat(data []byte, damaged error) error {
	switch {
	case len(data) == 0 || data[0] == 0:
		return damaged
	case data[0] > format:
		return fmt.Errorf("the lu job has format %d, and this release reads up to %d: use a later phx", data[0], format)
	}
	return nil
}

// params is the encoding of a layout. From format 3 on, a byte of flags follows if any is set.
type params struct {
	Format                  uint8
	N, NRHS, Block, Classes uint32
}

const (
	flagComplex = 1 << iota
	flagKeepsFactors
)

// flaggedParamsBytes is the size of parameters with flags. A formula's own follow them.
var flaggedParamsBytes = binary.Size(params{}) + 1

func (l layout) params() []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, params{l.format, uint32(l.n), uint32(l.nrhs), uint32(l.block), uint32(l.classes)})
	var flags byte
	if l.complex {
		flags |= flagComplex
	}
	if l.keepsFactors {
		flags |= flagKeepsFactors
	}
	if flags != 0 {
		data = append(data, flags)
	}
	return data
}

func parseParams(data []byte) (layout, error) {
	if err := checkFormat(data, errParams); err != nil {
		return layout{}, err
	}
	var p params
	size, err := binary.Decode(data, binary.LittleEndian, &p)
	v := variant{format: p.Format}
	if p.Format >= 3 && len(data) > size {
		v.complex, v.keepsFactors = data[size]&flagComplex != 0, data[size]&flagKeepsFactors != 0
	}
	if err != nil || v.keepsFactors != (p.NRHS == 0) || p.NRHS > 2*maxOrder {
		return layout{}, errParams
	}
	l, err := newLayout(v, int64(p.N), int(p.NRHS), int(min(p.Block, maxOrder)), int(min(p.Classes, maxOrder)))
	if err == nil && !bytes.Equal(l.params(), data) {
		return layout{}, errParams
	}
	return l, err
}

func newApp(k kernel.Kernel) cell.App {
	return cell.App{Name: "lu", Plan: func(data []byte) (cell.Plan, error) {
		l, err := parseParams(data)
		if err != nil {
			return cell.Plan{}, err
		}
		if l.complex {
			return newPlan[complex128](l, k, nil), nil
		}
		return newPlan[float64](l, k, nil), nil
	}}
}

// newPlan takes the matrix of a formula, or nil.
func newPlan[T Number](l layout, k kernel.Kernel, formula Matrix[T]) cell.Plan {
	// The spent panels are garbage, which stays resident for as long as little else is
	// allocated. The check would add the whole matrix to that.
	var freePanels func()
	if l.overhead() > 64<<20 {
		freePanels = sync.OnceFunc(debug.FreeOSMemory)
	}
	return cell.Plan{
		Rows: l.classes, Cols: l.cols(), Scatter: true,
		New: func(id vnode.ID) cell.Cell {
			s := newTileCell[T](l, k, id)
			s.formula, s.freePanels = formula, freePanels
			return s
		},
		Cost:     func(id vnode.ID) cell.Cost { return newTileCell[T](l, k, id).Cost() },
		Overhead: l.overhead(),
		Unit:     "FLOP",
	}
}

// overhead bounds what a node needs beside its cells.
func (l layout) overhead() int64 {
	panel := int64(l.numberBytes()) * int64(l.n) * int64(l.block)
	live := int64(min(panelBudget, l.steps)) * panel
	if l.classes > 1 {
		// A panel as parts and as a whole, and each column's exchanged rows and U tile.
		live += 4 * panel
	}
	// The right-hand sides on their way through the matrix.
	live += int64(l.numberBytes()) * int64(l.n) * int64(min(sweepsAtOnce*l.rhsWidth, l.sides()))
	// The driver's input, and the vectors that go along the row classes.
	live += min(16*int64(l.parts()*l.n)*int64(l.n), 16*batchEntries) + 512*int64(l.parts()*l.n)
	return 2 * live // messages are on the heap, which grows to twice what is live
}

// Cost counts the floating-point operations that are left.
func (s *tileCell[T]) Cost() cell.Cost {
	cost := cell.Cost{Bytes: s.cellBytes(s.class, s.col)}
	width := float64(s.width(s.col))
	if s.keepsFactors {
		// One solve is always to come, so that nodes which join get their share of the factors.
		cost.Work = 2 * width * float64(s.rows(s.class))
	}
	if s.await != kindNone && s.step <= s.col && s.step < s.steps {
		cost.Work += width * s.columnWork()
		if s.holdsDiagonal() {
			cost.Work += width * width * (float64(s.n-s.col*s.block) - width/3)
		}
	}
	// Back substitution by groups is for few columns, and too short to count.
	if s.await != kindNone && s.col < s.steps && s.group == 0 {
		sides := s.n + s.sides() - s.firstColumn(max(s.step, s.steps))
		cost.Work += 2 * float64(sides) * width * float64(s.rowsAbove(s.class, s.col+1))
	}
	cost.Work *= s.flops()
	return cost
}

// columnWork counts the operations that the steps still to come have for one of the
// cell's columns. A row takes 2·block in each step above its own, and half that in it.
func (s *tileCell[T]) columnWork() (work float64) {
	if s.step == s.col {
		return 0
	}
	// The rows below the cell's diagonal take part in every step up to it.
	first, last := s.rowsAbove(s.class, s.step), s.rowsAbove(s.class, min(s.col, s.steps))
	work = 2 * float64(s.col-s.step) * float64(s.rows(s.class)-last)
	// Of those above, only the matrix's last block row can be short.
	from, to := first/s.block, last/s.block
	whole := float64(to - from)
	work += float64(s.block) * (2*s.sumOfBlockRows(from, to) + whole - 2*float64(s.step)*whole)
	work += float64(last%s.block) * float64(2*(s.steps-1-s.step)+1)
	return work * float64(s.block)
}

// sumOfBlockRows adds up the block rows that the cell's class gets in a range of rounds.
func (s *tileCell[T]) sumOfBlockRows(from, to int) float64 {
	rounds := int64(to - from)
	sum := int64(s.classes) * rounds * int64(from+to-1) / 2
	// Within a round, the class has each place in turn.
	cycles := (to - from) / s.classes
	sum += int64(cycles) * int64(s.classes*(s.classes-1)/2)
	for round := from + cycles*s.classes; round < to; round++ {
		sum += int64(s.blockRow(s.class, round) - round*s.classes)
	}
	return float64(sum)
}

package qsort

import (
	"math"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// formatVersion covers the parameters, the messages and the cells' encoding,
	// all of which checkpoints keep. Format 1 differs only in that its parameters
	// end before the order's keys and most of its flags.
	formatVersion = 2

	// Every cell sends a piece to every other. To keep a piece near pieceBytes, the number
	// of cells grows with the square root of the size. A small input still gets up to
	// fewCells cells of at least minCellBytes, so that it can be spread evenly.
	pieceBytes   = 32 << 10
	fewCells     = 64
	minCellBytes = 16 << 10
	maxCells     = math.MaxUint16
	maxSize      = 1 << 58

	// blockBytes is how much input or output goes in one message.
	blockBytes = 1 << 20
	// A cell is sorted in one run unless its lines are shorter than about shortLine bytes.
	// Within maxRunBytes and one more line, a run's offsets fit into 32 bits.
	shortLine   = 6
	maxRunBytes = 1 << 30

	// maxLine leaves a cell with such a line small enough to move.
	maxLine = 256 << 20
	// keyGrowth bounds how many times longer than a long text its encoding is.
	keyGrowth = 6
)

// layout is a job's parameters.
type layout struct {
	Keys  bool // random ones, in place of lines
	Seed  uint64
	Size  int64 // of the input, in bytes
	Cells int32
	collation
}

func newLayout(size int64, keys bool, c collation, seed uint64) layout {
	cells := max(min(size/minCellBytes+1, fewCells), int64(math.Sqrt(float64(size/pieceBytes))))
	return layout{keys, seed, size, int32(min(cells, maxCells)), c}
}

func (l layout) cells() int { return int(l.Cells) }

func (l layout) all() vnode.Set { return vnode.Range(0, vnode.ID(l.Cells)) }

// cellBytes returns the average size of a cell.
func (l layout) cellBytes() int64 { return ceilDiv(l.Size, int64(l.Cells)) }

// runLines returns the most lines that a handler indexes at once.
func (l layout) runLines() int {
	return int(min(max(l.cellBytes(), minCellBytes), maxRunBytes) / shortLine)
}

// runKeyBytes returns the most bytes of sort keys that a handler has at once. It is
// enough for a cell whose keys, before the last resort, are about as long as its lines.
func (l layout) runKeyBytes() int {
	return int(min(3*max(l.cellBytes(), minCellBytes), maxRunBytes))
}

// longestLine returns the limit on a line. It keeps the line's sort key below 2 GiB.
func (l layout) longestLine() int { return min(maxLine, math.MaxInt32/(1+keyGrowth*len(l.keys))) }

// scratchBytes returns the memory of one [scratch], for a cell a third above the average.
func (l layout) scratchBytes() int64 {
	text, lines := l.cellBytes()*4/3, int64(l.runLines())
	if l.Keys {
		return 2*text + 2*text/keySize
	}
	bytes := text + 22*lines // a start, two words and a piece
	if len(l.keys) > 0 {
		bytes += int64(l.runKeyBytes()) + 4*lines // the sort keys and their starts
	}
	return bytes
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

func plan(params []byte) (cell.Plan, error) {
	l, err := decodeLayout(params)
	if err != nil {
		return cell.Plan{}, err
	}
	shared := make(scratchPool, l.cells()) // room for all, as a cell runs one handler at a time
	return cell.Plan{
		Rows: 1, Cols: l.cells(),
		Scatter:  true, // loading and draining sweep from the first cell to the last
		New:      func(id vnode.ID) cell.Cell { return &bucket{layout: l, id: id, scratches: shared} },
		Cost:     func(vnode.ID) cell.Cost { return (&bucket{layout: l}).Cost() },
		Overhead: l.cellBytes(), // the pieces of a split
		Scratch:  l.scratchBytes(),
		Unit:     "B",
	}, nil
}

package qsort

import (
	"fmt"
	"math"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// formatVersion covers the parameters, the messages and the cells' encoding,
	// all of which checkpoints keep.
	formatVersion = 1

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
)

// layout is a job's parameters.
type layout struct {
	Version uint8
	Keys    bool
	Order
	Seed  uint64
	Size  int64 // of the input, in bytes
	Cells int32
}

func newLayout(size int64, keys bool, order Order, seed uint64) layout {
	cells := max(min(size/minCellBytes+1, fewCells), int64(math.Sqrt(float64(size/pieceBytes))))
	return layout{formatVersion, keys, order, seed, size, int32(min(cells, maxCells))}
}

func (l layout) cells() int { return int(l.Cells) }

func (l layout) all() vnode.Set { return vnode.Range(0, vnode.ID(l.Cells)) }

// cellBytes returns the average size of a cell.
func (l layout) cellBytes() int64 { return ceilDiv(l.Size, int64(l.Cells)) }

// runLines returns the most lines that a handler indexes at once.
func (l layout) runLines() int {
	return int(min(max(l.cellBytes(), minCellBytes), maxRunBytes) / shortLine)
}

// scratchBytes returns the memory of one [scratch], for a cell a third above the average.
func (l layout) scratchBytes() int64 {
	text, lines := l.cellBytes()*4/3, int64(l.runLines())
	if l.Keys {
		return 2*text + 2*text/keySize
	}
	bytes := text + 22*lines // a start, two words and a piece
	if l.Numeric {
		bytes += text*3/2 + 6*lines // a key and its start
	}
	return bytes
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

func plan(params []byte) (cell.Plan, error) {
	if len(params) > 0 && params[0] != formatVersion {
		return cell.Plan{}, fmt.Errorf("the job has format %d, and this qsort has %d; run the same version everywhere", params[0], formatVersion)
	}
	l, err := decode[layout](params)
	if err != nil || l.Size < 0 || l.Size > maxSize || l != newLayout(l.Size, l.Keys, l.Order, l.Seed) {
		return cell.Plan{}, errMalformed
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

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

	// Each cell sends a piece to each, so their number grows with the root of the
	// size, and a piece has about pieceBytes. A small input still gets up to
	// fewCells of at least leastShare, so that it can be spread evenly.
	pieceBytes = 32 << 10
	fewCells   = 64
	leastShare = 16 << 10
	maxCells   = math.MaxUint16
	maxSize    = 1 << 58

	// blockBytes is how much input or output goes in one message.
	blockBytes = 1 << 20
	// scratchShares is the memory that sorting one cell takes, unless its lines are tiny.
	scratchShares = 4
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
	cells := max(min(size/leastShare+1, fewCells), int64(math.Sqrt(float64(size/pieceBytes))))
	return layout{formatVersion, keys, order, seed, size, int32(min(cells, maxCells))}
}

func (l layout) cells() int { return int(l.Cells) }

func (l layout) all() vnode.Set { return vnode.Range(0, vnode.ID(l.Cells)) }

// share returns the bytes that a cell has, if all have the same.
func (l layout) share() int64 { return divideUp(l.Size, int64(l.Cells)) }

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

func plan(params []byte) (cell.Plan, error) {
	if len(params) > 0 && params[0] != formatVersion {
		return cell.Plan{}, fmt.Errorf("the job has format %d, and this qsort has %d; run the same version everywhere", params[0], formatVersion)
	}
	l, err := decode[layout](params)
	if err != nil || l.Size < 0 || l.Size > maxSize || l != newLayout(l.Size, l.Keys, l.Order, l.Seed) {
		return cell.Plan{}, errMalformed
	}
	shared := &scratches{}
	return cell.Plan{
		Rows: 1, Cols: l.cells(),
		Scatter:  true, // loading and draining sweep from the first cell to the last
		New:      func(id vnode.ID) cell.Cell { return &bucket{layout: l, id: id, scratches: shared} },
		Cost:     func(vnode.ID) cell.Cost { return (&bucket{layout: l}).Cost() },
		Overhead: scratchShares * l.share(),
		Unit:     "B",
	}, nil
}

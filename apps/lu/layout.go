package lu

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/dustin/go-humanize"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// maxOrder keeps all sizes far from overflow. Its matrix takes 32 TiB.
	maxOrder = 1 << 21
	// maxCellBytes keeps a cell, and so a panel, small enough for one message.
	maxCellBytes = 512 << 20
	// maxRHSColumns bounds the block columns of the right-hand sides, so that a
	// small matrix with very many does not make very many cells.
	maxRHSColumns = 256
	// sweepsAtOnce is how many of those may be on their way through the matrix, in
	// back substitution or in the check. Each takes the memory of a panel.
	sweepsAtOnce = 8
)

var errEmpty = errors.New("the matrix is empty")

// variant is what a job is, apart from its sizes.
type variant struct {
	format  uint8
	complex bool
	// keepsFactors is set for a job of [Factor], which has no right-hand sides among its columns.
	keepsFactors bool
}

// parts returns the doubles in an element of the matrix.
func (v variant) parts() int {
	if v.complex {
		return 2
	}
	return 1
}

func (v variant) numberBytes() int { return 8 * v.parts() }

// flops returns the real operations that one on two elements counts as.
func (v variant) flops() float64 { return float64(v.parts() * v.parts()) }

// layout cuts the matrix into tiles of block×block, and deals them to cells.
// Cell (r, j) has class r's tiles of block column j, stacked as one matrix of
// "local" rows.
//
// The block rows are dealt in rounds, each beginning one class further on. With
// plain rounds, a node that has every fourth column of one of four classes would
// gather either all of its columns' panels or none.
//
// The right-hand sides, B and then the probes for the condition, are further block
// columns of an augmented matrix. So the factorization does the forward
// substitution on its way, and L is not needed after its step, unless the factors are kept.
type layout struct {
	variant
	n, block, classes int
	// steps is the number of block rows, and the first column of right-hand sides.
	steps int
	// nrhs counts the columns of B. rhsWidth is the block of the right-hand sides.
	nrhs, rhsWidth int
	// group is the block columns that are solved for in one place, or 0; see group.go.
	group int
}

// newLayout lays out a matrix of order n. The default block depends on the matrix alone,
// because it decides the bits of the result.
func newLayout(v variant, n int64, nrhs, block, classes int) (layout, error) {
	if n < 1 {
		return layout{}, errEmpty
	}
	if n > maxOrder {
		need := big.NewInt(n)
		need.Mul(need, need).Mul(need, big.NewInt(int64(v.numberBytes())))
		return layout{}, fmt.Errorf("%w: a dense matrix of order %d needs %s, and the largest order that can be solved is %d",
			cell.ErrMemory, n, humanize.BigIBytes(need), maxOrder)
	}
	l := layout{variant: v, n: int(n), nrhs: nrhs}
	l.block = min(cmp.Or(block, defaultBlock(l.n*l.parts())/l.parts()), l.n)
	l.steps = ceilDiv(l.n, l.block)
	l.classes = min(max(classes, 1), l.steps)
	l.rhsWidth = max(l.block, 1+l.probes(), ceilDiv(l.sides(), maxRHSColumns))
	if l.group = l.chooseGroup(); l.keepsFactors {
		l.rhsWidth = max(1, panelBudget*l.block/l.group) // a group's products take the memory that the panels had
	}

	if cells := int64(l.classes) * int64(l.cols()); cells > cell.MaxCells {
		return layout{}, fmt.Errorf("blocks of %d in %d row classes make %d cells, and a job may have %d: choose larger blocks or fewer row classes",
			l.block, l.classes, cells, cell.MaxCells)
	}
	size := max(l.tileBytes(0, 0), l.tileBytes(0, l.steps))
	if l.keepsFactors {
		size = l.cellBytes(0, 0)
	}
	if size > maxCellBytes {
		return layout{}, fmt.Errorf("blocks of %d in %d row classes make cells of %s, and the most is %s: choose smaller blocks or more row classes",
			l.block, l.classes, humanize.IBytes(uint64(size)), humanize.IBytes(maxCellBytes))
	}
	return l, nil
}

// defaultBlock gives up some of the kernel's speed on a small matrix, to have
// enough columns for several nodes. All sizes are whole tiles of the kernel. Like
// the kernel, it counts a complex number as two.
func defaultBlock(n int) int {
	switch {
	case n < 1536:
		return 48
	case n < 4096:
		return 96
	}
	return 192
}

// rowClasses gives a matrix as many classes as cost it little, which leaves room
// for nodes that join: each then receives only part of L, and there are cells enough to
// share evenly. A power of two divides well among them. The choice does not change the
// bits of the result.
func (cfg Config) rowClasses(n int64) int {
	if cfg.RowClasses > 0 {
		return cfg.RowClasses
	}
	// Each class adds copies of panels and of rows. With so many rows in it, they take a few percent.
	const leastRows = 5000
	classes := 1
	for int64(2*classes) <= min(n, maxOrder)/leastRows {
		classes *= 2
	}
	// A checkpoint on disk must suit whatever nodes resume it.
	if cfg.CheckpointDir == "" {
		classes = max(classes, int(math.Sqrt(float64(max(cfg.Nodes, cfg.MinNodes, 1)))))
	}
	return min(classes, 16)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// sides counts the right-hand sides, with the probes.
func (l layout) sides() int { return l.nrhs + l.probes() }

func (l layout) cols() int { return l.steps + ceilDiv(l.sides(), l.rhsWidth) }

func (l layout) id(class, col int) vnode.ID { return vnode.ID(class*l.cols() + col) }

func (l layout) place(id vnode.ID) (class, col int) { return int(id) / l.cols(), int(id) % l.cols() }

// width returns the number of columns in a block column.
func (l layout) width(col int) int {
	if col >= l.steps {
		return min(l.rhsWidth, l.n+l.sides()-l.firstColumn(col))
	}
	return min(l.block, l.n-col*l.block)
}

// firstColumn finds a block column in the augmented matrix, and blockColumn is its inverse.
func (l layout) firstColumn(col int) int {
	if col >= l.steps {
		return l.n + (col-l.steps)*l.rhsWidth
	}
	return col * l.block
}

func (l layout) blockColumn(column int) int {
	if column >= l.n {
		return l.steps + (column-l.n)/l.rhsWidth
	}
	return column / l.block
}

// diagonal returns the class that has the diagonal tile of a step.
func (l layout) diagonal(step int) int { return (step + step/l.classes) % l.classes }

// blockRow returns the block row that a class gets in a round.
func (l layout) blockRow(class, round int) int {
	return round*l.classes + (class+l.classes-round%l.classes)%l.classes
}

// rowsAbove counts the rows of a class above a block row. That is also the
// local index of its first row in or below that block row.
func (l layout) rowsAbove(class, blockRow int) int {
	round := blockRow / l.classes
	rows := round * l.block
	if l.blockRow(class, round) < blockRow {
		rows += l.block
	}
	if blockRow == l.steps && class == l.diagonal(l.steps-1) {
		rows -= l.steps*l.block - l.n
	}
	return rows
}

func (l layout) rows(class int) int { return l.rowsAbove(class, l.steps) }

// cellBytes is the most memory that a cell uses, and tileBytes that of its own tiles.
func (l layout) cellBytes(class, col int) int64 {
	if l.isKeeper(class, col) {
		return max(l.tileBytes(class, col), int64(l.solvingBytes(class, col)))
	}
	return l.tileBytes(class, col)
}

func (l layout) tileBytes(class, col int) int64 {
	return int64(l.numberBytes()) * int64(l.rows(class)) * int64(l.width(col))
}

func (l layout) tilesIn(bytes int) int { return bytes / l.numberBytes() / l.block / l.block }

// local finds a row of the matrix, and global is its inverse.
func (l layout) local(row int) (class, index int) {
	blockRow := row / l.block
	return l.diagonal(blockRow), blockRow/l.classes*l.block + row%l.block
}

func (l layout) global(class, index int) int {
	return l.blockRow(class, index/l.block)*l.block + index%l.block
}

// active lists the classes that take part in a step, the diagonal's first: those
// with rows in or below its block row.
func (l layout) active(step int) (classes []int) {
	for i := range l.classes {
		if class := (l.diagonal(step) + i) % l.classes; l.isActive(class, step) {
			classes = append(classes, class)
		}
	}
	return classes
}

func (l layout) isActive(class, step int) bool { return l.rowsAbove(class, step) < l.rows(class) }

// span returns the cells of a class in the columns from lo up to hi.
func (l layout) span(class, lo, hi int) vnode.Set {
	return vnode.Range(l.id(class, lo), l.id(class, hi))
}

// columns does the same for all classes.
func (l layout) columns(lo, hi int) (cells vnode.Set) {
	for class := range l.classes {
		cells = cells.Union(l.span(class, lo, hi))
	}
	return cells
}

// column returns the cells of the given classes in a column.
func (l layout) column(col int, classes []int) vnode.Set {
	ids := make([]vnode.ID, len(classes))
	for i, class := range classes {
		ids[i] = l.id(class, col)
	}
	return vnode.Of(ids...)
}

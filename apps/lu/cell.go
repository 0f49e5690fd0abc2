package lu

import (
	"fmt"

	"github.com/phx-grid/phx/apps/internal/offheap"
	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// tileCell has the tiles of one row class in one block column.
//
// It is a state machine that awaits one kind of message of one step, and leaves
// the others in its mailbox. So the arithmetic on a tile has a fixed order, and
// a panel stays one copy that all the cells of a node share.
type tileCell[T Number] struct {
	layout
	kernel     kernel.Arithmetic[T]
	class, col int
	formula    Matrix[T] `cell:"scratch"` // nil for any other matrix
	// freePanels, if set, makes room on the node before the matrix is loaded again.
	freePanels func() `cell:"scratch"`

	// The encoding leaves out the tiles that are no longer needed; see liveBytes.
	memory offheap.Buffer `cell:"scratch"`
	tiles  kernel.Of[T]   `cell:"scratch"` // a view of memory; empty until the cell is loaded

	// step goes through the columns to the left and the cell's own, and then, for
	// back substitution, through those of the right-hand sides. If the factors are kept,
	// it goes through the later columns instead, whose pivoting moves the rows of L.
	step  int
	await kind
	// acks counts the acks that a panel has got or, at the end, the classes that have reported their kernels.
	acks int
	// used records the kernels that have done the cell's arithmetic.
	used kernel.Kinds
	// incoming has the moves of this step whose rows are still to arrive.
	incoming []move
	// operand is the U tile, the block of x or the vectors, kept until the other operand arrives.
	operand []byte
	// gathered has the parts of its panel that a diagonal cell has got, by class.
	gathered map[int][]byte
	keeping  keeping
}

func newTileCell[T Number](l layout, k kernel.Kernel, id vnode.ID) *tileCell[T] {
	s := &tileCell[T]{layout: l, kernel: kernel.For[T](k), gathered: map[int][]byte{}}
	s.class, s.col = l.place(id)
	s.rewind()
	return s
}

func (s *tileCell[T]) rewind() {
	if s.step, s.acks, s.await = 0, 0, kindPivots; s.col == 0 {
		s.await = kindStart
	}
}

func (s *tileCell[T]) holdsDiagonal() bool { return s.col < s.steps && s.class == s.diagonal(s.col) }

// Priority does the steps in order, except that a column within the look-ahead
// is brought up to date and factored as soon as its panel may be sent.
func (s *tileCell[T]) Priority(msg cell.Message) int {
	k, step := splitTag(msg.Tag)
	switch {
	case k < kindVectors: // taken at any time
		return 0
	case k > kindCount && s.await == kindUnknowns: // for a cell that has joined its group
		return 0
	case k < kindStart && (k == kindVectors) == (len(s.operand) == 0): // vectors and sums, by turns
		return step
	case k != s.await || step != s.step:
		return cell.Later
	}
	stage := min(2*min(s.firstBlockedPanel(step), s.cols()), 2*s.col+1)
	// Other cells wait for the results of the short tasks, so those go first. A
	// whole column has none that wait, and does better to keep its U tile in the cache.
	rank := 2 * stage
	if k == kindL21 && s.classes > 1 {
		rank++
	}
	return rank*s.cols() + s.col
}

func (s *tileCell[T]) Handle(ctx cell.Context, msg cell.Message) error {
	k, step := splitTag(msg.Tag)
	sender, _ := s.place(msg.From)
	switch k {
	case kindClear:
		if step != rewind {
			return s.clear()
		}
		s.rewind()
	case kindGenerate:
		return s.generate(ctx, view[uint64](msg.Data)[0])
	case kindEntries:
		s.add(view[entry](msg.Data))
	case kindPatch:
		s.addPatch(view[float64](msg.Data))
	case kindScale:
		s.scale(view[int32](msg.Data))
	case kindVectors:
		s.operand = msg.Data
	case kindScan:
		s.addToScan(ctx, msg)
	case kindProduct:
		s.subtractProduct(ctx, msg)
	case kindKernels:
		s.reportKernels(ctx, kernel.Kinds(msg.Data[0]))
	case kindAck:
		s.acks++
		s.factorIfReady(ctx)
	case kindStart:
		s.beginStep(ctx)
	case kindPivots:
		s.pivot(ctx, view[move](msg.Data))
	case kindRows:
		s.takeRows(ctx, sender, s.asRows(msg.Data))
	case kindL11:
		s.solveU(ctx, msg.Data)
	case kindU:
		s.operand, s.await = msg.Data, kindL21
	case kindL21:
		if step == s.col {
			s.keepL(ctx, msg.Data)
		} else {
			s.update(ctx, msg.Data)
		}
	case kindPart:
		s.gathered[sender] = msg.Data
		s.factorIfReady(ctx)
	case kindGo:
		s.sendRHS(ctx)
	case kindX:
		s.operand, s.await = msg.Data, kindY
	case kindY:
		s.substitute(ctx, msg.Data)
	case kindSquare:
		s.takeSquare(ctx, msg.From, view[T](msg.Data))
	case kindSides:
		p, class := splitStep(step)
		s.keeping.pass = p
		s.keeping.put(s.col, vnode.ID(class), msg.Data)
		s.advance(ctx)
	case kindUnknowns:
		p, source := splitStep(step)
		s.multiplyUnknowns(ctx, p, source, view[T](msg.Data))
	case kindTerms:
		_, source := splitStep(step)
		s.keeping.put(source, msg.From, msg.Data)
		s.advance(ctx)
	default:
		return fmt.Errorf("unknown message with tag %d", msg.Tag)
	}
	return nil
}

// arithmetic returns the kernel, and notes that it was used.
func (s *tileCell[T]) arithmetic() kernel.Arithmetic[T] {
	s.used |= s.kernel.Kind()
	return s.kernel
}

// reportKernels passes the set along the class. The last cell of class 0 joins the
// sets of all classes.
func (s *tileCell[T]) reportKernels(ctx cell.Context, kernels kernel.Kinds) {
	s.used |= kernels
	next := cell.Driver
	switch {
	case s.col+1 < s.cols():
		next = s.id(s.class, s.col+1)
	case s.class > 0:
		next = s.id(0, s.col)
	default:
		if s.acks++; s.acks < s.classes {
			return
		}
	}
	ctx.Send(next, kindKernels.tag(0), []byte{byte(s.used)})
}

// asRows views a message as rows of the cell's column.
func (s *tileCell[T]) asRows(data []byte) kernel.Of[T] {
	return kernel.Dense(view[T](data), s.width(s.col))
}

// blockRows returns the cell's rows in the block rows from lo up to hi.
func (s *tileCell[T]) blockRows(lo, hi int) kernel.Of[T] {
	return s.tiles.RowRange(s.rowsAbove(s.class, lo), s.rowsAbove(s.class, hi))
}

func (s *tileCell[T]) allocate() (err error) {
	if s.tiles.Data == nil {
		if s.memory, err = offheap.New(int(s.cellBytes(s.class, s.col))); err != nil {
			return err
		}
		s.tiles = s.asRows(s.memory.Bytes()[:s.tileBytes(s.class, s.col)])
	}
	return nil
}

func (s *tileCell[T]) Close() error {
	s.tiles = kernel.Of[T]{}
	return s.memory.Free()
}

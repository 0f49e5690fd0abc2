package lu

// This file multiplies the loaded matrix by vectors. Each column gets its own rows
// of them. Each class's sums pass through its cells from left to right, so they are
// added in a fixed order.

import (
	"context"
	"fmt"
	"math"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

// scan is what a pass over the matrix finds. As a message, it has one class's rows,
// and the columns that it has passed so far.
type scan struct {
	// These have a column for each vector v: A·v, and |A|·|v|, which is the size of
	// the terms that went into it.
	signed, absolute kernel.Matrix
	// These have the largest magnitude in each row, except in format 1, and in each column.
	rowMax, colMax []float64
}

func (l layout) viewScan(data []float64, class, vectors int) scan {
	size, rows := l.rows(class)*vectors, l.rowMaxima(class)
	return scan{kernel.Dense(data[:size], vectors), kernel.Dense(data[size:2*size], vectors), data[2*size:][:rows], data[2*size+rows:]}
}

// scan multiplies the matrix, which must be in place, without the kernel, whose
// work it is there to check.
func (d driver) scan(ctx context.Context, vectors ...[]float64) (scan, error) {
	s := scan{kernel.Zeros(d.n, len(vectors)), kernel.Zeros(d.n, len(vectors)), make([]float64, d.n), make([]float64, d.n)}
	batch := kernel.Zeros(d.n, len(vectors))
	for v, vector := range vectors {
		batch.SetColumn(v, vector)
	}
	err := d.sweep(ctx, kindScan, []kernel.Matrix{batch}, func(_, class int, sums []float64) {
		t := d.viewScan(sums, class, len(vectors))
		for j, size := range t.colMax {
			s.colMax[j] = max(s.colMax[j], size)
		}
		for i, size := range t.rowMax {
			s.rowMax[d.global(class, i)] = size
		}
		for i := range d.rows(class) {
			copy(s.signed.Row(d.global(class, i)), t.signed.Row(i))
			copy(s.absolute.Row(d.global(class, i)), t.absolute.Row(i))
		}
	})
	return s, err
}

// multiply gives take each element of Ax. It uses the kernel, as a scan of many
// columns would last longer than solving for them.
func (d driver) multiply(ctx context.Context, x kernel.Matrix, take func(row, col int, ax float64)) error {
	var batches []kernel.Matrix
	for j := 0; j < x.Cols; j += d.rhsWidth {
		batches = append(batches, x.ColRange(j, min(j+d.rhsWidth, x.Cols)))
	}
	return d.sweep(ctx, kindProduct, batches, func(batch, class int, sums []float64) {
		minusAx, first := kernel.Dense(sums, batches[batch].Cols), batch*d.rhsWidth
		for i := range minusAx.Rows {
			row := d.global(class, i)
			for j, sum := range minusAx.Row(i) {
				take(row, first+j, -sum)
			}
		}
	})
}

// sweep sends batches of vectors through the matrix, several at a time, and gives
// each class's sums to take.
func (d driver) sweep(ctx context.Context, k kind, batches []kernel.Matrix, take func(batch, class int, sums []float64)) error {
	underWay := semaphore.NewWeighted(int64(sweepsAtOnce * d.classes))
	// Unread sums pause the handlers, and with them the input that Send
	// waits for, so the two directions must not wait for each other.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for i, batch := range batches {
			if underWay.Acquire(ctx, int64(d.classes)) != nil {
				return context.Cause(ctx)
			}
			if err := d.beginSweep(ctx, k, i, batch); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		for range len(batches) * d.classes {
			msg, err := d.job.Recv(ctx)
			if err != nil {
				return err
			}
			got, batch := splitTag(msg.Tag)
			if got != k || batch >= len(batches) {
				return unexpected(msg)
			}
			class, _ := d.place(msg.From)
			take(batch, class, view[float64](msg.Data))
			underWay.Release(1)
		}
		return nil
	})
	return group.Wait()
}

// beginSweep goes from left to right, as the sums do. So the oldest message can always
// be handled, and flow control may safely hold back the later ones.
func (d driver) beginSweep(ctx context.Context, k kind, batch int, vectors kernel.Matrix) error {
	for col := range d.steps {
		var part []float64
		for i := range d.width(col) {
			part = append(part, vectors.Row(col*d.block+i)...)
		}
		cells := d.columns(col, col+1)
		if err := d.job.Multicast(ctx, cells, kindVectors.tag(batch), bytesOf(part)); err != nil {
			return err
		}
		if col > 0 {
			continue
		}
		if err := d.job.Multicast(ctx, cells, k.tag(batch), nil); err != nil {
			return err
		}
	}
	return nil
}

// vectors returns the operand of a sweep, and uses it up.
func (s *tileCell) vectors() kernel.Matrix {
	numbers := view[float64](s.operand)
	s.operand = nil
	return kernel.Dense(numbers, len(numbers)/s.width(s.col))
}

// subtractProduct subtracts the cell's terms from its class's sums.
func (s *tileCell) subtractProduct(ctx cell.Context, msg cell.Message) {
	vectors := s.vectors()
	sums := kernel.Zeros(s.tiles.Rows, vectors.Cols)
	copy(sums.Data, view[float64](msg.Data))
	s.arithmetic().Update(sums, s.tiles, vectors)
	s.passRight(ctx, msg.Tag, sums.Data)
}

// addToScan adds the cell's terms to its class's scan.
func (s *tileCell) addToScan(ctx cell.Context, msg cell.Message) {
	vectors, first := s.vectors(), s.firstColumn(s.col)
	data := make([]float64, 2*s.tiles.Rows*vectors.Cols+s.rowMaxima(s.class)+first+s.tiles.Cols)
	copy(data, view[float64](msg.Data))
	t := s.viewScan(data, s.class, vectors.Cols)
	for i := range s.tiles.Rows {
		row := s.tiles.Row(i)
		colMax := t.colMax[first:][:len(row)]
		var largest float64
		for j, a := range row {
			size := math.Abs(a)
			if size > colMax[j] {
				colMax[j] = size
			}
			if size > largest {
				largest = size
			}
		}
		if i < len(t.rowMax) {
			t.rowMax[i] = max(t.rowMax[i], largest)
		}
		for v := range vectors.Cols {
			var signed, absolute float64
			for j, a := range row {
				// The conversion forbids a fused multiply-add, so that every
				// processor gives the driver the same sums after a recovery.
				term := float64(a * vectors.Data[j*vectors.Cols+v])
				signed += term
				absolute += math.Abs(term)
			}
			t.signed.Row(i)[v] += signed
			t.absolute.Row(i)[v] += absolute
		}
	}
	s.passRight(ctx, msg.Tag, data)
}

func (s *tileCell) passRight(ctx cell.Context, tag int, sums []float64) {
	next := cell.Driver
	if s.col+1 < s.steps {
		next = s.id(s.class, s.col+1)
	}
	cell.Give(ctx, next, tag, bytesOf(sums))
}

func unexpected(msg cell.Message) error {
	return fmt.Errorf("cell %d sent an unexpected message with tag %d", msg.From, msg.Tag)
}

package lu

// This file multiplies the loaded matrix by vectors. Each column gets its own rows
// of them. Each class's sums pass through its cells from left to right, so they are
// added in a fixed order.

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

// scan is what a pass over the matrix finds. As a message, it has one class's rows,
// and the columns that it has passed so far.
type scan[T Number] struct {
	// These have a column for each vector v: A·v, and |A|·|v|, which is the size of
	// the terms that went into it.
	signed   kernel.Of[T]
	absolute kernel.Matrix
	// These have the largest magnitude in each row, except in format 1, and in each column.
	rowMax, colMax []float64
}

func viewScan[T Number](l layout, data []byte, class, vectors int) scan[T] {
	size, rows := l.rows(class)*vectors, l.rowMaxima(class)
	rest := view[float64](data[size*l.numberBytes():])
	return scan[T]{kernel.Dense(view[T](data)[:size], vectors), kernel.Dense(rest[:size], vectors), rest[size:][:rows], rest[size+rows:]}
}

// scan multiplies the matrix, which must be in place, without the kernel, whose
// work it is there to check.
func (d driver[T]) scan(ctx context.Context, vectors ...[]T) (scan[T], error) {
	s := scan[T]{kernel.Zeros[T](d.n, len(vectors)), kernel.Zeros[float64](d.n, len(vectors)), make([]float64, d.n), make([]float64, d.n)}
	batch := kernel.Zeros[T](d.n, len(vectors))
	for v, vector := range vectors {
		batch.SetColumn(v, vector)
	}
	err := d.sweep(ctx, kindScan, []kernel.Of[T]{batch}, func(_, class int, sums []byte) {
		t := viewScan[T](d.layout, sums, class, len(vectors))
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
func (d driver[T]) multiply(ctx context.Context, x kernel.Of[T], take func(row, col int, ax T)) error {
	var batches []kernel.Of[T]
	for j := 0; j < x.Cols; j += d.rhsWidth {
		batches = append(batches, x.ColRange(j, min(j+d.rhsWidth, x.Cols)))
	}
	return d.sweep(ctx, kindProduct, batches, func(batch, class int, sums []byte) {
		minusAx, first := kernel.Dense(view[T](sums), batches[batch].Cols), batch*d.rhsWidth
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
func (d driver[T]) sweep(ctx context.Context, k kind, batches []kernel.Of[T], take func(batch, class int, sums []byte)) error {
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
			take(batch, class, msg.Data)
			underWay.Release(1)
		}
		return nil
	})
	return group.Wait()
}

// beginSweep goes from left to right, as the sums do. So the oldest message can always
// be handled, and flow control may safely hold back the later ones.
func (d driver[T]) beginSweep(ctx context.Context, k kind, batch int, vectors kernel.Of[T]) error {
	for col := range d.steps {
		var part []T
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
func (s *tileCell[T]) vectors() kernel.Of[T] {
	numbers := view[T](s.operand)
	s.operand = nil
	return kernel.Dense(numbers, len(numbers)/s.width(s.col))
}

// subtractProduct subtracts the cell's terms from its class's sums.
func (s *tileCell[T]) subtractProduct(ctx cell.Context, msg cell.Message) {
	vectors := s.vectors()
	sums := kernel.Zeros[T](s.tiles.Rows, vectors.Cols)
	copy(sums.Data, view[T](msg.Data))
	s.arithmetic().Update(sums, s.tiles, vectors)
	s.passRight(ctx, msg.Tag, bytesOf(sums.Data))
}

// addToScan adds the cell's terms to its class's scan.
func (s *tileCell[T]) addToScan(ctx cell.Context, msg cell.Message) {
	vectors, first := s.vectors(), s.firstColumn(s.col)
	data := bytesOf(make([]float64, (s.parts()+1)*s.tiles.Rows*vectors.Cols+s.rowMaxima(s.class)+first+s.tiles.Cols))
	copy(data, msg.Data)
	t := viewScan[T](s.layout, data, s.class, vectors.Cols)
	vectors = vectors.Transposed()
	sizes, vectorSizes := make([]float64, s.tiles.Cols), kernel.Zeros[float64](vectors.Rows, vectors.Cols)
	kernel.Magnitudes(vectorSizes.Data, vectors.Data)
	for i := range s.tiles.Rows {
		kernel.Magnitudes(sizes, s.tiles.Row(i))
		colMax := t.colMax[first:][:len(sizes)]
		var largest float64
		for j, size := range sizes {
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
		for v := range vectors.Rows {
			// Every processor gives the driver the same sums, as a recovery needs.
			signed, absolute := kernel.Dot(s.tiles.Row(i), vectors.Row(v), sizes, vectorSizes.Row(v))
			t.signed.Row(i)[v] += signed
			t.absolute.Row(i)[v] += absolute
		}
	}
	s.passRight(ctx, msg.Tag, data)
}

func (s *tileCell[T]) passRight(ctx cell.Context, tag int, sums []byte) {
	next := cell.Driver
	if s.col+1 < s.steps {
		next = s.id(s.class, s.col+1)
	}
	cell.Give(ctx, next, tag, sums)
}

func unexpected(msg cell.Message) error {
	return fmt.Errorf("cell %d sent an unexpected message with tag %d", msg.From, msg.Tag)
}

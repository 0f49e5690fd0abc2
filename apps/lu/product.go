package lu

// This file multiplies the loaded matrix by vectors. Each class's sums pass
// through its cells from left to right, so they are added in a fixed order.

import (
	"context"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

// product is A·v, and |A|·|v|, which is the size of the terms that went into it.
type product struct{ signed, absolute []float64 }

// survey is what a pass over the matrix finds.
type survey struct {
	products []product // one for each vector
	// colMax has the largest magnitude in each column.
	colMax []float64
}

// tally is the survey of one class so far, and the vectors, as a message.
type tally struct {
	data   []float64
	colMax []float64
	// These have a row for each vector.
	vectors, signed, absolute kernel.Matrix
}

// viewTally finds the fields in data, which has the length that newTally gave it.
func (l layout) viewTally(class int, data []float64) tally {
	rows, rest := l.rows(class), data[l.n:]
	count := len(rest) / (l.n + 2*rows)
	vectors, sums := rest[:count*l.n], rest[count*l.n:]
	return tally{
		data: data, colMax: data[:l.n],
		vectors:  kernel.Dense(vectors, l.n),
		signed:   kernel.Dense(sums[:count*rows], rows),
		absolute: kernel.Dense(sums[count*rows:], rows),
	}
}

func (l layout) newTally(class int, vectors [][]float64) tally {
	t := l.viewTally(class, make([]float64, l.n+len(vectors)*(l.n+2*l.rows(class))))
	for i, v := range vectors {
		copy(t.vectors.Row(i), v)
	}
	return t
}

// multiply surveys the matrix, which must be in place.
func (d driver) multiply(ctx context.Context, vectors ...[]float64) (survey, error) {
	s := survey{colMax: make([]float64, d.n)}
	for range vectors {
		s.products = append(s.products, product{make([]float64, d.n), make([]float64, d.n)})
	}
	// Unread tallies pause the handlers, and with them the input that Send
	// waits for, so the two directions must not wait for each other.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for class := range d.classes {
			if err := d.job.Send(ctx, d.id(class, 0), kindProduct.tag(0), bytesOf(d.newTally(class, vectors).data)); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		for range d.classes {
			msg, err := d.job.Recv(ctx)
			if err != nil {
				return err
			}
			if msg.Tag != kindProduct.tag(0) {
				return unexpected(msg)
			}
			class, _ := d.place(msg.From)
			s.merge(d.layout, class, d.viewTally(class, view[float64](msg.Data)))
		}
		return nil
	})
	err := group.Wait()
	return s, err
}

func (s *survey) merge(l layout, class int, t tally) {
	for j, size := range t.colMax {
		s.colMax[j] = max(s.colMax[j], size)
	}
	for v, p := range s.products {
		for i := range l.rows(class) {
			row := l.global(class, i)
			p.signed[row], p.absolute[row] = t.signed.Row(v)[i], t.absolute.Row(v)[i]
		}
	}
}

// multiply adds the cell's share to a tally. It does without the kernel, whose
// work it is there to check.
func (s *stack) multiply(ctx cell.Context, data []byte) {
	t := s.viewTally(s.class, slices.Clone(view[float64](data)))
	first := s.col * s.block
	for i := range s.tiles.Rows {
		row := s.tiles.Row(i)
		colMax := t.colMax[first:][:len(row)]
		for j, a := range row {
			if size := math.Abs(a); size > colMax[j] {
				colMax[j] = size
			}
		}
		for v := range t.vectors.Rows {
			vector := t.vectors.Row(v)[first:][:len(row)]
			var signed, absolute float64
			for j, a := range row {
				// The conversion forbids a fused multiply-add, so that every
				// processor gives the driver the same sums after a recovery.
				term := float64(a * vector[j])
				signed += term
				absolute += math.Abs(term)
			}
			t.signed.Row(v)[i] += signed
			t.absolute.Row(v)[i] += absolute
		}
	}
	next := cell.Driver
	if s.col+1 < s.steps {
		next = s.id(s.class, s.col+1)
	}
	ctx.Send(next, kindProduct.tag(0), bytesOf(t.data))
}

func unexpected(msg cell.Message) error {
	return fmt.Errorf("cell %d sent an unexpected message with tag %d", msg.From, msg.Tag)
}

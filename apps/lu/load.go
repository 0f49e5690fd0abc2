package lu

// This file puts the system into the cells: the driver's side, then a cell's.

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
)

// batchEntries is the most entries that the driver holds.
const batchEntries = 1 << 16

// loadMatrix fills the cells with A, and waits until it is in place.
func (d driver[T]) loadMatrix(ctx context.Context) error {
	cells := d.columns(0, d.steps)
	if d.generated {
		if err := d.job.Multicast(ctx, cells, kindGenerate.tag(0), bytesOf([]uint64{d.seed})); err != nil {
			return err
		}
		return d.job.Quiet(ctx)
	}
	if err := d.job.Multicast(ctx, cells, kindClear.tag(0), nil); err != nil {
		return err
	}
	if err := d.sendSource(ctx); err != nil {
		return err
	}
	return d.job.Quiet(ctx)
}

// readRHS adds the file's B to sides.
func (d driver[T]) readRHS(ctx context.Context, sides kernel.Of[T]) error {
	return readEntries(ctx, d.rhs.read, func(row, col int, value complex128) error {
		parts := kernel.Doubles(sides.Row(row))[col*d.partsOfX():][:d.partsOfX()]
		if parts[0] += real(value); d.rhs.complex {
			parts[1] += imag(value)
		}
		if !finite(norm(parts)) {
			return fmt.Errorf("%s: the repeated entries of row %d add up to infinity", d.rhs.path, row+1)
		}
		return nil
	})
}

// loadRHS fills the cells with the right-hand sides, and waits until they are in place.
func (d driver[T]) loadRHS(ctx context.Context, sides kernel.Of[T]) error {
	if err := d.job.Multicast(ctx, d.columns(d.steps, d.cols()), kindClear.tag(0), nil); err != nil {
		return err
	}
	for row, most := 0, slabLines(d.rhsWidth); row < d.n; row += most {
		if err := d.sendSlab(ctx, slabOf(sides.RowRange(row, min(row+most, d.n)), row, d.n)); err != nil {
			return err
		}
	}
	return d.job.Quiet(ctx)
}

// sendSource sends the cells what the matrix's source has. Entries are sorted by cell.
// Those of one place keep their order, so their sum is the same in every run.
func (d driver[T]) sendSource(ctx context.Context) error {
	batches, count := map[vnode.ID][]entry{}, 0
	flush := func() error {
		for _, id := range slices.Sorted(maps.Keys(batches)) {
			if err := d.job.Send(ctx, id, kindEntries.tag(0), bytesOf(batches[id])); err != nil {
				return err
			}
		}
		clear(batches)
		return nil
	}
	add := func(row, col int, value complex128) error {
		class, index := d.local(row)
		id := d.id(class, col/d.block)
		for part, v := range []float64{real(value), imag(value)}[:d.parts()] {
			batches[id] = append(batches[id], entry{int32(index), int32(col%d.block*d.parts() + part), v})
		}
		if count += d.parts(); count%batchEntries != 0 {
			return nil
		}
		return flush()
	}
	if err := d.source(ctx, sink{add, func(s slab) error { return d.sendSlab(ctx, s) }}); err != nil {
		return err
	}
	return flush()
}

// prepare gets the cell ready for a matrix, which takes the place of any factors.
func (s *tileCell[T]) prepare() error {
	if s.await == kindUnknowns {
		s.await, s.keeping = kindNone, keeping{}
		s.memory.Discard(len(s.liveBytes()))
	}
	if s.await == kindNone && s.freePanels != nil { // a factorization has ended
		s.freePanels()
	}
	return s.allocate()
}

func (s *tileCell[T]) clear() error {
	err := s.prepare()
	clear(s.tiles.Data)
	return err
}

func (s *tileCell[T]) add(entries []entry) {
	for _, e := range entries {
		kernel.Doubles(s.tiles.Row(int(e.row)))[e.col] += e.value
	}
}

func (s *tileCell[T]) generate(ctx context.Context, seed uint64) error {
	err := s.prepare()
	for i := 0; i < s.tiles.Rows && err == nil && ctx.Err() == nil; i++ {
		if row := s.global(s.class, i); s.formula != nil {
			err = readRow(s.tiles.Row(i), s.formula, row, s.col*s.block)
		} else {
			randomRow(kernel.Doubles(s.tiles.Row(i)), seed, row, s.col*s.block*s.parts())
		}
	}
	return err
}

// randomRow fills dst with a row of a seed's random matrix, from a column on.
// An element depends on the seed and its place alone, not on the layout.
func randomRow(dst []float64, seed uint64, row, col int) {
	counter := splitMix(seed) + uint64(row)<<32 + uint64(col)
	for j := range dst {
		dst[j] = float64(int64(splitMix(counter+uint64(j))>>11))*0x1p-53 - 0.5
	}
}

// splitMix returns output i of the SplitMix64 generator.
func splitMix(i uint64) uint64 {
	z := (i + 1) * 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

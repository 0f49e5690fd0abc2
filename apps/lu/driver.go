package lu

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/apps/internal/mtx"
	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

// driver takes a job through loading, solving and checking. It holds a few
// vectors, and never a tile.
//
// What it sends, and in which order, must follow from the system and the cells'
// output alone: a resumed job is checked against the input of the earlier run.
type driver struct {
	*system
	job cell.Job
}

// columns are right-hand sides, or their solutions: b first, then the probes.
type columns [rhsWidth][]float64

func (d driver) run(ctx context.Context) (*Result, error) {
	b, err := d.readRHS(ctx)
	if err != nil {
		return nil, err
	}
	if err := d.loadMatrix(ctx); err != nil {
		return nil, err
	}
	original, err := d.multiply(ctx, slices.Repeat([]float64{1}, d.n))
	if err != nil {
		return nil, err
	}
	rowSums := original.products[0]
	if err := checkEntries(rowSums.absolute, original.colMax); err != nil {
		return nil, d.blame(err)
	}
	if b == nil {
		b = rowSums.signed
	}
	sides := columns{b}
	for p := range probeCount {
		sides[1+p] = probe(p, rowSums.absolute)
	}
	if err := d.loadRHS(ctx, sides); err != nil {
		return nil, err
	}

	start := d.job.Elapsed()
	solutions, err := d.solve(ctx)
	if err != nil {
		return nil, err
	}
	// Some clocks are too coarse for a tiny job.
	seconds := max(d.job.Elapsed()-start, time.Microsecond).Seconds()

	final, err := d.verify(ctx, sides, solutions, original.colMax)
	if err != nil {
		return nil, err
	}
	x := solutions[0]
	if !finite(norm(x)) {
		return nil, d.blame(fmt.Errorf("the solution overflows double precision: %s", adviceScale))
	}

	kernels, err := d.census(ctx)
	if err != nil {
		return nil, err
	}

	n := float64(d.n)
	result := &Result{
		N: d.n, X: x, Seconds: seconds, GFLOPS: (2*n*n*n/3 + 3*n*n/2) / seconds / 1e9,
		Residual: residual(final.products[0].signed, x, b, norm(rowSums.absolute)),
		Digest:   fmt.Sprintf("%x", sha256.Sum256(bytesOf(x))),
		Kernel:   kernels.String(),
	}
	result.Passed = result.Residual < tolerance
	return result, nil
}

// verify loads A again, in place of the factors, and refuses it if the probes
// show it to be singular. The survey's first product is Ax.
func (d driver) verify(ctx context.Context, sides, solutions columns, colMax []float64) (survey, error) {
	if err := d.loadMatrix(ctx); err != nil {
		return survey{}, err
	}
	vectors := [][]float64{solutions[0]}
	ends := [rhsWidth]int{len(vectors)} // where each side's vectors end
	for p := 1; p < rhsWidth; p++ {
		vectors = append(vectors, nullCandidates(solutions[p], colMax)...)
		ends[p] = len(vectors)
	}
	s, err := d.multiply(ctx, vectors...)
	if err != nil {
		return survey{}, err
	}
	for p := 1; p < rhsWidth; p++ {
		if singular(s.products[ends[p-1]:ends[p]], sides[p]) {
			return survey{}, d.blame(fmt.Errorf("%w to working precision: its columns are linearly dependent, but for rounding", ErrSingular))
		}
	}
	return s, nil
}

// readRHS returns b, or nil if there is no file of it.
func (d driver) readRHS(ctx context.Context) ([]float64, error) {
	if d.rhs == nil {
		return nil, nil
	}
	b := make([]float64, d.n)
	err := d.rhs.each(ctx, func(e mtx.Entry) error {
		if b[e.Row] += e.Value; !finite(b[e.Row]) {
			return fmt.Errorf("%s: the repeated entries of row %d add up to infinity", d.rhs.path, e.Row+1)
		}
		return nil
	})
	return b, err
}

// solve starts the factorization, and collects the solutions.
func (d driver) solve(ctx context.Context) (x columns, err error) {
	if err := d.job.Multicast(ctx, d.column(0, d.active(0)), kindStart.tag(0), nil); err != nil {
		return x, err
	}
	for j := range x {
		x[j] = make([]float64, d.n)
	}
	for range d.steps {
		msg, err := d.job.Recv(ctx)
		if err != nil {
			return x, err
		}
		switch k, at := splitTag(msg.Tag); k {
		case kindX:
			block := kernel.Dense(view[float64](msg.Data), rhsWidth)
			for i := range block.Rows {
				for j, v := range block.Row(i) {
					x[j][at*d.block+i] = v
				}
			}
		case kindZeroPivot:
			return x, d.blame(fmt.Errorf("%w: column %d depends on the columns before it", ErrSingular, at+1))
		case kindOverflow:
			return x, d.blame(fmt.Errorf("the elimination overflows double precision in column %d: %s", at+1, adviceScale))
		default:
			return x, unexpected(msg)
		}
	}
	return x, nil
}

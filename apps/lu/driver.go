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
type driver struct {
	*system
	job cell.Job
}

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
	if err := d.loadRHS(ctx, [...][]float64{b, probe(rowSums.absolute)}); err != nil {
		return nil, err
	}

	start := time.Now()
	x, z, err := d.solve(ctx)
	if err != nil {
		return nil, err
	}
	// Some clocks are too coarse for a tiny job.
	seconds := max(time.Since(start), time.Microsecond).Seconds()

	// The factors have taken the place of A.
	if err := d.loadMatrix(ctx); err != nil {
		return nil, err
	}
	final, err := d.multiply(ctx, append(nullCandidates(z, original.colMax), x)...)
	if err != nil {
		return nil, err
	}
	last := len(final.products) - 1
	if slices.ContainsFunc(final.products[:last], product.vanishes) {
		return nil, d.blame(fmt.Errorf("%w to working precision: its columns are linearly dependent, but for rounding", ErrSingular))
	}
	if !finite(norm(x)) {
		return nil, d.blame(fmt.Errorf("the solution overflows double precision: %s", adviceScale))
	}

	n := float64(d.n)
	r := &Result{
		N: d.n, X: x, Seconds: seconds, GFLOPS: (2*n*n*n/3 + 3*n*n/2) / seconds / 1e9,
		Residual: residual(final.products[last].signed, x, b, norm(rowSums.absolute)),
		Digest:   fmt.Sprintf("%x", sha256.Sum256(bytesOf(x))),
		Kernel:   final.kernels.String(),
	}
	r.Passed = r.Residual < tolerance
	return r, nil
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

// solve starts the factorization, and collects the solutions for b and the probe.
func (d driver) solve(ctx context.Context) (x, z []float64, err error) {
	if err := d.job.Multicast(ctx, d.column(0, d.active(0)), kindStart.tag(0), nil); err != nil {
		return nil, nil, err
	}
	x, z = make([]float64, d.n), make([]float64, d.n)
	for range d.steps {
		msg, err := d.job.Recv(ctx)
		if err != nil {
			return nil, nil, err
		}
		switch k, at := splitTag(msg.Tag); k {
		case kindX:
			block := kernel.Dense(view[float64](msg.Data), rhsWidth)
			for i := range block.Rows {
				x[at*d.block+i], z[at*d.block+i] = block.Row(i)[0], block.Row(i)[1]
			}
		case kindZeroPivot:
			return nil, nil, d.blame(fmt.Errorf("%w: column %d depends on the columns before it", ErrSingular, at+1))
		case kindOverflow:
			return nil, nil, d.blame(fmt.Errorf("the elimination overflows double precision in column %d: %s", at+1, adviceScale))
		default:
			return nil, nil, unexpected(msg)
		}
	}
	return x, z, nil
}

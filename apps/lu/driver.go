package lu

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

// driver takes a job through loading, solving and checking. It holds the
// right-hand sides and their solutions, and of A no more than a slab.
//
// What it sends, and in which order, must follow from the system and the cells'
// output alone: a resumed job is checked against the input of the earlier run.
type driver struct {
	*system
	job cell.Job
}

func (d driver) run(ctx context.Context) (*Result, error) {
	// B comes first, and then the probes.
	sides := kernel.Zeros(d.n, d.sides())
	original, err := d.load(ctx, sides)
	if err != nil {
		return nil, err
	}

	start := d.job.Elapsed()
	solutions, err := d.solve(ctx)
	if err != nil {
		return nil, err
	}
	// Some clocks are too coarse for a tiny job.
	seconds := max(d.job.Elapsed()-start, time.Microsecond).Seconds()

	worst, err := d.verify(ctx, sides, solutions, original)
	if err != nil {
		return nil, err
	}
	x := solutions.Data[:0] // without the probes, in place
	for i := range d.n {
		x = append(x, solutions.Row(i)[:d.nrhs]...)
	}
	if !finite(norm(x)) {
		return nil, d.blame(fmt.Errorf("the solution overflows double precision: %s", adviceScale))
	}

	kernels, err := d.census(ctx)
	if err != nil {
		return nil, err
	}
	n := float64(d.n)
	return &Result{
		N: d.n, NRHS: d.nrhs, X: x, vector: d.rhs == nil || d.rhs.vector,
		Seconds: seconds, GFLOPS: (2*n*n*n/3 + 3*n*n/2) / seconds / 1e9,
		Residual: worst, Passed: worst < tolerance,
		Digest: fmt.Sprintf("%x", sha256.Sum256(bytesOf(x))),
		Kernel: kernels.String(),
	}, nil
}

// load fills sides, and puts the system into the cells. It returns the survey of
// A with a vector of ones.
func (d driver) load(ctx context.Context, sides kernel.Matrix) (survey, error) {
	if d.rhs != nil {
		if err := d.readRHS(ctx, sides); err != nil {
			return survey{}, err
		}
	}
	if err := d.loadMatrix(ctx); err != nil {
		return survey{}, err
	}
	original, err := d.survey(ctx, slices.Repeat([]float64{1}, d.n))
	if err != nil {
		return survey{}, err
	}
	rowSums := original.products[0]
	if err := checkEntries(rowSums.absolute, original.colMax); err != nil {
		return survey{}, d.blame(err)
	}
	if d.rhs == nil {
		sides.SetColumn(0, rowSums.signed)
	}
	for p := range probeCount {
		sides.SetColumn(d.nrhs+p, probe(p, rowSums.absolute))
	}
	return original, d.loadRHS(ctx, sides)
}

// verify loads A again, in place of the factors, and refuses it if the probes
// show it to be singular. It returns the worst residual of B's columns.
func (d driver) verify(ctx context.Context, sides, solutions kernel.Matrix, original survey) (worst float64, err error) {
	if err := d.loadMatrix(ctx); err != nil {
		return 0, err
	}
	// The survey takes the first solution along, so that one at least is checked
	// by other code than has made it.
	vectors := [][]float64{solutions.Column(0)}
	ends := []int{len(vectors)} // where the vectors of x, and of each probe, end
	for p := range probeCount {
		vectors = append(vectors, nullCandidates(solutions.Column(d.nrhs+p), original.colMax)...)
		ends = append(ends, len(vectors))
	}
	s, err := d.survey(ctx, vectors...)
	if err != nil {
		return 0, err
	}
	for p := range probeCount {
		if singular(s.products[ends[p]:ends[p+1]], sides.Column(d.nrhs+p)) {
			return 0, d.blame(fmt.Errorf("%w to working precision: its columns are linearly dependent, but for rounding", ErrSingular))
		}
	}
	others, err := d.defects(ctx, solutions.ColRange(1, d.nrhs), sides.ColRange(1, d.nrhs))
	if err != nil {
		return 0, err
	}
	normA := norm(original.products[0].absolute)
	for j, size := range append([]float64{defect(s.products[0].signed, sides.Column(0))}, others...) {
		worst = max(worst, residual(size, solutions.Column(j), sides.Column(j), normA))
	}
	return worst, nil
}

// solve starts the factorization, and collects the solutions.
func (d driver) solve(ctx context.Context) (x kernel.Matrix, err error) {
	x = kernel.Zeros(d.n, d.sides())
	if err := d.job.Multicast(ctx, d.columns(0, 1), kindStart.tag(0), nil); err != nil {
		return x, err
	}
	waiting := d.steps + sweepsAtOnce // the first column of right-hand sides that needs a kindGo
	for range d.steps * (d.cols() - d.steps) {
		msg, err := d.job.Recv(ctx)
		if err != nil {
			return x, err
		}
		switch k, at := splitTag(msg.Tag); k {
		case kindX:
			_, blockRow := d.place(msg.From)
			block := kernel.Dense(view[float64](msg.Data), d.width(at))
			for i := range block.Rows {
				copy(x.Row(blockRow*d.block + i)[d.firstColumn(at)-d.n:], block.Row(i))
			}
			if blockRow == 0 && waiting < d.cols() { // one is through
				if err := d.job.Multicast(ctx, d.columns(waiting, waiting+1), kindGo.tag(waiting), nil); err != nil {
					return x, err
				}
				waiting++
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

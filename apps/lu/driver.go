package lu

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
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

// loaded is what the driver knows of the system in the cells.
type loaded struct {
	b        kernel.Matrix // as it was given
	original survey        // of A as it was given, with a vector of ones
	scaling  scaling
	rowSums  []float64 // of the scaled A
}

func (d driver) run(ctx context.Context) (*Result, error) {
	// This has the scaled B and then the probes, and later their solutions.
	sides := kernel.Zeros(d.n, d.sides())
	sys, err := d.load(ctx, sides)
	if err != nil {
		return nil, err
	}

	start := d.job.Elapsed()
	if err := d.solve(ctx, sides); err != nil {
		return nil, err
	}
	// Some clocks are too coarse for a tiny job.
	seconds := max(d.job.Elapsed()-start, time.Microsecond).Seconds()

	worst, c, err := d.verify(ctx, sys, sides)
	if err != nil {
		return nil, err
	}
	x := sides.Data[:0] // without the probes, in place
	for i := range d.n {
		x = append(x, sides.Row(i)[:d.nrhs]...)
	}

	kernels, err := d.census(ctx)
	if err != nil {
		return nil, err
	}
	n := float64(d.n)
	return &Result{
		N: d.n, NRHS: d.nrhs, X: x, vector: d.rhs == nil || d.rhs.vector,
		Seconds: seconds, GFLOPS: (2*n*n*n/3 + 3*n*n/2) / seconds / 1e9,
		Residual: worst, RCond: c.reciprocal(), unstable: c.unstable(),
		Digest: fmt.Sprintf("%x", sha256.Sum256(bytesOf(x))),
		Kernel: kernels.String(),
	}, nil
}

func (d driver) ones() []float64 { return slices.Repeat([]float64{1}, d.n) }

// load fills sides, and puts the scaled system into the cells.
func (d driver) load(ctx context.Context, sides kernel.Matrix) (sys loaded, err error) {
	sys.b = kernel.Zeros(d.n, d.nrhs)
	if d.rhs != nil {
		if err := d.readRHS(ctx, sys.b); err != nil {
			return sys, err
		}
	}
	if err := d.loadMatrix(ctx); err != nil {
		return sys, err
	}
	if sys.original, err = d.survey(ctx, d.ones()); err != nil {
		return sys, err
	}
	if err := checkEntries(sys.original.products[0].absolute, sys.original.colMax); err != nil {
		return sys, d.blame(err)
	}
	if d.rhs == nil {
		sys.b.SetColumn(0, sys.original.products[0].signed)
	}

	var scaled survey
	if sys.scaling, scaled, err = d.equilibrate(ctx, sys.original); err != nil {
		return sys, err
	}
	if d.format > 1 {
		sys.scaling.fitSides(sys.b)
	}
	for i, sum := range scaled.products[0].absolute {
		for j, v := range sys.b.Row(i) {
			sides.Row(i)[j] = sys.scaling.side(i, j, v)
		}
		// The cap leaves room for the growth that the probes are there to find.
		sys.rowSums = append(sys.rowSums, min(sum, math.MaxFloat64*epsilon*epsilon))
	}
	for p := range d.probes() {
		sides.SetColumn(d.nrhs+p, probe(p, sys.rowSums))
	}
	return sys, d.loadRHS(ctx, sides)
}

// verify undoes the scaling of the solutions for B, and checks them against A, which it
// loads again in place of the factors. It returns their worst residual.
func (d driver) verify(ctx context.Context, sys loaded, solutions kernel.Matrix) (worst float64, c condition, err error) {
	c = condition{rowSums: sys.rowSums, sizes: make([]float64, d.sides())}
	for i := range d.n {
		row := solutions.Row(i)
		for j, v := range row {
			if c.sizes[j] = max(c.sizes[j], math.Abs(v)); j < d.nrhs {
				row[j] = sys.scaling.solution(i, j, v)
			}
		}
	}
	c.growth = norm(c.sizes[d.nrhs:])

	if err := d.loadMatrix(ctx); err != nil {
		return 0, c, err
	}
	// The survey takes the first solution, so that one at least is checked by other
	// code than has made it.
	vectors := [][]float64{solutions.Column(0)}
	var probes []int // where their solutions are among the vectors
	for p := 0; d.format == 1 && p < checkedProbes; p++ {
		if candidates := nullCandidates(solutions.Column(d.nrhs+p), sys.original.colMax); candidates != nil {
			probes, vectors = append(probes, len(vectors)), append(vectors, candidates...)
		}
	}
	s, err := d.survey(ctx, vectors...)
	if err != nil {
		return 0, c, err
	}
	defects := make([]float64, d.nrhs) // ‖Ax−b‖∞
	take := func(row, col int, defect float64) {
		defects[col] = max(defects[col], math.Abs(defect))
		c.addDefect(row, col, sys.scaling.side(row, col, defect))
	}
	for i, sum := range s.products[0].signed {
		take(i, 0, sys.b.Row(i)[0]-sum)
	}
	err = d.defects(ctx, solutions.ColRange(1, d.nrhs), sys.b.ColRange(1, d.nrhs), func(row, col int, defect float64) { take(row, 1+col, defect) })
	if err != nil {
		return 0, c, err
	}
	normA := norm(sys.original.products[0].absolute)
	for j, size := range defects {
		worst = max(worst, residual(size, solutions.Column(j), sys.b.Column(j), normA))
	}

	if d.format > 1 {
		// Without their scaling, the probes' solutions could overflow.
		if err := d.scale(ctx, sys.scaling.rows, sys.scaling.cols); err != nil {
			return 0, c, err
		}
		if s, err = d.survey(ctx, solutions.Column(d.nrhs), solutions.Column(d.nrhs+1)); err != nil {
			return 0, c, err
		}
		probes = []int{0, 1}
	}
	for p, at := range probes {
		for i, r := range probe(p, sys.rowSums) {
			c.addDefect(i, d.nrhs+p, r-s.products[at].signed[i])
		}
	}
	return worst, c, nil
}

// solve starts the factorization, and collects the solutions in x.
func (d driver) solve(ctx context.Context, x kernel.Matrix) error {
	if err := d.job.Multicast(ctx, d.columns(0, 1), kindStart.tag(0), nil); err != nil {
		return err
	}
	waiting := d.steps + sweepsAtOnce // the first column of right-hand sides that needs a kindGo
	for range d.steps * (d.cols() - d.steps) {
		msg, err := d.job.Recv(ctx)
		if err != nil {
			return err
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
					return err
				}
				waiting++
			}
		case kindZeroPivot:
			return d.blame(fmt.Errorf("%w: column %d depends on the columns before it", ErrSingular, at+1))
		case kindOverflow:
			return d.blame(fmt.Errorf("the elimination overflows double precision in column %d: %s", at+1, adviceScale))
		default:
			return unexpected(msg)
		}
	}
	return nil
}

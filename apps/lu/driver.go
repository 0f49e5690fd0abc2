package lu

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"time"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// driver takes a job through loading, solving and checking. It holds the
// right-hand sides and their solutions, and of A no more than a slab, or the
// entries of a sparse one while it chooses a scaling.
//
// What it sends, and in which order, must follow from the system and the cells'
// output alone: a resumed job is checked against the input of the earlier run.
type driver[T Number] struct {
	*system
	job cell.Job
}

// loaded is what the driver knows of the system in the cells.
type loaded[T Number] struct {
	b         kernel.Of[T] // as it was given
	original  scan[T]      // of A as it was given, with a vector of ones
	scaling   scaling
	estimates []*estimate
}

func (d driver[T]) run(ctx context.Context) (*Result, error) {
	// This has the scaled B and then the probes, and later their solutions.
	y := kernel.Zeros[T](d.n, d.sides())
	sys, err := d.load(ctx, y)
	if err != nil {
		return nil, err
	}

	start := d.job.Elapsed()
	if err := d.solve(ctx, y); err != nil {
		return nil, err
	}
	end := d.job.Elapsed()

	r := &Result{N: d.n, NRHS: d.nrhs * d.parts() / d.partsOfX(), vector: d.rhs == nil || d.rhs.vector}
	refinable, err := d.verify(ctx, sys, y, r)
	if err == nil && refinable && d.format > 1 {
		if err := d.refine(ctx, sys, y); err != nil {
			return nil, err
		}
		end = d.job.Elapsed()
		_, err = d.verify(ctx, sys, y, r)
	}
	if err != nil {
		return nil, err
	}
	x := y.Data[:0] // without the probes, in place
	for i := range d.n {
		for j, value := range y.Row(i)[:d.nrhs] {
			x = append(x, shift(value, sys.scaling.ofY(i, j)))
		}
	}
	if d.partsOfX() == 2 {
		r.ComplexX = view[complex128](bytesOf(x))
	} else {
		r.X = kernel.Doubles(x)
	}
	r.Digest = fmt.Sprintf("%x", sha256.Sum256(bytesOf(x)))

	n := float64(d.n)
	r.Seconds = max(end-start, time.Microsecond).Seconds() // some clocks are too coarse for a tiny job
	r.GFLOPS = d.flops() * (2*n*n*n/3 + 3*n*n/2) / r.Seconds / 1e9
	if r.Kernel, err = d.collectKernels(ctx); err != nil {
		return nil, err
	}
	return r, nil
}

// load fills sides, and puts the scaled system into the cells.
func (d driver[T]) load(ctx context.Context, sides kernel.Of[T]) (sys loaded[T], err error) {
	sys.b = kernel.Zeros[T](d.n, d.nrhs)
	if d.rhs != nil {
		if err := d.readRHS(ctx, sys.b); err != nil {
			return sys, err
		}
	}
	if err := d.loadMatrix(ctx); err != nil {
		return sys, err
	}
	units := [][]float64{ones[float64](d.n)}
	if sys.original, err = d.scan(ctx, ones[T](d.n)); err != nil {
		return sys, err
	}
	if err := checkEntries(sys.original.absolute.Data, sys.original.colMax); err != nil {
		return sys, d.withPath(err)
	}
	if d.rhs == nil {
		sys.b.SetColumn(0, sys.original.signed.Data)
	}

	if sys.scaling, err = d.equilibrate(ctx, sys.original); err != nil {
		return sys, err
	}
	sums := sys.original
	if scales := sys.scaling.units; scales != nil {
		units = [][]float64{sys.scaling.unitsOfY(scales[0]), sys.scaling.unitsOfY(scales[1])}
		if sums, err = d.scan(ctx, widen[T](units[0]), widen[T](units[1])); err != nil {
			return sys, err
		}
	}
	sys.scaling.sides = make([]int32, d.nrhs)
	if d.format > 1 {
		sys.scaling.sides = rhsScales(sys.b, sys.scaling.rows)
	}
	for i := range d.n {
		for j, v := range sys.b.Row(i) {
			sides.Row(i)[j] = shift(v, sys.scaling.ofB(i, j))
		}
	}
	for k := range units {
		e := &estimate{nrhs: d.nrhs, units: units[k], first: d.nrhs + k*probeCount, end: min(d.nrhs+(k+1)*probeCount, d.sides())}
		for i, sum := range sums.absolute.Column(k) {
			if d.format > 1 { // the conversion forbids fusing
				sum = min(sum, sum/4+float64(3*sums.rowMax[i])) // many small errors partly cancel
			}
			// The cap leaves room for the growth that the probes are there to find.
			e.weights = append(e.weights, min(sum, math.MaxFloat64*epsilon*epsilon))
		}
		for side := e.first; side < e.end; side++ {
			sides.SetColumn(side, widen[T](probe(side-e.first, e.weights)))
		}
		sys.estimates = append(sys.estimates, e)
	}
	return sys, d.loadRHS(ctx, sides)
}

// refine does a step of iterative refinement. As L is gone, that takes a second
// factorization, so it is only for a solution that would be refused.
func (d driver[T]) refine(ctx context.Context, sys loaded[T], y kernel.Of[T]) error {
	change := kernel.Zeros[T](y.Rows, y.Cols)
	if err := d.defects(ctx, sys, y, func(row, side int, _, defect T) { change.Row(row)[side] = defect }); err != nil {
		return err
	}
	if err := d.job.Multicast(ctx, d.columns(0, d.cols()), kindClear.tag(rewind), nil); err != nil {
		return err
	}
	if err := d.loadRHS(ctx, change); err != nil {
		return err
	}
	err := d.solve(ctx, change)
	addMultiple(kernel.Doubles(y.Data), 1, kernel.Doubles(change.Data))
	return err
}

// solve starts the factorization, and collects the solutions in x.
func (d driver[T]) solve(ctx context.Context, x kernel.Of[T]) error {
	if err := d.job.Multicast(ctx, d.columns(0, 1), kindStart.tag(0), nil); err != nil {
		return err
	}
	waiting := d.steps + sweepsAtOnce // the first column of right-hand sides that needs a kindGo
	for range ceilDiv(d.steps, max(d.group, 1)) * (d.cols() - d.steps) {
		msg, err := d.job.Recv(ctx)
		if err != nil {
			return err
		}
		k, at := splitTag(msg.Tag)
		if k != kindX {
			return d.failure(msg)
		}
		first, rows := d.firstRowFrom(msg.From), kernel.Dense(view[T](msg.Data), d.width(at))
		for i := range rows.Rows {
			copy(x.Row(first + i)[d.firstColumn(at)-d.n:], rows.Row(i))
		}
		if first == 0 && waiting < d.cols() { // one is through
			if err := d.job.Multicast(ctx, d.columns(waiting, waiting+1), kindGo.tag(waiting), nil); err != nil {
				return err
			}
			waiting++
		}
	}
	return nil
}

// firstRowFrom returns the first of the rows of x that a keeper or a diagonal cell sends.
func (l layout) firstRowFrom(sender vnode.ID) int {
	_, col := l.place(sender)
	return col * max(l.group, 1) * l.block
}

// failure explains a message that has come in place of a result.
func (d driver[T]) failure(msg cell.Message) error {
	switch k, column := splitTag(msg.Tag); k {
	case kindZeroPivot:
		return d.withPath(fmt.Errorf("%w: column %d depends on the columns before it", ErrSingular, column+1))
	case kindOverflow:
		return d.withPath(fmt.Errorf("the elimination overflows double precision in column %d: %s", column+1, adviceGrowth))
	}
	return unexpected(msg)
}

// collectKernels names the kernels that have done the job's arithmetic. A recovery must
// repeat all output, and this answer depends on which node ran what. So it is a single
// message, and the job's last.
func (d driver[T]) collectKernels(ctx context.Context) (string, error) {
	if err := d.job.Multicast(ctx, d.columns(0, 1), kindKernels.tag(0), []byte{0}); err != nil {
		return "", err
	}
	msg, err := d.job.Recv(ctx)
	if err != nil {
		return "", err
	}
	if msg.Tag != kindKernels.tag(0) || len(msg.Data) != 1 {
		return "", unexpected(msg)
	}
	return kernel.Kinds(msg.Data[0]).String(), nil
}

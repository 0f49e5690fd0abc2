package lu

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

// ErrClosed reports a solve with [Factors] that have been closed.
var ErrClosed = errors.New("the factors are closed")

// Options are the choices of one [Factor]. The zero value has the defaults.
type Options struct {
	// These are as in [Config].
	Block, RowClasses, Nodes int
	AcceptIllConditioned     bool
	// To be resumed from a CheckpointDir, a program must ask for the same solves in the same order.
	// The checkpoints there keep every x for that, and so grow with the solves.
	cell.Options
}

// Factors is an LU factorization that stays spread over a cluster, as a job whose cells
// move and recover like any. It is safe for concurrent use, and does one solve at a time.
type Factors[T Number] struct {
	n      int
	logDet float64
	sign   T
	rcond  float64

	// The job's Drive takes the requests, and carries each through even if its caller
	// stops waiting. A solve that was left halfway would spoil the next.
	requests chan request[T]
	close    context.CancelFunc
	// ended is closed once the job is over, and report and err are set.
	ended  chan struct{}
	report cell.Report
	err    error
}

// request asks for b to be replaced by x. done is closed if that succeeds.
type request[T Number] struct {
	b          kernel.Of[T]
	transposed bool
	done       chan struct{}
}

// Factor factors a square matrix on c, with the scaling and the pivoting of [Solve]. It
// refuses the matrix with [ErrSingular] if [Factors.RCond] is below 2⁻⁵³, and with
// [ErrUnstable] if the factors fail a check against it.
//
// The factors keep their memory on the nodes until [Factors.Close], or until ctx ends.
// a is not needed once Factor returns.
func Factor[T Number](ctx context.Context, c cell.Cluster, a Matrix[T], opts Options) (*Factors[T], error) {
	sys, spec, err := planFactors(a, opts)
	if err != nil {
		return nil, err
	}
	f := &Factors[T]{n: sys.n, requests: make(chan request[T]), ended: make(chan struct{})}
	var closed context.Context
	closed, f.close = context.WithCancel(context.Background())
	ready := make(chan struct{})
	spec.Drive = func(ctx context.Context, job cell.Job) error {
		s := &solver[T]{driver: driver[T]{sys, job}}
		if err := s.factor(ctx, opts.AcceptIllConditioned); err != nil {
			return err
		}
		sys.source = nil // so that the collector can have the caller's matrix
		f.rcond = s.rcond
		f.logDet, f.sign = s.logDet()
		close(ready)
		return f.serve(ctx, closed, s)
	}
	go func() {
		defer close(f.ended)
		f.report, f.err = c.Run(ctx, spec)
	}()
	select {
	case <-ready:
		return f, nil
	case <-f.ended:
		f.close()
		return nil, f.err
	}
}

// planFactors returns the job for a matrix, without its Drive.
func planFactors[T Number](a Matrix[T], opts Options) (sys *system, spec cell.Spec, err error) {
	n, cols := a.Dims()
	switch {
	case n != cols:
		return nil, spec, fmt.Errorf("the matrix is not square: it is %d × %d", n, cols)
	case n < 1:
		return nil, spec, errEmpty
	}
	cfg := Config{N: n, Block: opts.Block, RowClasses: opts.RowClasses, Nodes: opts.Nodes, Options: opts.Options}
	if err := cfg.checkSettings(); err != nil {
		return nil, spec, err
	}
	sys = &system{source: rowsOf(a)}
	v := variant{format: format, complex: kernel.Parts[T]() == 2, keepsFactors: true}
	if sys.layout, err = newLayout(v, int64(n), 0, cfg.Block, cfg.rowClasses(int64(n))); err != nil {
		return nil, spec, err
	}
	spec = cell.Spec{App: App, Params: sys.params(), Options: opts.Options}
	if m, ok := a.(computed); ok {
		sys.generated = true
		spec.App, spec.Params, err = m.job(spec.Params)
	}
	return sys, spec, err
}

// serve answers requests until the factors are closed.
func (f *Factors[T]) serve(ctx, closed context.Context, s *solver[T]) error {
	solving, interrupt := context.WithCancel(ctx)
	defer interrupt()
	defer context.AfterFunc(closed, interrupt)()
	for {
		select {
		case r := <-f.requests:
			if err := s.solve(solving, r.b, r.transposed); err != nil && closed.Err() != nil {
				return ErrClosed
			} else if err != nil {
				return err
			}
			close(r.done)
		case <-solving.Done():
			return context.Cause(ctx) // nil if they were closed
		}
	}
}

// Solve returns the x of Ax = b. b is a vector of n, or a matrix with n rows that lie one
// after the other, and x has its shape. Each column takes 2n² operations, and many
// columns are much faster in one call than in one each.
//
// If ctx ends, the factors remain usable.
func (f *Factors[T]) Solve(ctx context.Context, b []T) ([]T, error) { return f.solve(ctx, b, false) }

// SolveTranspose is Solve for Aᵀx = b.
func (f *Factors[T]) SolveTranspose(ctx context.Context, b []T) ([]T, error) {
	return f.solve(ctx, b, true)
}

// SolveConjTranspose is Solve for Aᴴx = b.
func (f *Factors[T]) SolveConjTranspose(ctx context.Context, b []T) ([]T, error) {
	x, err := f.solve(ctx, conjugate(slices.Clone(b)), true)
	return conjugate(x), err
}

// conjugate changes v, and returns it.
func conjugate[T Number](v []T) []T {
	parts := kernel.Doubles(v)
	for i := 1; kernel.Parts[T]() == 2 && i < len(parts); i += 2 {
		parts[i] = -parts[i]
	}
	return v
}

func (f *Factors[T]) solve(ctx context.Context, b []T, transposed bool) ([]T, error) {
	if len(b) == 0 || len(b)%f.n != 0 {
		return nil, fmt.Errorf("the right-hand side has %d numbers, and must have %d for each of its columns", len(b), f.n)
	}
	if i := slices.IndexFunc(b, func(v T) bool { return !finiteNumber(v) }); i >= 0 {
		return nil, fmt.Errorf("element %d of the right-hand side is %v, and must be finite", i, b[i])
	}
	r := request[T]{kernel.Dense(slices.Clone(b), len(b)/f.n), transposed, make(chan struct{})}
	for requests := f.requests; ; requests = nil {
		select {
		case requests <- r:
		case <-r.done:
			if !finite(norm(kernel.Doubles(r.b.Data))) {
				return nil, errOverflow
			}
			return r.b.Data, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-f.ended:
			if f.err == nil {
				return nil, ErrClosed
			}
			return nil, f.err
		}
	}
}

// LogDet returns the natural logarithm of |det A|, and det A / |det A|.
func (f *Factors[T]) LogDet() (log float64, sign T) { return f.logDet, f.sign }

// RCond returns LAPACK's estimate of 1 / (‖A‖∞·‖A⁻¹‖∞), for A with its rows and columns scaled if they needed that.
func (f *Factors[T]) RCond() float64 { return f.rcond }

// Close ends the job, which frees the nodes' memory, and cuts short a solve that is under way.
// It returns the job's error if that has failed. It may be called again.
func (f *Factors[T]) Close() error {
	f.close()
	if <-f.ended; errors.Is(f.err, ErrClosed) {
		return nil
	}
	return f.err
}

// Report returns the account of the job once it has ended, as after Close. Until then it is empty.
func (f *Factors[T]) Report() cell.Report {
	select {
	case <-f.ended:
		return f.report
	default:
		return cell.Report{}
	}
}

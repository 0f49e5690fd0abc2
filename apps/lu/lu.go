// Package lu solves a dense linear system Ax = b, real or complex, on a cluster that may
// grow and shrink meanwhile, by LU factorization with partial pivoting.
//
// The matrix is spread over cells, and no node holds the whole of it unless it
// is the only one. There is no barrier: each task runs once its inputs are
// there. On x86-64 with AVX2 and on arm64, x has the same bits whichever node
// ran what.
//
// [Solve] solves one system from files, and checks x against the original A. [Factor]
// takes a [Formula] or a matrix in memory, and keeps the factors for any number of solves.
//
// To read the source, begin with layout.go, which says which cell has what, and cell.go,
// which says what a cell does with a message. Then:
//
//   - driver.go takes a job of Solve through its stages, and solver.go one of Factor.
//   - scale.go scales the matrix as LAPACK does, and sparse.go tries other ways for a sparse one.
//   - panel.go and step.go factor it. panel.go also says how far the panels may run ahead.
//   - group.go and keeper.go substitute by groups of block columns. substitute.go goes column
//     by column, for more right-hand sides than fit a block, or for a very large block.
//   - verify.go checks x against A, with product.go. check.go estimates the condition.
//   - plan.go, message.go and encoding.go have what checkpoints store.
package lu

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/phx-grid/phx/apps/internal/mtx"
	"github.com/phx-grid/phx/apps/internal/npy"
	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

// App is what a node must be started with to work on the jobs of [Solve] and [Factor].
// A [Formula] has an app of its own.
var App = newApp(kernel.Best())

// ErrSingular reports a matrix that is singular, or within rounding of it:
// [Result.RCond] is below 2⁻⁵³.
var ErrSingular = errors.New("the matrix is singular")

// ErrUnstable takes the place of [ErrSingular] if the cause is pivot growth, which
// can also happen with a well-conditioned matrix.
var ErrUnstable = errors.New("the elimination is unstable")

var errOverflow = errors.New("the solution overflows double precision: " + adviceScale)

func illConditioned(rcond float64) error {
	return fmt.Errorf("%w to working precision: rcond is %.2g, which is below 2^-53, so x may have no right digit", ErrSingular, rcond)
}

// Config says what to solve. It needs either N or Matrix.
type Config struct {
	// N and Seed give a random matrix of N×N, uniform in [-0.5, 0.5). With Complex,
	// its imaginary parts are too.
	N       int
	Seed    uint64
	Complex bool
	// Matrix and RHS are the paths of Matrix Market or NumPy .npy files, which may
	// be compressed with gzip or bzip2, with A and b. b may have many columns, which
	// share the one factorization. Without RHS, it is A times a vector of ones.
	Matrix, RHS string
	// Block is the side of a tile, and RowClasses the number of cells that a
	// column of tiles is dealt into. Zero chooses by the size of the matrix, and
	// for RowClasses also by the nodes. Both are cut down to what the matrix has.
	Block, RowClasses int
	// Nodes is the number of nodes that the job is expected to have, if that is more
	// than MinNodes. It guides the default of RowClasses.
	Nodes int
	// AcceptIllConditioned passes an x that may have no right digit, because
	// [Result.RCond] is below 2⁻⁵³. A pivot of zero is refused all the same.
	AcceptIllConditioned bool
	// Store, if set, saves the result before the job's checkpoints are removed. If it
	// fails, so does the job, which can then be resumed. The result has no Report yet.
	Store func(*Result) error
	cell.Options
}

// Result is a solution and its check.
type Result struct {
	// X has N rows, one after the other, with a number for each of b's NRHS columns.
	// If A or b is complex, ComplexX takes its place.
	N, NRHS  int
	X        []float64
	ComplexX []complex128
	// Seconds runs from the moment that the matrix is in place until x is
	// known. GFLOPS is (2/3·n³ + 3/2·n²) / Seconds / 10⁹, whatever NRHS is,
	// and four times that for a complex A.
	Seconds, GFLOPS float64
	// Residual is ‖Ax−b‖∞ / (ε·(‖A‖∞·‖x‖∞ + ‖b‖∞)·n) with ε = 2⁻⁵³, for the
	// worst column.
	Residual float64
	// RCond estimates the reciprocal of the condition number of A, once its rows and
	// columns are scaled. It also allows for this solution's backward error, so that
	// ε / RCond is a cautious estimate of the relative error of the column-scaled x.
	RCond float64
	// Passed says that Residual is below 16, and that x is not [Result.IllConditioned]
	// or is accepted as such.
	Passed bool
	// Digest is the SHA-256 of X as little-endian doubles, in hexadecimal. In ComplexX, each
	// real part comes before its imaginary part.
	Digest string
	// Kernel names the arithmetic that the nodes used: "avx512", "avx2", "neon"
	// or "gonum", joined by "+" if they differed.
	Kernel string
	cell.Report

	vector   bool // b had one dimension
	unstable bool // the backward error is more than rounding, so a low RCond may be the elimination's fault
}

// IllConditioned reports whether X may have no right digit: RCond is below 2⁻⁵³.
func (r *Result) IllConditioned() bool { return r.RCond < epsilon }

// judge sets Passed, or refuses the solution.
func (r *Result) judge(acceptIllConditioned bool) error {
	switch refuse := r.IllConditioned() && !acceptIllConditioned; {
	case r.unstable && finite(r.Residual) && r.Residual >= tolerance:
		// RCond says nothing about the matrix then.
	case refuse && r.unstable:
		return fmt.Errorf("%w (rcond is %.2g), so x may have no right digit: %s", ErrUnstable, r.RCond, adviceGrowth)
	case refuse:
		return illConditioned(r.RCond)
	case !finite(norm(r.X)) || !finite(norm(r.ComplexX)):
		return errOverflow
	default:
		r.Passed = r.Residual < tolerance
	}
	return nil
}

// WriteMatrixMarket writes X as a Matrix Market array, with every digit.
func (r *Result) WriteMatrixMarket(w io.Writer) error {
	if r.ComplexX != nil {
		return mtx.WriteArray(w, r.ComplexX, r.NRHS)
	}
	return mtx.WriteArray(w, r.X, r.NRHS)
}

// WriteNumPy writes X as a .npy file of float64 or complex128 in the shape of b, as
// numpy.linalg.solve would give it. The default b has one dimension.
func (r *Result) WriteNumPy(w io.Writer) error {
	if r.ComplexX != nil {
		return npy.Write(w, r.ComplexX, r.NRHS, r.vector)
	}
	return npy.Write(w, r.X, r.NRHS, r.vector)
}

// Check reports what [Solve] would refuse before it starts a job: a wrong
// setting, or a file with a wrong header or shape. It does not read from a pipe.
func (cfg Config) Check() error {
	if err := cfg.checkSettings(); err != nil {
		return err
	}
	if isStream(cfg.RHS) {
		cfg.RHS = ""
	}
	if isStream(cfg.Matrix) {
		return nil
	}
	sys := &system{}
	defer sys.close()
	return sys.open(context.Background(), cfg)
}

func (cfg Config) checkSettings() error {
	switch {
	case cfg.Matrix != "" && cfg.N != 0:
		return errors.New("give the size of a random matrix or a matrix file, not both")
	case cfg.Matrix == "" && cfg.N < 1:
		return errors.New("give a matrix file, or a size of at least 1 for a random matrix")
	case cfg.Matrix != "" && cfg.Complex:
		return errors.New("only a random matrix can be made complex: a file says itself whether it is")
	case cfg.Block < 0:
		return fmt.Errorf("the block size is %d, and must be positive", cfg.Block)
	case cfg.RowClasses < 0:
		return fmt.Errorf("the number of row classes is %d, and must be positive", cfg.RowClasses)
	}
	return nil
}

// Solve runs a job on c and returns the solution. One whose residual is too large is
// no error: see [Result.Passed]. One that is ill-conditioned comes with [ErrSingular] or
// [ErrUnstable], and the job's checkpoints stay, to be resumed with [Config.AcceptIllConditioned].
//
// A matrix file is read more than once, to solve and to check. One that cannot be, such
// as a pipe, is copied to a temporary file as it is read.
func Solve(ctx context.Context, c cell.Cluster, cfg Config) (*Result, error) {
	if err := cfg.checkSettings(); err != nil {
		return nil, err
	}
	sys := &system{}
	defer sys.close()
	if err := sys.open(ctx, cfg); err != nil {
		return nil, err
	}

	var result *Result
	report, err := c.Run(ctx, cell.Spec{
		App:          App,
		Params:       sys.params(),
		AcceptParams: sys.acceptParams,
		Options:      cfg.Options,
		Drive: func(ctx context.Context, job cell.Job) (err error) {
			run := driver[float64]{sys, job}.run
			if sys.complex {
				run = driver[complex128]{sys, job}.run
			}
			if result, err = run(ctx); err != nil {
				return err
			}
			if err := result.judge(cfg.AcceptIllConditioned); err != nil {
				return sys.withPath(err)
			}
			if cfg.Store == nil {
				return nil
			}
			return cfg.Store(result)
		},
	})
	if err != nil && (result == nil || !errors.Is(err, ErrSingular) && !errors.Is(err, ErrUnstable)) {
		return nil, err
	}
	result.Report = report
	return result, err
}

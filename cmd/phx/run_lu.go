package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/vnode/cell"
)

type luFlags struct {
	lu.Config
	out string
}

func (c *cli) luCommand(run *runFlags) *cobra.Command {
	var f luFlags
	cmd := &cobra.Command{
		Use:   "lu (--n N | --matrix FILE)",
		Short: "Solve a dense linear system, and verify the solution",
		Long:  "Solve Ax = b by LU factorization with partial pivoting, and verify x against the original A.",
		Example: `  phx run lu --n 4096
  phx run lu --local 3 --matrix A.mtx --rhs b.mtx --out x.mtx
  phx run lu --matrix A.npy --rhs B.npy --out X.npy
  phx run lu --n 20000 --seed host:7470 --min-nodes 4
  phx run lu --n 50000 --seed host:7470 --checkpoint-dir ckpt --resume`,
		Args: noArgs,
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return asUsage(f.check(cmd.Flags().Changed)) }
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return c.solve(cmd.Context(), run, f) }
	flags := cmd.Flags()
	flags.Var(count(&f.N), "n", "solve a random system of N equations")
	flags.Uint64Var(&f.Seed, "rand", 1, "the seed `K` of the random system")
	flags.BoolVar(&f.Complex, "complex", false, "make the random system complex")
	flags.StringVar(&f.Matrix, "matrix", "", "read A, real or complex, from this Matrix Market or .npy `file`, which may be compressed with gzip or bzip2")
	flags.StringVar(&f.RHS, "rhs", "", "read b, of one column or many, from such a `file` (default: A times a vector of ones)")
	flags.StringVar(&f.out, "out", "", "write x to this `file` if it passes: as NumPy's if the name ends in .npy, or else as Matrix Market")
	flags.BoolVar(&f.AcceptIllConditioned, "accept-ill-conditioned", false, "pass and write x although it may have no right digit, as rcond is below 2^-53")
	flags.Var(count(&f.Block), "block", "the side of a tile (default: chosen for the size)")
	flags.Var(count(&f.RowClasses), "row-classes", "the cells that a block column is dealt into (default: chosen for the size and the nodes)")
	markInputs(flags, "matrix", "rhs")
	return cmd
}

func (f luFlags) check(given func(flag string) bool) error {
	switch {
	case given("n") && f.Matrix != "":
		return errors.New("give --n or --matrix, not both")
	case !given("n") && f.Matrix == "":
		return errors.New("give the system to solve: --n N for a random one, or --matrix FILE")
	case given("n") && f.N == 0:
		return errors.New("--n must be at least 1")
	case given("rand") && f.Matrix != "":
		return errors.New("--rand goes with --n, not with --matrix")
	case f.Complex && f.Matrix != "":
		return errors.New("--complex goes with --n: a matrix file says itself whether it is complex")
	case f.outEndsIn(".npz"):
		return errors.New("--out does not write .npz files: end the name in .npy or .mtx")
	case sameFile(f.out, f.Matrix) || sameFile(f.out, f.RHS):
		return fmt.Errorf("--out would overwrite the input %s", f.out)
	}
	return nil
}

// outEndsIn looks past a final .gz.
func (f luFlags) outEndsIn(ext string) bool {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(f.out), ".gz")) == ext
}

// workersIn counts the members that a job which starts now can use.
func workersIn(n *node.Node, where map[string]string) int {
	return len(slices.DeleteFunc(n.Members(), func(m discovery.Member) bool { return m.Workers == 0 || !m.Matches(where) }))
}

func (c *cli) solve(ctx context.Context, run *runFlags, f luFlags) error {
	cfg := f.Config
	if cfg.Matrix != "" {
		cfg.Seed = 0 // only a random system has one
	}
	if err := cfg.Check(); err != nil {
		return err
	}
	out, err := c.prepareOutput(f.out)
	if err != nil {
		return err
	}

	cfg.Store = func(solved *lu.Result) error {
		switch {
		case !solved.Passed:
			return nil
		case f.outEndsIn(".npy"):
			return out.Write(solved.WriteNumPy)
		}
		return out.Write(solved.WriteMatrixMarket)
	}

	solved, err := drive(ctx, c, run, func(ctx context.Context, n *node.Node, opts cell.Options) (*lu.Result, error) {
		cfg.Options, cfg.Nodes = opts, workersIn(n, opts.Where)
		return checkSolution(lu.Solve(ctx, n, cfg))
	})
	if solved != nil && (errors.Is(err, lu.ErrSingular) || errors.Is(err, lu.ErrUnstable)) {
		advice := "--accept-ill-conditioned"
		if run.job.CheckpointDir != "" && !run.noUsersFolder {
			advice += " --resume"
		}
		return errors.Join(fmt.Errorf("%w; to have x all the same, give %s", err, advice), c.print(newLUResult(solved)))
	}
	return c.printSolution(solved, err)
}

// checkSolution adds the verdict to the outcome of a solve. It returns a solution only if that is worth printing.
func checkSolution(solved *lu.Result, err error) (*lu.Result, error) {
	switch {
	case solved != nil && (errors.Is(err, lu.ErrSingular) || errors.Is(err, lu.ErrUnstable)):
		return solved, failedCheck(err)
	case err != nil:
		return nil, err
	case !solved.Passed:
		return solved, failedCheck(fmt.Errorf("the solution fails its check: the scaled residual is %.3g, and must be below 16; the usual cause is pivot growth, which another order of the columns may avoid", solved.Residual))
	}
	return solved, nil
}

// printSolution takes the results of [checkSolution].
func (c *cli) printSolution(solved *lu.Result, err error) error {
	if solved == nil {
		return err
	}
	return errors.Join(err, c.print(newLUResult(solved)))
}

func newLUResult(solved *lu.Result) luResult {
	return luResult{
		jobResult: newJobResult(solved.Report, solved.Seconds, solved.Passed, solved.Digest),
		N:         solved.N, NRHS: solved.NRHS, GFLOPS: measure(solved.GFLOPS), Residual: measure(solved.Residual), Kernel: solved.Kernel,
		RCond: solved.RCond, illConditioned: solved.IllConditioned(),
	}
}

type luResult struct {
	N        int     `json:"n"`
	NRHS     int     `json:"nrhs"`
	GFLOPS   measure `json:"gflops"`
	Residual measure `json:"residual"`
	RCond    float64 `json:"rcond"`
	Kernel   string  `json:"kernel"`
	jobResult

	illConditioned bool
}

func (r luResult) text() string {
	verdict, rcond := r.verdict(), fmt.Sprintf("rcond\t%.2g", r.RCond)
	switch {
	case r.illConditioned && !r.Passed && r.Residual < 16:
		verdict, rcond = "small", rcond+" (FAILED: x may have no right digit)"
	case r.illConditioned:
		rcond += " (x may have no right digit)"
	}
	if r.NRHS > 1 {
		verdict += fmt.Sprintf("; the worst of %d right-hand sides", r.NRHS)
	}
	return r.report(
		fmt.Sprintf("n\t%d", r.N),
		fmt.Sprintf("time\t%.3f s", r.Seconds),
		fmt.Sprintf("rate\t%.1f GFLOP/s (%s kernel)", r.GFLOPS, r.Kernel),
		fmt.Sprintf("residual\t%.2g (%s)", r.Residual, verdict),
		rcond,
	)
}

// measure is a number that is null in JSON when it has overflowed.
type measure float64

func (m measure) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(m)) || math.IsInf(float64(m), 0) {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, float64(m), 'g', -1, 64), nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

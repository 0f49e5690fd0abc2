//go:build linux

// Cg times conjugate gradients on a 128 × 128 grid: on the cells of two processes with
// one worker each, and in C on two ranks of Open MPI. An iteration is short, so its
// exchange of edges and its two sums weigh much. It needs mpicc and mpirun, which
// bench/run installs. Run it inside the checkout, on a quiet machine:
//
//	go run ./bench/cg
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"text/tabwriter"

	"github.com/phx-grid/phx/bench/internal/rig"
)

//go:embed mpi/cg.c
var mpiSource string

const (
	// A solve ends at about the time that it has converged. Far beyond that, its
	// numbers would underflow.
	gridSide, iterations = "128", "400"
	// The programs add in different orders, so their sums may differ by this part.
	tolerance = 1e-11
)

type program struct {
	name    string
	command []string
	micros  []float64 // an iteration, in each round
}

func main() {
	rounds := flag.Int("rounds", 5, "runs of each program, taken in turn")
	solves := flag.Int("solves", 10, "solves in a run, after one that warms up")
	flag.Parse()
	rig.Main("bench/cg", func(ctx context.Context, phx string) error {
		if *rounds < 1 || *solves < 1 {
			return errors.New("-rounds and -solves must be above 0")
		}
		dir := filepath.Dir(phx)
		cells, vector, scalar := filepath.Join(dir, "cg"), filepath.Join(dir, "cg-vector"), filepath.Join(dir, "cg-scalar")
		if err := errors.Join(
			rig.CompileGo(ctx, "bench/cg/cells", cells),
			rig.CompileMPI(ctx, mpiSource, vector, "-O3", "-march=native", "-ffast-math"),
			rig.CompileMPI(ctx, mpiSource, scalar, "-O2"),
		); err != nil {
			return err
		}
		cpus, err := rig.Confine()
		if err != nil {
			return err
		}
		onMPI := func(binary string) []string {
			return rig.MPIRun(cpus, "--mca btl self,vader", binary, gridSide, iterations, fmt.Sprint(*solves))
		}
		onCells := func(side string) []string {
			return []string{
				phx, "run", cells, "--local", "2", "--workers", "1", "--min-nodes", "2", "--listen", "127.0.0.1:0", "--",
				"-n", gridSide, "-it", iterations, "-solves", fmt.Sprint(*solves), "-side", side,
			}
		}
		fmt.Printf("CPUs %v, %s; the median and range of %d rounds\n", cpus, runtime.Version(), *rounds)
		return compare(ctx, *rounds, []*program{
			{name: "Open MPI, -O3 -march=native -ffast-math", command: onMPI(vector)},
			{name: "Open MPI, -O2", command: onMPI(scalar)},
			{name: "phx, 2 × 2 cells", command: onCells("2")},
			{name: "phx, 8 × 8 cells", command: onCells("8")},
		})
	})
}

// compare runs the programs in turn. The first two are the peers.
func compare(ctx context.Context, rounds int, programs []*program) error {
	var sums []float64
	for range rounds {
		for _, p := range programs {
			var result struct{ US, Sum float64 }
			if err := rig.RunJSON(ctx, p.command, &result); err != nil {
				return err
			}
			p.micros, sums = append(p.micros, result.US), append(sums, result.Sum)
			if !(math.Abs(result.Sum/sums[0]-1) <= tolerance) {
				return fmt.Errorf("sum(x) is %.17g from %s, and %.17g from %s", result.Sum, p.name, sums[0], programs[0].name)
			}
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tµs an iteration\t\tratio to -O3\tto -O2\tsum(x)")
	for i, p := range programs {
		median := rig.Median(p.micros)
		fmt.Fprintf(table, "%s\t%.1f\t(%.1f to %.1f)\t%.2f\t%.2f\t%.17g\n", p.name, median, slices.Min(p.micros), slices.Max(p.micros),
			median/rig.Median(programs[0].micros), median/rig.Median(programs[1].micros), sums[i])
	}
	return table.Flush()
}

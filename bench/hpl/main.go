//go:build linux

// Hpl measures phx's LU on two one-worker processes beside HPL on two ranks, in
// turn on the same two cores: quiet, with a load on one core, and with a load
// that changes core, there also beside --no-balance. Run it inside the checkout, on a quiet machine:
//
//	go run ./bench/hpl
//
// It needs Debian's hpcc, openmpi-bin and libopenblas-dev, which bench/run
// installs. It uses the first two CPUs that it may run on; choose others with
// taskset. Arguments after -- go to phx run lu.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/phx-grid/phx/bench/internal/rig"
)

type bench struct {
	phx       string
	hplBlock  int
	phxFlags  []string
	n, rounds int
	only      string
	cpus      [2]int
}

func main() {
	var b bench
	flag.IntVar(&b.n, "n", 8192, "the order of the matrix")
	flag.IntVar(&b.hplBlock, "nb", 192, "HPL's block size")
	flag.IntVar(&b.rounds, "rounds", 5, "runs of each solver in each scenario")
	flag.StringVar(&b.only, "only", "", "run only this `solver`: phx or hpl")
	name := flag.String("scenario", "", "run only this one: quiet, loaded or roaming")
	period := flag.Duration("period", 3*time.Second, "how long a roaming load stays on a core")
	flag.Parse()
	b.phxFlags = flag.Args()

	scenarios := []scenario{{name: "quiet"}, {name: "loaded", loaded: true}, {name: "roaming", loaded: true, period: *period}}
	scenarios = slices.DeleteFunc(scenarios, func(s scenario) bool { return *name != "" && s.name != *name })
	rig.Main("bench/hpl", func(ctx context.Context, phx string) error {
		switch {
		case b.n < 1 || b.rounds < 1 || *period <= 0:
			return errors.New("-n, -rounds and -period must be positive")
		case len(scenarios) == 0:
			return fmt.Errorf("there is no scenario %q: choose quiet, loaded or roaming", *name)
		case b.only != "" && b.only != "phx" && b.only != "hpl":
			return fmt.Errorf("there is no solver %q: choose phx or hpl", b.only)
		}
		b.phx = phx
		return b.run(ctx, scenarios)
	})
}

func (b *bench) run(ctx context.Context, scenarios []scenario) (err error) {
	// The solvers inherit this thread's CPUs and niceness, and the load does not.
	if b.cpus, err = rig.Confine(); err != nil {
		return err
	}
	if err := unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), rig.LoadedNiceness); err != nil {
		return fmt.Errorf("set the niceness to %d: %w", rig.LoadedNiceness, err)
	}
	fmt.Printf("n = %d on CPUs %v, %s, in GFLOP/s\n", b.n, b.cpus, runtime.Version())
	for _, s := range scenarios {
		if err := b.compare(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// outcome is one solver's run.
type outcome struct {
	gflops float64
	detail string
}

// A solver calls begin shortly before its timed part.
type solver struct {
	name string
	run  func(ctx context.Context, begin func()) (outcome, error)
}

func (b *bench) compare(ctx context.Context, s scenario) error {
	rates := map[string][]float64{}
	solvers := []solver{{"phx", b.phxWith()}, {"hpl", b.runHPL}}
	if s.period > 0 {
		solvers = append(solvers, solver{"--no-balance", b.phxWith("--no-balance")})
	}
	solvers = slices.DeleteFunc(solvers, func(s solver) bool { return b.only != "" && s.name != b.only })
	for round := range b.rounds {
		for _, solver := range solvers {
			load := s.newLoad(b.cpus, round)
			run, err := solver.run(ctx, load.start)
			burden, loadErr := load.stop()
			if err := errors.Join(err, loadErr); err != nil {
				return err
			}
			fmt.Printf("%-8s %s %5.1f  (%s%s)\n", s.name, solver.name, run.gflops, run.detail, burden)
			rates[solver.name] = append(rates[solver.name], run.gflops)
		}
	}
	fmt.Printf("%-8s median:", s.name)
	for _, solver := range solvers {
		all := rates[solver.name]
		fmt.Printf(" %s %.1f (%.1f to %.1f)", solver.name, rig.Median(all), slices.Min(all), slices.Max(all))
		if b.only == "" && solver.name != "phx" {
			fmt.Printf(", ratio %.2f;", rig.Median(rates["phx"])/rig.Median(all))
		}
	}
	fmt.Println()
	return nil
}

func (b *bench) phxWith(flags ...string) func(context.Context, func()) (outcome, error) {
	return func(ctx context.Context, begin func()) (outcome, error) {
		return b.runPhx(ctx, begin, slices.Concat(b.phxFlags, flags))
	}
}

// runPhx solves one system on two fresh workers, each pinned to a core as HPL's
// ranks are. The driver is a third process on the same cores.
func (b *bench) runPhx(ctx context.Context, begin func(), flags []string) (outcome, error) {
	cluster := rig.NewCluster(ctx, b.phx)
	defer cluster.Close()
	hosts, err := cluster.FoundPinned(b.cpus[:])
	if err != nil {
		return outcome{}, err
	}
	begin()
	driver, err := cluster.Start(append([]string{"run", "lu", "--n", strconv.Itoa(b.n), "--min-nodes", "2", "--seed", hosts[1].Addr}, flags...)...)
	if err != nil {
		return outcome{}, err
	}
	r, err := driver.Result()
	return outcome{r.GFLOPS, fmt.Sprintf("%s kernel, %d moves, %d checkpoints", r.Kernel, r.Moves, r.Checkpoints)}, err
}

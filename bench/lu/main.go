//go:build linux

// Lu measures phx's LU on two one-worker processes beside gonum's dgetrf on the
// same two cores, and the memory that those processes need. Run it inside the
// checkout, on a quiet machine:
//
//	go run ./bench/lu
//
// It uses the first two CPUs that it may run on; choose others with taskset.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/phx-grid/phx/bench/internal/rig"
)

func main() {
	n := flag.Int("n", 8192, "the order of the matrix")
	rounds := flag.Int("rounds", 3, "runs of each solver, taken in turn")
	gonumOnly := flag.Bool(gonumFlag, false, "only run gonum once, and print its GFLOP/s")
	flag.Parse()

	var err error
	switch {
	case *n < 1 || *rounds < 1:
		err = errors.New("-n and -rounds must be at least 1")
	case *gonumOnly:
		err = printGonumRate(*n)
	default:
		err = compare(*n, *rounds)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench/lu:", err)
		os.Exit(1)
	}
}

func compare(n, rounds int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	phx, remove, err := rig.Build(ctx)
	if err != nil {
		return err
	}
	defer remove()
	cpus, err := pinToTwoCPUs()
	if err != nil {
		return err
	}
	fmt.Printf("n = %d on CPUs %v, %s\n", n, cpus, runtime.Version())

	var ours, theirs []float64
	for round := range rounds {
		run, err := runPhx(ctx, phx, n, false)
		if err != nil {
			return err
		}
		gonum, err := runGonum(ctx, n)
		if err != nil {
			return err
		}
		fmt.Printf("round %d: phx %.1f GFLOP/s (%s kernel), gonum %.1f GFLOP/s\n", round+1, run.GFLOPS, run.Kernel, gonum)
		ours, theirs = append(ours, run.GFLOPS), append(theirs, gonum)
	}
	fmt.Printf("median:  phx %.1f GFLOP/s, gonum %.1f GFLOP/s, ratio %.2f\n", rig.Median(ours), rig.Median(theirs), rig.Median(ours)/rig.Median(theirs))

	// Reading a process's memory map slows it down, so this run is not timed.
	run, err := runPhx(ctx, phx, n, true)
	if err != nil {
		return err
	}
	const mib = 1 << 20
	matrix := 8 * float64(n) * float64(n)
	fmt.Printf("peak summed PSS, over the matrix's %.0f MiB:\n", matrix/mib)
	fmt.Printf("  two workers      %4.0f MiB  %.2f\n", run.workersPSS/mib, run.workersPSS/matrix)
	fmt.Printf("  with the driver  %4.0f MiB  %.2f\n", run.allPSS/mib, run.allPSS/matrix)
	return nil
}

// pinToTwoCPUs confines the processes that this goroutine starts from now on.
// They inherit the mask of the thread that starts them.
func pinToTwoCPUs() ([]int, error) {
	runtime.LockOSThread()
	var allowed, chosen unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	if allowed.Count() < 2 {
		return nil, errors.New("the benchmark needs two CPUs")
	}
	var cpus []int
	for cpu := 0; len(cpus) < 2; cpu++ {
		if allowed.IsSet(cpu) {
			chosen.Set(cpu)
			cpus = append(cpus, cpu)
		}
	}
	return cpus, unix.SchedSetaffinity(0, &chosen)
}

//go:build linux

package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/phx-grid/phx/bench/internal/rig"
)

var (
	//go:embed peer/zgesv.c
	zgesvSource string
	//go:embed peer/peak.c
	peakSource string
)

// contender is one way to use the two cores.
type contender struct {
	name string
	run  func(context.Context) (rig.Result, error)
}

// inTurn prints the rates of the contenders, each with its ratio to the first.
func (b bench) inTurn(ctx context.Context, contenders ...contender) error {
	rates, kernels := make([][]float64, len(contenders)), make([]string, len(contenders))
	for range b.rounds {
		for i, c := range contenders {
			run, err := c.run(ctx)
			if err != nil {
				return err
			}
			rates[i], kernels[i] = append(rates[i], run.GFLOPS), run.Kernel
		}
	}
	for i, c := range contenders {
		median := rig.Median(rates[i])
		fmt.Printf("  %-14s %.1f, median %.1f, ratio %.2f (%s)\n", c.name, rates[i], median, median/rig.Median(rates[0]), kernels[i])
	}
	return nil
}

func (b bench) oneProcess(flags ...string) contender {
	return contender{"one process", func(ctx context.Context) (rig.Result, error) {
		cluster := rig.NewCluster(ctx, b.phx)
		defer cluster.Close()
		driver, err := cluster.Start(append([]string{"run", "lu", "--n", strconv.Itoa(b.n)}, flags...)...)
		if err != nil {
			return rig.Result{}, err
		}
		return driver.Result()
	}}
}

func (b bench) twoProcesses(flags ...string) contender {
	return contender{"two processes", func(ctx context.Context) (rig.Result, error) { return b.solve(ctx, 2, nil, flags...) }}
}

// peer compiles a C program, which is given n and prints its rate as phx does.
func (b bench) peer(ctx context.Context, name, source string, flags ...string) (contender, error) {
	binary := filepath.Join(filepath.Dir(b.phx), name)
	err := rig.CompileMPI(ctx, source, binary, slices.Concat([]string{"-O2", "-march=native", "-Wl,--no-as-needed"}, flags)...)
	return contender{name, func(ctx context.Context) (run rig.Result, err error) {
		// OpenBLAS chooses its kernel and its threads best by itself.
		err = rig.RunJSON(ctx, []string{"env", "-u", "OPENBLAS_CORETYPE", "OPENBLAS_NUM_THREADS=2", binary, strconv.Itoa(b.n)}, &run)
		return run, err
	}}, err
}

func (b bench) peak(ctx context.Context) error {
	fmt.Println("Two workers beside bare multiply-adds, in GFLOP/s")
	bare, err := b.peer(ctx, "multiply-adds", peakSource, "-fopenmp", "-ffp-contract=fast")
	if err != nil {
		return err
	}
	return b.inTurn(ctx, bare, b.oneProcess(), b.twoProcesses())
}

// complex solves a system of half the order, which takes half the time of the real one.
func (b bench) complex(ctx context.Context) error {
	b.n = max(b.n/2, 1)
	fmt.Printf("A complex system of %d beside OpenBLAS, in GFLOP/s\n", b.n)
	flags := []string{"-lopenblas", "-lm"}
	if prefix := os.Getenv("OPENBLAS_PREFIX"); prefix != "" {
		lib := filepath.Join(prefix, "lib")
		flags = append(flags, "-L"+lib, "-Wl,-rpath,"+lib)
	}
	zgesv, err := b.peer(ctx, "zgesv", zgesvSource, flags...)
	if err != nil {
		return err
	}
	return b.inTurn(ctx, zgesv, b.oneProcess("--complex"), b.twoProcesses("--complex"))
}

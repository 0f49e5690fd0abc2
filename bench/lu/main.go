//go:build linux

// Lu measures phx's LU on two cores: its rate beside gonum's dgetrf, bare multiply-adds
// and OpenBLAS's zgesv, its memory, the bytes that each of 16 nodes receives, and its
// rate over links with a delay. bench/hpl has the comparison with HPL. Run it inside
// the checkout, on a quiet machine:
//
//	go run ./bench/lu
//
// It uses the first two CPUs that it may run on; choose others with taskset. OpenBLAS is
// the system's, or that of the conda environment in OPENBLAS_PREFIX, which bench/run makes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"runtime"
	"strconv"

	"github.com/phx-grid/phx/bench/internal/rig"
)

type bench struct {
	phx       string
	n, rounds int
}

func main() {
	var b bench
	flag.IntVar(&b.n, "n", 8192, "the order of the matrix")
	flag.IntVar(&b.rounds, "rounds", 3, "runs of each measurement")
	only := flag.String("only", "", "run only this `part`: rate, peak, complex, memory, traffic or delay")
	gonumOnly := flag.Bool(gonumFlag, false, "only run gonum once, and print its GFLOP/s")
	flag.Parse()
	if *gonumOnly {
		if err := printGonumRate(b.n); err != nil {
			log.Fatal(err)
		}
		return
	}
	rig.Main("bench/lu", func(ctx context.Context, phx string) error {
		b.phx = phx
		return b.run(ctx, *only)
	})
}

func (b bench) run(ctx context.Context, only string) error {
	if b.n < 1 || b.rounds < 1 {
		return errors.New("-n and -rounds must be at least 1")
	}
	cpus, err := rig.Confine()
	if err != nil {
		return err
	}
	fmt.Printf("n = %d on CPUs %v, %s\n", b.n, cpus, runtime.Version())
	return rig.RunParts(ctx, only,
		rig.Part{Name: "rate", Run: b.rate},
		rig.Part{Name: "peak", Run: b.peak},
		rig.Part{Name: "complex", Run: b.complex},
		rig.Part{Name: "memory", Run: b.memory},
		rig.Part{Name: "traffic", Run: b.traffic},
		rig.Part{Name: "delay", Run: b.delay},
	)
}

func (b bench) matrixBytes() float64 { return 8 * float64(b.n) * float64(b.n) }

// drive starts a job on these nodes, from a process of its own.
func (b bench) drive(cluster *rig.Cluster, nodes []*rig.Node, flags ...string) (*rig.Process, error) {
	args := []string{"run", "lu", "--n", strconv.Itoa(b.n), "--min-nodes", strconv.Itoa(len(nodes)), "--seed", nodes[0].Addr}
	return cluster.Start(append(args, flags...)...)
}

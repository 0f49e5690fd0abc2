//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

// solve runs a job on fresh one-worker nodes. watch, if set, is shown the workers
// and the driver 20 times a second.
func (b bench) solve(ctx context.Context, count int, watch func([]*rig.Node, *rig.Process), flags ...string) (rig.Result, error) {
	cluster := rig.NewCluster(ctx, b.phx)
	defer cluster.Close()
	nodes, err := cluster.Found(count)
	if err != nil {
		return rig.Result{}, err
	}
	driver, err := b.drive(cluster, nodes, flags...)
	if err != nil {
		return rig.Result{}, err
	}
	for tick := time.Tick(50 * time.Millisecond); watch != nil; {
		select {
		case <-tick:
			watch(nodes, driver)
		case <-driver.Exited:
			return driver.Result()
		}
	}
	return driver.Result()
}

func (b bench) rate(ctx context.Context) error {
	fmt.Println("Two workers beside gonum, in GFLOP/s")
	var ours, theirs []float64
	for range b.rounds {
		run, err := b.solve(ctx, 2, nil)
		if err != nil {
			return err
		}
		gonum, err := runGonum(ctx, b.n)
		if err != nil {
			return err
		}
		fmt.Printf("  phx %.1f (%s kernel), gonum %.1f\n", run.GFLOPS, run.Kernel, gonum)
		ours, theirs = append(ours, run.GFLOPS), append(theirs, gonum)
	}
	fmt.Printf("  median: phx %.1f, gonum %.1f, ratio %.2f\n", rig.Median(ours), rig.Median(theirs), rig.Median(ours)/rig.Median(theirs))
	return nil
}

// memory has runs of its own, because reading a process's memory map slows it down.
func (b bench) memory(ctx context.Context) error {
	const mib = 1 << 20
	fmt.Printf("Peak summed PSS of two workers and the driver, without checkpoints; the matrix has %.0f MiB\n", b.matrixBytes()/mib)
	var peaks []float64
	for range b.rounds {
		var peak float64
		run, err := b.solve(ctx, 2, func(nodes []*rig.Node, driver *rig.Process) {
			peak = max(peak, nodes[0].Memory("Pss")+nodes[1].Memory("Pss")+driver.Memory("Pss"))
		}, "--checkpoint-every", "never")
		if err != nil {
			return err
		}
		fmt.Printf("  %.0f MiB, with %d moves\n", peak/mib, run.Moves)
		peaks = append(peaks, peak)
	}
	fmt.Printf("  median: %.2f times the matrix\n", rig.Median(peaks)/b.matrixBytes())
	return nil
}

// traffic needs one run: without moves, the bytes do not depend on timing. A
// random matrix is made where it lies, so there is no loading either.
func (b bench) traffic(ctx context.Context) error {
	run, err := b.solve(ctx, 16, nil, "--row-classes", "4", "--no-balance", "--checkpoint-every", "never")
	if err != nil {
		return err
	}
	var shares []float64
	for _, n := range run.Nodes {
		shares = append(shares, n.BytesIn/b.matrixBytes())
	}
	slices.Sort(shares)
	fmt.Printf("Bytes received by each of %d nodes, with 4 row classes and %d moves, over the matrix's\n", len(shares), run.Moves)
	fmt.Printf("  %.2f\n  median %.3f, most %.3f\n", shares, rig.Median(shares), slices.Max(shares))
	return nil
}

//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

var (
	plate      = flag.Int("plate", 4096, "long: the points along a side of the plate")
	lasting    = flag.Duration("lasting", 105*time.Second, "long: about how long each run takes")
	longRounds = flag.Int("long-rounds", 2, "long: runs of each way")
	detach     = flag.Bool("detach", false, "long: run the jobs with --detach")
)

// probeSteps is the length of the run that finds out how long a step takes.
const probeSteps = 200

// long measures what the default checkpoints cost a job that lasts long enough to take
// several. The job is heat, whose length does not depend on its size.
func long(ctx context.Context, phx string) error {
	if *plate < 1 || *lasting <= 0 || *longRounds < 1 {
		return errors.New("-plate, -lasting and -long-rounds must be above 0")
	}
	never, byDefault := &way{name: "never", flags: []string{"--checkpoint-every=never"}}, &way{name: "default"}
	probe, _, err := runHeat(ctx, phx, probeSteps, never.flags)
	if err != nil {
		return err
	}
	steps := max(1, int(probeSteps*lasting.Seconds()/probe.Seconds))
	fmt.Printf("heat, n = %d and %d steps, on %d nodes; detached: %t\n", *plate, steps, *workers, *detach)
	var digest string
	ways := []*way{never, byDefault}
	for round := range *longRounds {
		for _, w := range ways {
			r, peakBytes, err := runHeat(ctx, phx, steps, w.flags)
			if err == nil {
				err = w.record(round, r, peakBytes, &digest)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
		slices.Reverse(ways) // so that a drift in the machine's speed favours neither
	}
	if slices.Min(byDefault.checkpoints) < 2 {
		fmt.Println("a run took fewer than two checkpoints, so this says little: raise -lasting")
	}
	return report([]*way{never, byDefault})
}

// runHeat runs the job on fresh workers, and also returns the peak memory of one.
func runHeat(ctx context.Context, phx string, steps int, flags []string) (r rig.Result, peakBytes float64, err error) {
	cluster := rig.NewCluster(ctx, phx)
	if cluster.Caches, err = os.MkdirTemp("", "phx-bench-"); err != nil {
		return r, 0, err
	}
	defer func() { _ = os.RemoveAll(cluster.Caches) }() // it is under the system's temporary folder
	defer cluster.Close()
	cluster.KeepToLoopback()
	nodes, err := cluster.Found(*workers)
	if err != nil {
		return r, 0, err
	}
	result := func(args ...string) (rig.Result, error) {
		p, err := cluster.Start(append(args, "--seed", nodes[0].Addr)...)
		if err != nil {
			return rig.Result{}, err
		}
		return p.Result()
	}
	args := append([]string{"run", "heat", "--n", strconv.Itoa(*plate), "--steps", strconv.Itoa(steps), "--tolerance", "0", "--min-nodes", strconv.Itoa(*workers)}, flags...)
	if !*detach {
		r, err = result(args...)
	} else if r, err = result(append(args, "--detach", "--on", nodes[0].Name)...); err == nil {
		r, err = result("wait", r.Job)
	}
	return r, nodes[1].PeakMemory(), err
}

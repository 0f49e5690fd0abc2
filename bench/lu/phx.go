//go:build linux

package main

import (
	"context"
	"strconv"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

const samplePSSEvery = 50 * time.Millisecond

type phxRun struct {
	rig.Result
	// The peaks of the sums, in bytes.
	workersPSS, allPSS float64
}

// runPhx solves one system on two fresh workers, driven from a third process.
func runPhx(ctx context.Context, phx string, n int, watchMemory bool) (run phxRun, err error) {
	cluster := rig.NewCluster(ctx, phx)
	defer cluster.Close()
	nodes, err := cluster.Found(2)
	if err != nil {
		return run, err
	}
	driver, err := cluster.Start("run", "lu", "--n", strconv.Itoa(n), "--min-nodes", "2", "--seed", nodes[0].Addr)
	if err != nil {
		return run, err
	}
	var sample <-chan time.Time
	if watchMemory {
		sample = time.Tick(samplePSSEvery)
	}
	for {
		select {
		case <-sample:
			workers := nodes[0].Memory("Pss") + nodes[1].Memory("Pss")
			run.workersPSS = max(run.workersPSS, workers)
			run.allPSS = max(run.allPSS, workers+driver.Memory("Pss"))
		case <-driver.Exited:
			run.Result, err = driver.Result()
			return run, err
		}
	}
}

//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
	"github.com/phx-grid/phx/internal/token"
)

const samplePSSEvery = 50 * time.Millisecond

type phxRun struct {
	GFLOPS float64
	Kernel string
	// The peaks of the sums, in bytes.
	workersPSS, allPSS float64
}

// runPhx solves one system on two fresh workers, driven from a third process.
func runPhx(ctx context.Context, phx string, n int, watchMemory bool) (run phxRun, err error) {
	env := append(os.Environ(), token.Env+"="+token.New())
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, phx, append(args, "--json", "--listen", "127.0.0.1:0")...)
		cmd.Env = env
		return cmd
	}
	first := command("start", "--workers", "1")
	seed, err := startNode(first)
	if err != nil {
		return run, err
	}
	defer stopNode(first)
	second := command("join", "--workers", "1", "--seed", seed)
	if _, err := startNode(second); err != nil {
		return run, err
	}
	defer stopNode(second)

	var result, log bytes.Buffer
	driver := command("run", "lu", "--n", strconv.Itoa(n), "--min-nodes", "2", "--seed", seed)
	driver.Stdout, driver.Stderr = &result, &log
	if err := driver.Start(); err != nil {
		return run, err
	}
	exited := make(chan error)
	go func() { exited <- driver.Wait() }()
	var sample <-chan time.Time
	if watchMemory {
		sample = time.Tick(samplePSSEvery)
	}
	for {
		select {
		case <-sample:
			workers := rig.Memory(first.Process, "Pss") + rig.Memory(second.Process, "Pss")
			run.workersPSS = max(run.workersPSS, workers)
			run.allPSS = max(run.allPSS, workers+rig.Memory(driver.Process, "Pss"))
		case err := <-exited:
			if err != nil {
				return run, fmt.Errorf("phx run lu: %w\n%s", err, &log)
			}
			err = json.Unmarshal(result.Bytes(), &run)
			return run, err
		}
	}
}

// startNode returns the node's address once it is a member.
func startNode(cmd *exec.Cmd) (string, error) {
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	var member struct{ Addr string }
	if err := json.NewDecoder(out).Decode(&member); err != nil {
		stopNode(cmd)
		return "", fmt.Errorf("phx %s: %w\n%s", cmd.Args[1], err, &log)
	}
	return member.Addr, nil
}

// stopNode ends a node whose measurement is over, so how it ends is of no interest.
func stopNode(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

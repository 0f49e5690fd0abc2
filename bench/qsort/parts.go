//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

const mib = 1 << 20

// compare times phx and a peer by turns.
func (b bench) compare(peer string, round func() (ours, theirs float64, err error)) error {
	var ours, theirs []float64
	for range b.rounds {
		our, their, err := round()
		if err != nil {
			return err
		}
		fmt.Printf("  phx %.2f s, %s %.2f s\n", our, peer, their)
		ours, theirs = append(ours, our), append(theirs, their)
	}
	our, their := rig.Median(ours), rig.Median(theirs)
	fmt.Printf("  median: phx %.2f s, %s %.2f s, %.2f times as fast\n", our, peer, their, their/our)
	return nil
}

func (b bench) wholeLines(ctx context.Context) error {
	fmt.Printf("%d random lines, file to file: two workers beside `LC_ALL=C sort --parallel=2 -S 4G`, whole commands\n", b.lines)
	if err := b.writeInput(b.lines, randomLine); err != nil {
		return err
	}
	return b.besideSort(ctx)
}

func (b bench) byColumn(ctx context.Context) error {
	fmt.Printf("%d CSV lines with -t, -k3,3n, file to file: two workers beside `LC_ALL=C sort --parallel=2 -S 4G`, whole commands\n", b.lines)
	if err := b.writeTable(); err != nil {
		return err
	}
	return b.besideSort(ctx, "-t,", "-k3,3n")
}

// besideSort gives both the same flags, and demands the same output.
func (b bench) besideSort(ctx context.Context, flags ...string) error {
	return b.compare("sort", func() (ours, theirs float64, err error) {
		run, err := b.sortFile(ctx, 2, nil, flags...)
		if err != nil {
			return 0, 0, err
		}
		cmd := exec.CommandContext(ctx, "sort", slices.Concat(flags, []string{"--parallel=2", "-S", "4G", "-o", b.path("out"), b.path("in")})...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "LC_ALL=C"), os.Stderr
		start := time.Now()
		if err := cmd.Run(); err != nil {
			return 0, 0, fmt.Errorf("sort: %w", err)
		}
		return run.wall, time.Since(start).Seconds(), cmp.Or(hasDigest(b.path("out"), run.Digest), os.Remove(b.path("out")))
	})
}

func hasDigest(path, want string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err = io.Copy(hash, f); err == nil && fmt.Sprintf("%x", hash.Sum(nil)) != want {
		err = errors.New("phx and sort have different outputs")
	}
	return err
}

func (b bench) besideSlices(ctx context.Context) error {
	fmt.Printf("%d keys: the whole command on two workers, which also makes and checks them, beside slices.Sort alone\n", b.keys)
	keys := make([]uint64, b.keys)
	return b.compare("slices.Sort", func() (ours, theirs float64, err error) {
		run, err := b.sort(ctx, 2, nil, "--n", strconv.Itoa(b.keys))
		if err != nil {
			return 0, 0, err
		}
		for i := range keys {
			keys[i] = rand.Uint64()
		}
		start := time.Now()
		slices.Sort(keys)
		return run.wall, time.Since(start).Seconds(), nil
	})
}

// memory has a run of its own, because reading a process's memory map slows it down.
func (b bench) memory(ctx context.Context) error {
	size := float64(b.lines * lineBytes)
	fmt.Printf("Peak summed PSS of two workers and the driver, without checkpoints; the input has %.0f MiB\n", size/mib)
	if err := b.writeInput(b.lines, randomLine); err != nil {
		return err
	}
	var peak, driver float64
	_, err := b.sortFile(ctx, 2, func(all []*rig.Process) {
		own := all[2].Memory("Pss")
		peak, driver = max(peak, all[0].Memory("Pss")+all[1].Memory("Pss")+own), max(driver, own)
	}, "--checkpoint-every", "never")
	if err != nil {
		return err
	}
	fmt.Printf("  %.0f MiB, %.2f times the input; the driver had at most %.0f MiB\n", peak/mib, peak/size, driver/mib)
	return nil
}

// share has no moves, which would make up for bad pivots.
func (b bench) share(ctx context.Context) error {
	const nodes = 8
	fmt.Printf("The most that one of %d nodes got, over their mean, with --no-balance\n", nodes)
	for _, input := range []struct {
		name string
		fill shape
	}{{"random", randomLine}, {"sorted", sortedLine}, {"90% equal", skewedLine}, {"all equal", equalLine}} {
		if err := b.writeInput(b.lines, input.fill); err != nil {
			return err
		}
		memory := make([]float64, nodes)
		run, err := b.sortFile(ctx, nodes, func(all []*rig.Process) {
			for i := range memory {
				memory[i] = max(memory[i], all[i].PeakMemory())
			}
		}, "--no-balance")
		if err != nil {
			return err
		}
		var received []float64
		for _, n := range run.Nodes {
			received = append(received, n.BytesIn)
		}
		fmt.Printf("  %-9s  bytes received %.2f, peak memory %.2f\n", input.name, overMean(received), overMean(memory))
	}
	return nil
}

func overMean(values []float64) float64 {
	var sum float64
	for _, v := range values {
		sum += v
	}
	return slices.Max(values) * float64(len(values)) / sum
}

func (b bench) growth(ctx context.Context) error {
	fmt.Println("Growth on two workers, file to file")
	var first float64
	for _, factor := range []int{1, 3, 10} {
		n := factor * b.lines
		if err := b.writeInput(n, randomLine); err != nil {
			return err
		}
		run, err := b.sortFile(ctx, 2, nil)
		if err != nil {
			return err
		}
		each := run.wall / (float64(n) * math.Log2(float64(n)))
		first = cmp.Or(first, each)
		fmt.Printf("  %d lines: %.2f s, %.2f times what n log n predicts from the first\n", n, run.wall, each/first)
	}
	return nil
}

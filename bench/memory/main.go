//go:build linux

// Memory runs jobs that fill their --memory, and compares the peak of each host's
// resident memory with the bound: 1.1 times --memory, plus what its processes take when
// idle. It fails if a job exceeds that, or is refused though it should fit.
//
//	go run ./bench/memory
//	go run ./bench/memory -only sort
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

const (
	mib = 1 << 20
	// digitsBytes is the size of the sort's input. A job reserves twice that.
	digitsBytes = 80 * mib
)

// trial is one job, or several at once.
type trial struct {
	name      string
	memoryMiB int
	// With no hosts, `phx run` works alone, and so its driver counts too.
	hosts int
	runs  [][]string // the arguments of each `phx run`
	// With crash, the last host is killed once the job has a checkpoint.
	crash, mayBeRefused bool
}

func trials(program, digits string) (all []trial) {
	blocks := func(totalMiB int, duration string) []string {
		return []string{"-cells", fmt.Sprint(totalMiB / 4), "-bytes", fmt.Sprint(4 * mib), "-for", duration}
	}
	run := func(flags []string, args ...string) []string {
		return slices.Concat([]string{program}, flags, []string{"--"}, args)
	}
	often := []string{"--checkpoint-every", "1s"}
	for _, t := range []trial{
		{name: "336 MiB of cells", memoryMiB: 400, runs: [][]string{run(nil, blocks(336, "4s")...)}},
		{name: "336 MiB, checkpoints", memoryMiB: 400, runs: [][]string{run(often, blocks(336, "5s")...)}},
		{name: "360 MiB, checkpoints", memoryMiB: 400, runs: [][]string{run(often, blocks(360, "5s")...)}},
		{name: "380 MiB, checkpoints", memoryMiB: 400, runs: [][]string{run(often, blocks(380, "5s")...)}, mayBeRefused: true},
		{name: "180 MiB and a copy", memoryMiB: 400, runs: [][]string{run(often, blocks(180, "5s")...)}},
		{name: "a million empty cells", memoryMiB: 200, runs: [][]string{run(nil, "-cells", "1000000")}, mayBeRefused: true},
		{name: "a million empty cells", memoryMiB: 750, runs: [][]string{run(often, "-cells", "1000000", "-for", "5s")}},
		{name: "all-to-all of 1,200", memoryMiB: 200, runs: [][]string{run(nil, "-cells", "1200", "-all-to-all", "-for", "2s")}},
		{name: "sort of digits", memoryMiB: 200, runs: [][]string{{"qsort", "--numeric", "--in", digits, "--out", os.DevNull}}},
		{name: "LU of 5,600", memoryMiB: 400, runs: [][]string{{"lu", "--n", "5600"}}},
		{name: "LU of 6,000", memoryMiB: 400, runs: [][]string{{"lu", "--n", "6000"}}, mayBeRefused: true},
	} {
		all = append(all, t)
		t.hosts = 1
		all = append(all, t)
	}
	half := run(often, blocks(168, "4s")...)
	whole := run(nil, blocks(336, "2s")...)
	return append(all,
		trial{name: "336 MiB, a recovery", memoryMiB: 400, hosts: 2, crash: true, runs: [][]string{run(append(often, "--min-nodes", "2"), blocks(336, "12s")...)}},
		trial{name: "two programs of 168 MiB", memoryMiB: 400, hosts: 1, runs: [][]string{half, half}},
		trial{name: "two programs of 336 MiB", memoryMiB: 400, hosts: 1, runs: [][]string{whole, whole}},
	)
}

func main() {
	only := flag.String("only", "", "run only the jobs whose names contain this")
	flag.Parse()
	rig.Main("bench/memory", func(ctx context.Context, phx string) error {
		program, digits := filepath.Join(filepath.Dir(phx), "program"), filepath.Join(filepath.Dir(phx), "digits")
		if err := errors.Join(rig.CompileGo(ctx, "bench/memory/program", program), writeDigits(digits)); err != nil {
			return err
		}
		chosen := slices.DeleteFunc(trials(program, digits), func(t trial) bool { return !strings.Contains(t.name, *only) })
		if len(chosen) == 0 {
			return fmt.Errorf("no job's name contains %q", *only)
		}
		// Idle processes are those of a program whose one cell is empty.
		idle, _, err := trial{memoryMiB: 400, hosts: 1, runs: [][]string{{program}}}.run(ctx, phx)
		if err == nil && idle.children == 0 {
			err = errors.New("the host's children cannot be seen in /proc")
		}
		if err != nil {
			return err
		}
		return report(ctx, phx, chosen, idle)
	})
}

func report(ctx context.Context, phx string, trials []trial, idle peak) (failures error) {
	fmt.Printf("In MiB. An idle host has %.0f, and %.0f with a program.\n", idle.own/mib, idle.bytes/mib)
	fmt.Printf("%-26s%6s%10s%7s%7s\n", "", "hosts", "--memory", "peak", "bound")
	for _, t := range trials {
		start := time.Now()
		most, refused, err := t.run(ctx, phx)
		bound, outcome := 1.1*float64(t.memoryMiB)+most.whenIdle(idle)/mib, "ran"
		switch {
		case err != nil:
			outcome = "failed"
		case most.bytes/mib > bound:
			outcome, err = "exceeded", errors.New("it exceeds the bound")
		case refused:
			outcome = "refused"
		}
		fmt.Printf("%-26s%6d%10d%7.0f%7.0f  %s in %.1f s\n", t.name, t.hosts, t.memoryMiB, most.bytes/mib, bound, outcome, time.Since(start).Seconds())
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s on %d host(s): %w", t.name, t.hosts, err))
		}
	}
	return failures
}

// run returns the peak of the first host, or of `phx run` if there is none.
func (t trial) run(ctx context.Context, phx string) (most peak, refused bool, err error) {
	cluster := rig.NewCluster(ctx, phx)
	defer cluster.Close()
	flags := []string{"--workers", "2", "--memory", fmt.Sprint(t.memoryMiB, "M")}
	hosts, err := cluster.Found(t.hosts, flags...)
	if err != nil {
		return most, false, err
	}
	if len(hosts) > 0 {
		flags = []string{"--seed", hosts[0].Addr}
	}
	var runs []*rig.Process
	for _, args := range t.runs {
		p, err := cluster.Start(slices.Concat([]string{"run", args[0]}, flags, args[1:])...)
		if err != nil {
			return most, false, err
		}
		runs = append(runs, p)
	}
	watched := runs[0]
	if len(hosts) > 0 {
		watched = hosts[0].Process
	}
	stop := watch(ctx, watched)
	if t.crash {
		err = errors.Join(runs[0].Await("has a checkpoint"), hosts[len(hosts)-1].Kill(), runs[0].Await(" 1 recoveries"))
	}
	for _, p := range runs {
		err = errors.Join(err, p.Wait())
	}
	if t.mayBeRefused && err != nil && strings.Contains(err.Error(), "the job needs") {
		return stop(), true, nil
	}
	return stop(), false, err
}

func writeDigits(path string) error {
	text, random := bytes.Repeat([]byte("0\n"), digitsBytes/2), rand.New(rand.NewPCG(1, 1))
	for i := 0; i < len(text); i += 2 {
		text[i] += byte(random.IntN(10))
	}
	return os.WriteFile(path, text, 0o600)
}

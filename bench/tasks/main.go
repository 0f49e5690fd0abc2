//go:build linux

// Tasks measures what a task costs: `phx map true` beside xargs and GNU parallel, and empty
// tasks of package task beside Dask. bench/run installs those. Run it inside the checkout, on
// a quiet machine:
//
//	go run ./bench/tasks
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

//go:embed dask.py
var daskSource []byte

var (
	rounds   = flag.Int("rounds", 3, "runs of each program, taken in turn")
	commands = flag.Int("commands", 5000, "the runs of true")
	python   = flag.String("python", "/usr/bin/python3", "a Python that has Dask's package distributed")
	only     = flag.String("only", "", "measure only commands or functions")
)

func main() {
	flag.Parse()
	rig.Main("bench/tasks", func(ctx context.Context, phx string) error {
		if *rounds < 1 || *commands < 1 {
			return errors.New("-rounds and -commands must be above 0")
		}
		if _, err := rig.Confine(); err != nil {
			return err
		}
		return rig.RunParts(ctx, *only,
			rig.Part{Name: "commands", Run: func(ctx context.Context) error { return compareCommands(ctx, phx) }},
			rig.Part{Name: "functions", Run: func(ctx context.Context) error { return compareFunctions(ctx, phx) }},
		)
	})
}

// compareCommands times whole command lines, with their start and exit.
func compareCommands(ctx context.Context, phx string) error {
	lines := []string{"xargs -P2 -n1", "phx map", "phx map --local 2", "parallel --will-cite -j2"}
	seconds := map[string][]float64{}
	for range *rounds {
		for _, line := range lines {
			words := append(strings.Fields(line), "true")
			if words[0] == "phx" {
				words[0] = phx
			}
			cmd := exec.CommandContext(ctx, words[0], words[1:]...)
			cmd.Stdin, cmd.Env = strings.NewReader(strings.Repeat("x\n", *commands)), append(os.Environ(), "PHX_SEED=", "PARALLEL_SHELL=/bin/sh")
			began := time.Now()
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w\n%s", line, err, out)
			}
			seconds[line] = append(seconds[line], time.Since(began).Seconds())
		}
	}
	fmt.Printf("%d runs of true on two cores, the median and range of %d rounds\n", *commands, *rounds)
	for _, line := range lines {
		s := seconds[line]
		fmt.Printf("%-26s %6.2f s (%.2f to %.2f)  %.2f × xargs\n", line, rig.Median(s), slices.Min(s), slices.Max(s), rig.Median(s)/rig.Median(seconds[lines[0]]))
	}
	return nil
}

// compareFunctions times the tasks alone, once the processes are up.
func compareFunctions(ctx context.Context, phx string) error {
	program, script := filepath.Join(filepath.Dir(phx), "empty"), filepath.Join(filepath.Dir(phx), "empty_dask.py")
	if err := errors.Join(rig.CompileGo(ctx, "bench/tasks/empty", program), os.WriteFile(script, daskSource, 0o600)); err != nil {
		return err
	}
	onPhx := func(n string) []string {
		return []string{phx, "run", program, "--local", "2", "--workers", "1", "--listen", "127.0.0.1:0", "--", "-n", n}
	}
	type result struct {
		Seconds, Tasks, Peak float64
		Version              string
	}
	runs := []struct {
		name           string
		command        []string
		seconds, peaks []float64
		last           result
	}{{name: "phx", command: onPhx("100000")}, {name: "phx", command: onPhx("1000000")}, {name: "Dask", command: []string{*python, script, "5000"}}}
	for range *rounds {
		for i := range runs {
			r := &runs[i]
			if err := rig.RunJSON(ctx, r.command, &r.last); err != nil {
				return err
			}
			r.seconds, r.peaks = append(r.seconds, r.last.Seconds), append(r.peaks, r.last.Peak)
		}
	}
	fmt.Printf("empty tasks on two one-worker processes, the median and range of %d rounds\n", *rounds)
	for _, r := range runs {
		fmt.Printf("%-16s %8.0f tasks  %6.2f s (%.2f to %.2f)  %7.0f a second", r.name+" "+r.last.Version, r.last.Tasks,
			rig.Median(r.seconds), slices.Min(r.seconds), slices.Max(r.seconds), r.last.Tasks/rig.Median(r.seconds))
		if peak := rig.Median(r.peaks); peak > 0 {
			fmt.Printf("  the driver's peak: %.0f MiB", peak/(1<<20))
		}
		fmt.Println()
	}
	fmt.Printf("a million take %.1f times as long as 100,000\n", rig.Median(runs[1].seconds)/rig.Median(runs[0].seconds))
	return nil
}

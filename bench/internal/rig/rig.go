//go:build linux

// Package rig has what the benchmarks share: the binary under test, its
// processes, and readings of them.
package rig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Build compiles phx, as it is released, into a folder that remove takes away.
func Build(ctx context.Context) (phx string, remove func(), err error) {
	dir, err := os.MkdirTemp("", "phx-bench-")
	if err != nil {
		return "", nil, err
	}
	remove = func() { _ = os.RemoveAll(dir) } // it is under the system's temporary folder
	phx = filepath.Join(dir, "phx")
	if err := CompileGo(ctx, "cmd/phx", phx); err != nil {
		remove()
		return "", nil, err
	}
	return phx, remove, nil
}

// CompileGo builds the program in a folder of the module.
func CompileGo(ctx context.Context, folder, binary string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/phx-grid/phx/"+folder)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", folder, err, out)
	}
	return nil
}

// Main runs a benchmark on a fresh build until it ends or is interrupted, and
// exits with 1 if it fails.
func Main(name string, run func(ctx context.Context, phx string) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, unix.SIGTERM)
	phx, remove, err := Build(ctx)
	if err == nil {
		err = run(ctx, phx)
		remove()
	}
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// Memory returns a process's "Rss", "Pss", "Anonymous" or "VmHWM" (its peak) in bytes, or 0 once it has exited.
func Memory(p *os.Process, kind string) float64 {
	if kind == "VmHWM" {
		return readBytes(p, "status", kind)
	}
	return readBytes(p, "smaps_rollup", kind)
}

func readBytes(p *os.Process, file, field string) float64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.Pid, file))
	_, line, _ := bytes.Cut(text, []byte("\n"+field+":"))
	var kib float64
	_, _ = fmt.Sscan(string(line), &kib)
	return kib * 1024
}

// CPU returns the processor time that a process has used, or 0 once it has exited.
func CPU(p *os.Process) time.Duration {
	// This is clock_getcpuclockid(3). /proc counts only in hundredths of a second.
	const schedulerClock = 2
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^p.Pid<<3|schedulerClock), &used)
	return time.Duration(used.Nano())
}

// Median returns the middle of values, of which there must be some.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

//go:build linux

package main

import (
	"context"
	"fmt"
	"io"

	"github.com/phx-grid/phx/bench/internal/rig"
)

// A node is flat if its late readings are within these of its early ones. The
// margins are for garbage that awaits collection, and for links and dials that
// come and go.
const (
	memoryFactor   = 1.25
	memorySlackMiB = 16
	goroutineSlack = 24

	minSamples = 5
)

type reading struct {
	mib, goroutines float64
	// heldMiB is what cells, messages and checkpoints take, which depends on the jobs of the
	// moment. It is excused at work only, so a job's leftovers still show at rest.
	heldMiB float64
}

func read(ctx context.Context, n *rig.Node) (reading, error) {
	status, err := n.Status(ctx)
	return reading{mib: n.Memory("Rss") / (1 << 20), goroutines: float64(status.Goroutines)}, err
}

func readAtWork(ctx context.Context, n *rig.Node) (reading, error) {
	r, err := read(ctx, n)
	if err != nil {
		return r, err
	}
	load, err := n.Load(ctx)
	r.heldMiB = float64(load.MemoryBytes) / (1 << 20)
	return r, err
}

// judge reports two readings, and returns an error unless they are flat.
func judge(report io.Writer, what string, early, late reading) error {
	fmt.Fprintf(report, "%s: %.0f and %.0f MiB resident, %.0f and %.0f held for jobs, %.0f and %.0f goroutines\n",
		what, early.mib, late.mib, early.heldMiB, late.heldMiB, early.goroutines, late.goroutines)
	if late.mib-(late.heldMiB-early.heldMiB) > early.mib*memoryFactor+memorySlackMiB || late.goroutines > early.goroutines+goroutineSlack {
		return fmt.Errorf("%s: it grows", what)
	}
	return nil
}

// trend holds one node's readings, taken between jobs.
type trend []reading

func (t trend) judge(report io.Writer, name string) error {
	if len(t) < minSamples {
		return fmt.Errorf("%d jobs are too few to show whether %s grows: raise -for, or lower -n", len(t), name)
	}
	third := (len(t) + 2) / 3
	return judge(report, name+" at work, early and late", t[:third].mean(), t[len(t)-third:].mean())
}

// mean is steadier than a peak: a reading varies twofold with what the other jobs hold at that moment.
func (t trend) mean() reading {
	var sum reading
	for _, r := range t {
		sum = reading{sum.mib + r.mib, sum.goroutines + r.goroutines, sum.heldMiB + r.heldMiB}
	}
	n := float64(len(t))
	return reading{sum.mib / n, sum.goroutines / n, sum.heldMiB / n}
}

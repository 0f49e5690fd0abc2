//go:build linux

package main

import (
	"context"
	"fmt"
	"io"

	"github.com/phx-grid/phx/bench/internal/rig"
)

// A node is flat if its late readings are within these of its early ones. The
// margins are for garbage that awaits collection, and for links to visitors.
const (
	memoryFactor   = 1.25
	memorySlackMiB = 16
	goroutineSlack = 12
	// A node dials failed members for an hour, up to 16 at a time. Over QUIC such a
	// dial keeps 6 goroutines for seconds, where over TCP it is refused at once.
	quicDialGoroutines = 16 * 6

	minSamples = 5
)

// trend holds one node's readings, taken between jobs.
type trend struct {
	quic            bool // whether the node has QUIC links
	mib, goroutines []float64
}

func (t *trend) sample(ctx context.Context, n *rig.Node) error {
	status, err := n.Status(ctx)
	if err != nil {
		return err
	}
	t.mib, t.goroutines = append(t.mib, n.Memory("Rss")/(1<<20)), append(t.goroutines, float64(status.Goroutines))
	return nil
}

// String gives the last reading.
func (t trend) String() string {
	return fmt.Sprintf("(%.0f MiB, %.0f goroutines)", t.mib[len(t.mib)-1], t.goroutines[len(t.mib)-1])
}

// judge reports the trend, and returns an error unless it is flat.
func (t trend) judge(report io.Writer, name string) error {
	if len(t.mib) < minSamples {
		return fmt.Errorf("%d jobs are too few to show whether %s grows: raise -for, or lower -n", len(t.mib), name)
	}
	earlyMiB, lateMiB := earlyAndLate(t.mib)
	earlyCount, lateCount := earlyAndLate(t.goroutines)
	fmt.Fprintf(report, "%s, early and late: %.0f and %.0f MiB resident, %.0f and %.0f goroutines\n", name, earlyMiB, lateMiB, earlyCount, lateCount)
	mostGoroutines := earlyCount + goroutineSlack
	if t.quic {
		mostGoroutines += quicDialGoroutines
	}
	if lateMiB > earlyMiB*memoryFactor+memorySlackMiB || lateCount > mostGoroutines {
		return fmt.Errorf("%s grows", name)
	}
	return nil
}

// earlyAndLate returns the medians of the first third and of the last.
func earlyAndLate(values []float64) (early, late float64) {
	third := (len(values) + 2) / 3
	return rig.Median(values[:third]), rig.Median(values[len(values)-third:])
}

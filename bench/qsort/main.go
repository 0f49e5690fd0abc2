//go:build linux

// Qsort measures phx's sort on two cores: lines and columns beside GNU sort, keys beside
// slices.Sort, its memory, each node's share, and its time at ten times the size.
// Run it inside the checkout, on a quiet machine:
//
//	go run ./bench/qsort
//
// It uses the first two CPUs that it may run on; choose others with taskset. Its
// files go to TMPDIR, and with the default sizes it needs 7 GB there and 8 GB of memory.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

type bench struct {
	phx, dir            string
	lines, keys, rounds int
}

func main() {
	var b bench
	flag.IntVar(&b.lines, "lines", 10_000_000, "the number of lines, of about 32 bytes each")
	flag.IntVar(&b.keys, "keys", 50_000_000, "the number of keys")
	flag.IntVar(&b.rounds, "rounds", 3, "runs of each timed measurement")
	only := flag.String("only", "", "run only this `part`: lines, columns, keys, memory, share or growth")
	flag.Parse()
	rig.Main("bench/qsort", func(ctx context.Context, phx string) (err error) {
		if b.dir, err = os.MkdirTemp("", "phx-bench-"); err != nil {
			return err
		}
		defer os.RemoveAll(b.dir) //nolint:errcheck // it is under the system's temporary folder
		b.phx = phx
		return b.run(ctx, *only)
	})
}

func (b bench) run(ctx context.Context, only string) error {
	if min(b.lines, b.keys, b.rounds) < 1 {
		return errors.New("-lines, -keys and -rounds must be at least 1")
	}
	cpus, err := rig.Confine()
	if err != nil {
		return err
	}
	fmt.Printf("CPUs %v, %s\n", cpus, runtime.Version())
	return rig.RunParts(ctx, only,
		rig.Part{Name: "lines", Run: b.wholeLines},
		rig.Part{Name: "columns", Run: b.byColumn},
		rig.Part{Name: "keys", Run: b.besideSlices},
		rig.Part{Name: "memory", Run: b.memory},
		rig.Part{Name: "share", Run: b.share},
		rig.Part{Name: "growth", Run: b.growth},
	)
}

func (b bench) path(name string) string { return filepath.Join(b.dir, name) }

// outcome is that of one `phx run qsort`.
type outcome struct {
	rig.Result
	// wall is the whole command's time, in seconds.
	wall float64
}

// sort runs a job on fresh one-worker nodes. watch, if set, is shown all the
// processes, the driver last, 50 times a second.
func (b bench) sort(ctx context.Context, count int, watch func([]*rig.Process), flags ...string) (o outcome, err error) {
	cluster := rig.NewCluster(ctx, b.phx)
	defer cluster.Close()
	nodes, err := cluster.Found(count)
	if err != nil {
		return o, err
	}
	start := time.Now()
	driver, err := cluster.Start(append([]string{"run", "qsort", "--min-nodes", strconv.Itoa(count), "--seed", nodes[0].Addr}, flags...)...)
	if err != nil {
		return o, err
	}
	var all []*rig.Process
	for _, n := range nodes {
		all = append(all, n.Process)
	}
	for tick := time.Tick(20 * time.Millisecond); watch != nil; {
		select {
		case <-tick:
			watch(append(all, driver))
		case <-driver.Exited:
			watch = nil
		}
	}
	o.Result, err = driver.Result()
	o.wall = time.Since(start).Seconds()
	return o, err
}

// sortFile sorts the file "in" to the file "out", and removes that.
func (b bench) sortFile(ctx context.Context, count int, watch func([]*rig.Process), flags ...string) (outcome, error) {
	o, err := b.sort(ctx, count, watch, append(flags, "--in", b.path("in"), "--out", b.path("out"))...)
	if err != nil {
		return o, err
	}
	return o, os.Remove(b.path("out"))
}

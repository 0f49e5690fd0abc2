//go:build linux

// Recovery measures what checkpoints cost an LU job, and how long that and a small job
// stand still when a worker is killed. Run it inside the checkout, on a quiet machine:
//
//	go run ./bench/recovery
//
// Each round solves the same system once in each way, on fresh workers. The
// folder for checkpoints is under TMPDIR. The part "long", which takes minutes, runs only
// by name; see long.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

var (
	order   = flag.Int("n", 8192, "the order of the matrix")
	workers = flag.Int("nodes", 3, "worker processes")
	rounds  = flag.Int("rounds", 3, "runs of each way, taken in turn")
	every   = flag.Duration("every", time.Second, "the time between checkpoints, where it is fixed")
	links   = flag.String("links", "shm,tcp,quic", "the kinds of link of the small job")
	only    = flag.String("only", "", "measure only lu or small, or else long")
)

// A way is one way of running the job, and its measurements so far.
type way struct {
	name  string
	flags []string
	// killAfter, if set, is the line of progress at which a worker is killed.
	killAfter string

	seconds, checkpoints, peakBytes, stallSeconds []float64
}

func main() {
	flag.Parse()
	rig.Main("bench/recovery", func(ctx context.Context, phx string) error {
		if *order < 1 || *workers < 2 || *rounds < 1 || *every <= 0 {
			return errors.New("-nodes must be at least 2, and -n, -rounds and -every above 0")
		}
		if *only == "long" {
			return long(ctx, phx)
		}
		return rig.RunParts(ctx, *only,
			rig.Part{Name: "lu", Run: func(ctx context.Context) error { return compare(ctx, phx) }},
			rig.Part{Name: "small", Run: func(ctx context.Context) error { return small(ctx, phx) }},
		)
	})
}

// small measures what is left of a stall when there is next to nothing to restore.
func small(ctx context.Context, phx string) error {
	var failed, resumed []float64
	for round := range *rounds {
		f, r, err := killInSmallJob(ctx, phx)
		if err != nil {
			return err
		}
		fmt.Printf("round %d: failed after %.3f s, work resumes after %.3f s\n", round+1, f, r)
		failed, resumed = append(failed, f), append(resumed, r)
	}
	fmt.Printf("heat on %d nodes over %s, medians after kill -9: the driver reports the failure after %.2f s, and work resumes after %.2f s\n",
		*workers, *links, rig.Median(failed), rig.Median(resumed))
	return nil
}

func killInSmallJob(ctx context.Context, phx string) (failedSeconds, resumedSeconds float64, err error) {
	cluster := rig.NewCluster(ctx, phx)
	defer cluster.Close()
	nodes, err := cluster.Found(*workers, "--links", *links)
	if err != nil {
		return 0, 0, err
	}
	driver, err := cluster.Start("run", "heat", "--n", "512", "--steps", "1000000", "--links", *links,
		"--checkpoint-every", every.String(), "--min-nodes", strconv.Itoa(*workers), "--seed", nodes[0].Addr)
	if err == nil {
		err = driver.Await("first checkpoint")
	}
	if err != nil {
		return 0, 0, err
	}
	killed := time.Now()
	err = errors.Join(nodes[0].Kill(), driver.Await(nodes[0].Name+" failed"))
	failedSeconds = time.Since(killed).Seconds()
	err = errors.Join(err, driver.Await("work resumes"))
	return failedSeconds, time.Since(killed).Seconds(), err
}

func compare(ctx context.Context, phx string) error {
	folder, err := os.MkdirTemp("", "phx-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }() // it is under the system's temporary folder
	fixed := "--checkpoint-every=" + every.String()
	ways := []*way{
		{name: "never", flags: []string{"--checkpoint-every=never"}},
		{name: "default"},
		{name: "every " + every.String(), flags: []string{fixed}},
		{name: "the same, on disk too", flags: []string{fixed, "--checkpoint-dir", folder}},
		{name: "kill -9 after the first", flags: []string{fixed}, killAfter: "first checkpoint"},
	}
	fmt.Printf("n = %d (%d MiB) on %d nodes\n", *order, 8**order**order>>20, *workers)
	var digest string
	for round := range *rounds {
		for _, w := range ways {
			r, peakBytes, err := w.run(ctx, phx)
			if err == nil {
				err = w.record(round, r, peakBytes, &digest)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	return report(ways)
}

// record adds a run's measurements. digest is that of the runs so far, which must all agree.
func (w *way) record(round int, r rig.Result, peakBytes float64, digest *string) error {
	if *digest != "" && r.Digest != *digest {
		return fmt.Errorf("the digest is %s, and was %s", r.Digest, *digest)
	}
	*digest = r.Digest
	w.seconds, w.checkpoints = append(w.seconds, r.Seconds), append(w.checkpoints, float64(r.Checkpoints))
	w.peakBytes = append(w.peakBytes, peakBytes)
	fmt.Printf("round %d, %s: %.2f s, %d checkpoints\n", round+1, w.name, r.Seconds, r.Checkpoints)
	return nil
}

// run solves the system on fresh workers, and also returns the peak memory of one.
func (w *way) run(ctx context.Context, phx string) (r rig.Result, peakBytes float64, err error) {
	cluster := rig.NewCluster(ctx, phx)
	defer cluster.Close()
	nodes, err := cluster.Found(*workers)
	if err != nil {
		return r, 0, err
	}
	args := []string{"run", "lu", "--n", strconv.Itoa(*order), "--min-nodes", strconv.Itoa(*workers), "--seed", nodes[0].Addr}
	driver, err := cluster.Start(append(args, w.flags...)...)
	if err != nil {
		return r, 0, err
	}
	if w.killAfter != "" {
		if err := driver.Await(w.killAfter); err != nil {
			return r, 0, err
		}
		killed := time.Now()
		if err := errors.Join(nodes[0].Kill(), driver.Await("work resumes")); err != nil {
			return r, 0, err
		}
		w.stallSeconds = append(w.stallSeconds, time.Since(killed).Seconds())
	}
	r, err = driver.Result()
	return r, nodes[1].PeakMemory(), err
}

// report compares the medians with those of the first way.
func report(ways []*way) error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "\nMEDIANS\tSECONDS\tSLOWER\tCHECKPOINTS\tA WORKER'S PEAK\t")
	base := rig.Median(ways[0].seconds)
	for _, w := range ways {
		seconds, count := rig.Median(w.seconds), rig.Median(w.checkpoints)
		fmt.Fprintf(out, "%s\t%.2f\t%+.1f%%\t%.1f\t%.0f MiB\t", w.name, seconds, 100*(seconds/base-1), count, rig.Median(w.peakBytes)/(1<<20))
		if w.killAfter != "" {
			fmt.Fprintf(out, "work resumes after %.2f s", rig.Median(w.stallSeconds))
		} else if count > 0 {
			fmt.Fprintf(out, "a checkpoint costs %.2f s", (seconds-base)/count)
		}
		fmt.Fprintln(out)
	}
	return out.Flush()
}

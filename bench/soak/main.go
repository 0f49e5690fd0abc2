//go:build linux

// Soak runs LU jobs back to back on real processes, while every few seconds a
// node joins, leaves or is killed. Every other job is detached, and loses its driver.
// Run it inside the checkout:
//
//	go run ./bench/soak
//
// It exits with 1 if a job fails, hangs or gives another digest than it does in
// peace, if no job had to recover or was taken over, if a leave fails, or if the two nodes that stay
// throughout grow in memory or goroutines: between the first third of the jobs and
// the last, or between a rest before them and one after. The seed fixes the sequence
// of events, though not where in a job they fall.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/bench/internal/rig"
)

var (
	duration = flag.Duration("for", 10*time.Minute, "how long to go on")
	order    = flag.Int("n", 5000, "the order of the matrices")
	pause    = flag.Duration("pause", 3*time.Second, "the mean time between events")
	seed     = flag.Uint64("seed", 1, "the seed of the events")
)

// jobTimeout tells a job that hangs from one that is unlucky.
const jobTimeout = 3 * time.Minute

// soak is the jobs' side of a run.
type soak struct {
	cluster *rig.Cluster
	stayers []*rig.Node
	began   time.Time
	// These count what solveDetached has done, and the jobs that were still running then.
	drivers   struct{ left, killed int }
	takeovers int
}

func main() {
	flag.Parse()
	rig.Main("bench/soak", run)
}

func run(ctx context.Context, phx string) (err error) {
	if *order < 1 || *pause <= 0 {
		return errors.New("-n and -pause must be above 0")
	}
	folder, err := os.MkdirTemp("", "phx-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }() // it is under the system's temporary folder
	s := &soak{cluster: rig.NewCluster(ctx, phx)}
	defer s.cluster.Close()
	s.cluster.Caches = folder
	s.cluster.KeepToLoopback()
	first, err := s.cluster.Join(nil, "--name", "all-links")
	if err != nil {
		return err
	}
	second, err := s.cluster.Join(first, "--name", "tcp", "--links", "tcp")
	if err != nil {
		return err
	}
	s.stayers = []*rig.Node{first, second}
	trends := make([]trend, len(s.stayers))
	digests := make([]string, 2)
	for system := range digests {
		r, err := s.solve(system)
		if err != nil {
			return err
		}
		digests[system] = r.Digest
	}

	before, err := s.atRest(ctx, restBefore)
	if err != nil {
		return err
	}

	s.began = time.Now()
	churning, stop := context.WithTimeout(ctx, *duration)
	defer stop()
	group, churning := errgroup.WithContext(churning)
	group.Go(func() error { return s.churn(churning, group) })
	checkpoints, err := os.MkdirTemp(folder, "checkpoints-")
	if err != nil {
		return err
	}
	policies := [][]string{{"--checkpoint-every=1s"}, nil, {"--checkpoint-every=1s", "--checkpoint-dir", checkpoints}}
	recoveries := 0
	group.Go(func() error {
		for job := 0; churning.Err() == nil; job++ {
			system, solve := job/2%len(digests), s.solve
			if job%2 == 1 {
				solve = s.solveDetached
			}
			r, err := solve(system, policies[job%len(policies)]...)
			if err != nil {
				return err
			}
			if r.Digest != digests[system] {
				return fmt.Errorf("job %d has the digest %s, and in peace %s", job+1, r.Digest, digests[system])
			}
			for i, n := range s.stayers {
				r, err := read(ctx, n)
				if err != nil {
					return err
				}
				trends[i] = append(trends[i], r)
			}
			recoveries += r.Recoveries
			s.logf("job %d is right: %.1f s, %d moves, %d checkpoints, %d recoveries; the stayers have %v",
				job+1, r.Seconds, r.Moves, r.Checkpoints, r.Recoveries, trends)
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	s.logf("there were %d recoveries; %d drivers left and %d were killed, and %d jobs were taken over", recoveries, s.drivers.left, s.drivers.killed, s.takeovers)
	if recoveries == 0 || s.takeovers == 0 {
		return errors.New("no job had to recover, or none was taken over, so the run shows too little: raise -for")
	}
	after, err := s.atRest(ctx, restAfter)
	if err != nil {
		return err
	}
	for i, t := range trends {
		name := s.stayers[i].Name
		err = errors.Join(err, t.judge(os.Stdout, name), judge(os.Stdout, name+" at rest, before and after", before[i], after[i]))
	}
	return err
}

// A node gives back its garbage within restBefore. By restAfter, it has also all but
// stopped dialling the nodes that were killed.
const (
	restBefore = 25 * time.Second
	restAfter  = 130 * time.Second
)

func (s *soak) atRest(ctx context.Context, rest time.Duration) (readings []reading, err error) {
	select {
	case <-time.After(rest):
	case <-ctx.Done():
	}
	for _, n := range s.stayers {
		r, err := read(ctx, n)
		if err != nil {
			return nil, err
		}
		readings = append(readings, r)
	}
	return readings, nil
}

func (s *soak) logf(format string, args ...any) {
	fmt.Printf("%6.1f  %s\n", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

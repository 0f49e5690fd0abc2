//go:build linux

// Soak runs jobs of every kind at once on real processes: LU, programs on cells and on ranks, and
// sweeps. Every few seconds a node joins, leaves or is killed. Every other LU job is detached,
// and loses its driver. Only the seed, which has no workers, stays throughout. Run it inside the checkout:
//
//	go run ./bench/soak
//
// It exits with 1 if a job fails, hangs or gives another result than it does in peace, if no job
// had to recover or was taken over, if a leave fails, or if a node that lasts grows in memory or
// goroutines: between the first third of its LU jobs and the last, or between a rest before all
// jobs and one after. The seed fixes the sequence of events, though not where in a job they fall.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/bench/internal/rig"
)

var (
	duration    = flag.Duration("for", 30*time.Minute, "how long to go on")
	generations = flag.Int("generations", 4, "how many hosts follow each other in each of the two lasting places")
	order       = flag.Int("n", 2500, "the order of the matrices")
	pause       = flag.Duration("pause", 3*time.Second, "the mean time between events")
	seed        = flag.Uint64("seed", 1, "the seed of the events")
)

// jobTimeout tells a job that hangs from one that is unlucky.
const jobTimeout = 3 * time.Minute

// soak is the jobs' side of a run.
type soak struct {
	cluster *rig.Cluster
	seed    *rig.Node
	hosts   []*host
	began   time.Time

	seedTrend trend
	// growth has the hosts that grew before they were replaced. It fails the run at its end.
	growth error

	// These count what solveDetached has done, and the jobs that were still running then.
	drivers   struct{ left, killed int }
	takeovers int
}

func main() {
	flag.Parse()
	rig.Main("bench/soak", run)
}

func run(ctx context.Context, phx string) (err error) {
	if *order < 1 || *generations < 1 || *pause <= 0 {
		return errors.New("-n, -generations and -pause must be above 0")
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
	if s.seed, err = s.cluster.Join(nil, "--name", "seed", "--workers", "0"); err != nil {
		return err
	}
	s.hosts = []*host{{links: "shm,tcp,quic"}, {links: "tcp"}}
	others, err := s.others(ctx, folder)
	if err = errors.Join(err, s.startHost(s.hosts[0]), s.startHost(s.hosts[1])); err != nil {
		return err
	}
	outputs := make([]string, len(others))
	for i, o := range others {
		if outputs[i], err = o.run(); err != nil || outputs[i] == "" {
			return errors.Join(fmt.Errorf("%s has no output", o.name), err)
		}
	}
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
	for i, o := range others {
		group.Go(func() error { return s.repeat(churning, o, outputs[i]) })
	}
	recoveries := 0
	group.Go(func() error {
		for job := 0; churning.Err() == nil; job++ {
			system, solve := job/2%len(digests), s.solve
			if job%2 == 1 {
				solve = s.solveDetached
			}
			// Each job has a folder of its own, since a driver that goes leaves its checkpoints behind.
			checkpoints := filepath.Join(folder, fmt.Sprint("checkpoints-", job))
			policies := [][]string{{"--checkpoint-every=1s"}, nil, {"--checkpoint-every=1s", "--checkpoint-dir", checkpoints}}
			r, err := solve(system, policies[job%len(policies)]...)
			if err = errors.Join(err, os.RemoveAll(checkpoints)); err != nil {
				return err
			}
			if r.Digest != digests[system] {
				return fmt.Errorf("job %d has the digest %s, and in peace %s", job+1, r.Digest, digests[system])
			}
			recoveries += r.Recoveries
			s.logf("job %d is right: %.1f s, %d moves, %d checkpoints, %d recoveries", job+1, r.Seconds, r.Moves, r.Checkpoints, r.Recoveries)
			if err := s.tendHosts(ctx); err != nil {
				return err
			}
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
	err = errors.Join(s.growth, s.seedTrend.judge(os.Stdout, s.seed.Name))
	for _, h := range s.hosts {
		err = errors.Join(err, h.trend.judge(os.Stdout, h.Name))
	}
	for i, n := range s.lasting() {
		err = errors.Join(err, judge(os.Stdout, n.Name+" at rest, beside the first in its place", before[i], after[i]))
	}
	return err
}

func (s *soak) lasting() []*rig.Node { return []*rig.Node{s.seed, s.hosts[0].Node, s.hosts[1].Node} }

// A node gives back its garbage within restBefore. By restAfter, it has also all but
// stopped dialling the nodes that were killed, and has dropped the checkpoints that
// it keeps for 90 s after a driver's death.
const (
	restBefore = 25 * time.Second
	restAfter  = 130 * time.Second
)

func (s *soak) atRest(ctx context.Context, rest time.Duration) (readings []reading, err error) {
	select {
	case <-time.After(rest):
	case <-ctx.Done():
	}
	for _, n := range s.lasting() {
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

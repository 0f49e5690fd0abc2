//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/phx-grid/phx/bench/internal/rig"
)

// maxVisitors bounds the nodes that come and go.
const maxVisitors = 4

// churn has nodes join, leave and die until ctx ends. It waits for the leavers
// in group, so that the events overlap.
func (s *soak) churn(ctx context.Context, group *errgroup.Group) error {
	rng := rand.New(rand.NewPCG(*seed, 0))
	var visitors []*rig.Node
	var joins, leaves, kills int
	for {
		select {
		case <-time.After(time.Duration((0.2 + 1.6*rng.Float64()) * float64(*pause))):
		case <-ctx.Done():
			s.logf("there were %d joins, %d leaves and %d kills", joins, leaves, kills)
			// The cluster is to be as it was, since each link has its goroutines.
			for _, n := range visitors {
				group.Go(func() error { return errors.Join(n.Signal(syscall.SIGTERM), n.Wait()) })
			}
			return nil
		}
		if rng.IntN(maxVisitors) >= len(visitors) {
			joins++
			n, err := s.cluster.Join(s.seed, "--name", fmt.Sprint("v", joins))
			if err != nil {
				return err
			}
			s.logf("+ %s joined", n.Name)
			visitors = append(visitors, n)
			continue
		}
		i := rng.IntN(len(visitors))
		n := visitors[i]
		visitors = slices.Delete(visitors, i, i+1)
		signal := syscall.SIGKILL
		if rng.IntN(2) == 0 {
			kills++
			s.logf("! %s is killed", n.Name)
		} else {
			leaves++
			s.logf("- %s is told to leave", n.Name)
			signal = syscall.SIGTERM
		}
		if err := n.Signal(signal); err != nil {
			return fmt.Errorf("%s ended by itself: %w", n.Name, cmp.Or(n.Wait(), err))
		}
		if signal == syscall.SIGTERM {
			group.Go(n.Wait)
		}
	}
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

// host is one of the two nodes that last long enough to show whether they grow.
type host struct {
	*rig.Node
	links      string
	generation int
	trend      trend
}

func (s *soak) startHost(h *host) (err error) {
	h.generation, h.trend = h.generation+1, nil
	h.Node, err = s.cluster.Join(s.seed, "--name", fmt.Sprint(h.links[:3], h.generation), "--links", h.links)
	return err
}

// tendHosts follows each LU job. It takes a reading of the seed and of each host, and
// replaces the hosts whose time is up.
func (s *soak) tendHosts(ctx context.Context) error {
	r, err := readAtWork(ctx, s.seed)
	if s.seedTrend = append(s.seedTrend, r); err != nil {
		return err
	}
	for _, h := range s.hosts {
		r, err := readAtWork(ctx, h.Node)
		if h.trend = append(h.trend, r); err != nil {
			return err
		}
		if h.generation == *generations || time.Since(s.began) < *duration/time.Duration(*generations)*time.Duration(h.generation) {
			continue
		}
		old := h.Node
		s.growth = errors.Join(s.growth, h.trend.judge(os.Stdout, h.Name))
		if err := errors.Join(s.startHost(h), old.Signal(syscall.SIGTERM), old.Wait()); err != nil {
			return err
		}
		s.logf("%s has taken the place of %s", h.Name, old.Name)
	}
	return nil
}

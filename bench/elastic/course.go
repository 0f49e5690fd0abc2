//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

// cluster is the workers of one run.
type cluster interface {
	// add starts a node with one worker. It is safe for concurrent use after the first.
	add() error
	// access returns the address of the first, and the token.
	access() (seed, token string)
	Close()
}

// course is the work done over time, from the moment that the joiners start.
type course struct {
	samples []sample
	seconds float64
	moves   int
}

type sample struct {
	at   time.Duration
	done float64
}

// solve runs LU on the first nodes, and adds the others in its course.
func solve(ctx context.Context, nodes cluster, system lu.Config, first, joined int) (c course, err error) {
	defer nodes.Close()
	for range first {
		if err := nodes.add(); err != nil {
			return c, err
		}
	}
	seed, token := nodes.access()
	driver, err := phoenix.Start(ctx, phoenix.Config{Listen: "127.0.0.1:0", Seeds: []string{seed}, Token: token, Workers: phoenix.NoWorkers})
	if err != nil {
		return c, err
	}
	defer driver.Close()

	var began time.Time
	var joining sync.WaitGroup
	errs := make([]error, joined)
	system.MinNodes, system.OnProgress = first, func(p cell.Progress) {
		if began.IsZero() && p.Done >= joinAt*p.Total {
			began = time.Now()
			for i := range joined {
				joining.Go(func() { errs[i] = nodes.add() })
			}
		}
		if !began.IsZero() {
			c.samples = append(c.samples, sample{time.Since(began), p.Done})
		}
	}
	result, err := lu.Solve(ctx, driver, system)
	joining.Wait()
	if err == nil && !result.Passed {
		err = errors.New("the solution fails its check")
	}
	if err = errors.Join(err, errors.Join(errs...)); err == nil {
		c.seconds, c.moves = result.Seconds, result.Moves
	}
	return c, err
}

// between returns the samples on either side of the first that is past.
func (c course) between(past func(sample) bool) (a, b sample) {
	i := slices.IndexFunc(c.samples, past)
	if i < 0 {
		i = len(c.samples) - 1
	}
	return c.samples[max(i, 1)-1], c.samples[max(i, 1)]
}

func (c course) done(at time.Duration) float64 {
	a, b := c.between(func(s sample) bool { return s.at >= at })
	return a.done + (b.done-a.done)*min(float64(at-a.at)/float64(b.at-a.at), 1)
}

// rate returns GFLOP/s.
func (c course) rate(from, to time.Duration) float64 {
	return (c.done(to) - c.done(from)) / (to - from).Seconds() / 1e9
}

// time returns how long it took from one amount of work done to another.
func (c course) time(from, to float64) time.Duration {
	reached := func(done float64) time.Duration {
		a, b := c.between(func(s sample) bool { return s.done >= done })
		return a.at + time.Duration(float64(b.at-a.at)*(done-a.done)/max(b.done-a.done, 1))
	}
	return reached(to) - reached(from)
}

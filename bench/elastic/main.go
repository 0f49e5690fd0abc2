//go:build linux

// Command elastic measures how soon LU makes use of nodes that join it: one
// process joined by a second, and 4 throttled nodes joined by 12.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/phx-grid/phx/apps/lu"
	"github.com/phx-grid/phx/bench/internal/rig"
)

var (
	runs = flag.Int("runs", 3, "runs of each kind")
	only = flag.String("only", "", "run only this `part`: second or twelve")
)

// joinAt is the share of the work that is done when the nodes join.
const joinAt = 0.1

func main() {
	flag.Parse()
	rig.Main("bench/elastic", func(ctx context.Context, phx string) error {
		if *runs < 1 {
			return errors.New("-runs must be at least 1")
		}
		return rig.RunParts(ctx, *only,
			rig.Part{Name: "second", Run: func(ctx context.Context) error { return second(ctx, phx) }},
			rig.Part{Name: "twelve", Run: twelve},
		)
	})
}

// variant is one way to run the job, and its results.
type variant struct {
	name          string
	first, joined int
	rowClasses    int
	noBalance     bool
	courses       []course
}

// compare runs the variants in turn, and prints their rates over time. The first
// is the yardstick, and has all nodes from the start.
func compare(ctx context.Context, system lu.Config, step time.Duration, newCluster func() cluster, variants ...*variant) error {
	for range *runs {
		for _, v := range variants {
			system.NoBalance, system.RowClasses = v.noBalance, v.rowClasses
			c, err := solve(ctx, newCluster(), system, v.first, v.joined)
			if err != nil {
				return fmt.Errorf("%s: %w", v.name, err)
			}
			v.courses = append(v.courses, c)
		}
	}
	const steps = 8
	fmt.Printf("n = %d; medians of %d runs; GFLOP/s in steps of %v from %.0f%% of the work, when the joiners are started\n", system.N, *runs, step, 100*joinAt)
	for _, v := range variants {
		fmt.Printf("%-28s", v.name)
		for at := time.Duration(0); at < steps*step; at += step {
			fmt.Printf("%6.1f", v.median(func(c course) float64 { return c.rate(at, at+step) }))
		}
		// The rate falls as the matrix shrinks, so compare at the same work.
		share := v.median(func(c course) float64 {
			from, to := c.done(2*time.Second), c.done(3*time.Second)
			return variants[0].median(func(c course) float64 { return c.time(from, to).Seconds() })
		})
		fmt.Printf("   in the third second %3.0f%%; whole run %.2f s, %.0f moves\n", 100*share,
			v.median(func(c course) float64 { return c.seconds }), v.median(func(c course) float64 { return float64(c.moves) }))
	}
	return nil
}

func (v *variant) median(of func(course) float64) float64 {
	values := make([]float64, len(v.courses))
	for i, c := range v.courses {
		values[i] = of(c)
	}
	return rig.Median(values)
}

func second(ctx context.Context, phx string) error {
	return compare(ctx, lu.Config{N: 12288}, 500*time.Millisecond, func() cluster { return &processes{Cluster: rig.NewCluster(ctx, phx)} },
		&variant{name: "2 from the start", first: 2},
		&variant{name: "1 joined by 1", first: 1, joined: 1},
		&variant{name: "the same with --no-balance", first: 1, joined: 1, noBalance: true})
}

func twelve(ctx context.Context) error {
	return compare(ctx, lu.Config{N: 8192}, 500*time.Millisecond, func() cluster { return newThrottled(ctx) },
		&variant{name: "16 from the start", first: 16, rowClasses: 4},
		&variant{name: "4 joined by 12", first: 4, joined: 12},
		&variant{name: "the same with 4 row classes", first: 4, joined: 12, rowClasses: 4})
}

//go:build linux

// Sharing measures what jobs cost each other on two hosts with one worker each. Its
// fine-grained job is the conjugate gradients of bench/cg on 4 cells. Run it inside the
// checkout, on a quiet machine:
//
//	go run ./bench/sharing
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"text/tabwriter"

	"github.com/phx-grid/phx/bench/internal/rig"
)

var (
	rounds = flag.Int("rounds", 5, "runs of each case, taken in turn")
	solves = flag.Int("solves", 100, "solves in a job of conjugate gradients")
	luSize = flag.Int("n", 6144, "the size of the LU")
	only   = flag.String("only", "", "run just this part: cg, mix or priority")
	pinned = flag.Bool("pin", true, "give each host a core of its own, as it would have on a machine of its own")
)

func main() {
	flag.Parse()
	rig.Main("bench/sharing", func(ctx context.Context, phx string) error {
		if min(*rounds, *solves, *luSize) < 1 {
			return errors.New("-rounds, -solves and -n must be above 0")
		}
		b := &bench{Cluster: rig.NewCluster(ctx, phx), cg: filepath.Join(filepath.Dir(phx), "cg")}
		defer b.Close()
		if err := rig.CompileGo(ctx, "bench/cg/cells", b.cg); err != nil {
			return err
		}
		cpus, err := rig.Confine()
		if err != nil {
			return err
		}
		var hosts []*rig.Node
		if *pinned {
			hosts, err = b.FoundPinned(cpus[:])
		} else {
			hosts, err = b.Found(len(cpus))
		}
		if err != nil {
			return err
		}
		b.seed = hosts[0]
		fmt.Printf("CPUs %v, %s; the median and range of %d rounds\n", cpus, runtime.Version(), *rounds)
		cg := func(flags ...string) job { return b.conjugateGradients(*solves, flags...) }
		lu := func(flags ...string) job { return b.lu(*luSize, flags...) }
		return rig.RunParts(ctx, *only,
			rig.Part{Name: "cg", Run: func(context.Context) error { return b.together("CG and CG", cg, cg) }},
			rig.Part{Name: "mix", Run: func(context.Context) error { return b.together("CG and LU", cg, lu) }},
			rig.Part{Name: "priority", Run: b.priority})
	})
}

// together compares two jobs at once with the same two one after the other.
func (b *bench) together(name string, one, other func(flags ...string) job) error {
	cases := []struct {
		name                  string
		jobs                  [2]job
		apart, atOnce, ratios []float64
	}{
		{name: name, jobs: [2]job{one(), other()}},
		{name: name + ", --no-gang", jobs: [2]job{one("--no-gang"), other("--no-gang")}},
	}
	for range *rounds {
		for i := range cases {
			// The run at once is between the two others, as the cores' speed comes and goes.
			c := &cases[i]
			first, err1 := b.time(c.jobs[0])
			both, err2 := b.time(c.jobs[:]...)
			second, err3 := b.time(c.jobs[1])
			if err := errors.Join(err1, err2, err3); err != nil {
				return err
			}
			c.apart, c.atOnce, c.ratios = append(c.apart, first+second), append(c.atOnce, both), append(c.ratios, both/(first+second))
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\tone after the other, s\tat once, s\tratio")
	for _, c := range cases {
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%s\n", c.name, rig.Median(c.apart), rig.Median(c.atOnce), spread(c.ratios))
	}
	return table.Flush()
}

// priority compares the speed of a job with its speed alone, when it has a higher priority
// than another that has the cores.
func (b *bench) priority(ctx context.Context) error {
	const endless = 1_000_000
	urgent := b.conjugateGradients(*solves, "--priority", "1")
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CG at --priority 1, of its speed alone\tin its first second\tafter that")
	for _, c := range []struct {
		name  string
		other job
	}{{"beside CG", b.conjugateGradients(endless)}, {"beside LU", b.lu(2 * *luSize)}} {
		var early, late []float64
		for range *rounds {
			alone, err1 := b.solveTimes(urgent)
			shared, err2 := b.solveTimesBeside(ctx, urgent, c.other)
			if err := errors.Join(err1, err2); err != nil {
				return err
			}
			first, rest := rates(shared)
			firstAlone, restAlone := rates(alone)
			early, late = append(early, first/firstAlone), append(late, rest/restAlone)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.name, spread(early), spread(late))
	}
	return table.Flush()
}

// rates returns the solves a second in about the first second, and after it, from the times at which they ended.
func rates(ends []float64) (first, rest float64) {
	i, _ := slices.BinarySearch(ends[:len(ends)-2], 1)
	return float64(i+1) / ends[i], float64(len(ends)-1-i) / (ends[len(ends)-1] - ends[i])
}

func spread(values []float64) string {
	return fmt.Sprintf("%.3f (%.3f to %.3f)", rig.Median(values), slices.Min(values), slices.Max(values))
}

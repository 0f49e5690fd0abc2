//go:build linux

// Spread measures phx cp over slow links, in one site and in two, and cp and exec
// on a crowd of local nodes. Run it on a quiet machine:
//
//	go run ./bench/spread
//
// All but the crowd need root, iproute2 and nftables. The crowd needs about 10 GB of memory.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/phx-grid/phx/bench/internal/rig"
)

type bench struct {
	phx string
	// dir stands in for the nodes' disks. In memory, they do not wait for each other.
	dir                             string
	rounds, hosts, crowd            int
	mebibytes, megabits, trunkMbits int
}

func main() {
	var b bench
	only := flag.String("only", "site,sites,crowd", "the measurements to take")
	flag.StringVar(&b.dir, "dir", "/dev/shm", "where the copies go")
	flag.IntVar(&b.rounds, "rounds", 2, "runs of each measurement but the crowd's largest copy")
	flag.IntVar(&b.hosts, "hosts", 12, "members in namespaces")
	flag.IntVar(&b.crowd, "crowd", 150, "local members")
	flag.IntVar(&b.mebibytes, "mib", 32, "the file's size in namespaces, in MiB")
	flag.IntVar(&b.megabits, "mbit", 100, "the rate of each host of one site, in Mbit/s")
	flag.IntVar(&b.trunkMbits, "trunk-mbit", 50, "the rate between two sites, in Mbit/s; their hosts have four times as much")
	flag.Parse()
	rig.Main("bench/spread", func(ctx context.Context, phx string) (err error) {
		if b.phx = phx; min(b.rounds, b.hosts-1, b.crowd, b.mebibytes, b.megabits, b.trunkMbits) < 1 {
			return errors.New("-hosts must be at least 2, and the other numbers at least 1")
		}
		// Starting a member changes this process's working folder.
		if b.dir, err = filepath.Abs(b.dir); err != nil {
			return err
		}
		parts := map[string]func(context.Context) error{"site": b.oneSite, "sites": b.twoSites, "crowd": b.localCrowd}
		for name := range strings.SplitSeq(*only, ",") {
			if parts[name] == nil {
				return fmt.Errorf("-only takes site, sites and crowd, and not %q", name)
			}
			if err := parts[name](ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// spread shows the median and the range of some values.
func spread(values []float64, unit string) string {
	return fmt.Sprintf("%.2f %s (%.2f to %.2f)", rig.Median(values), unit, slices.Min(values), slices.Max(values))
}

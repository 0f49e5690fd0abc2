//go:build linux

// Routes starts many `phx join` processes through one seed as fast as it can,
// and measures how soon they have routes to each other, and what they cost once
// they are idle. Run it inside the checkout, on a quiet machine:
//
//	go run ./bench/routes
//
// The times come from the nodes' logs, since asking them would slow them down.
// At the end every joiner is asked for its status, which must agree.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
)

func main() {
	nodes := flag.Int("nodes", 400, "how many processes to start")
	idle := flag.Duration("idle", 30*time.Second, "how long to watch the idle cluster")
	phx := flag.String("phx", "", "the binary to measure (default: build it)")
	flag.Parse()
	if err := measure(*phx, *nodes, *idle); err != nil {
		fmt.Fprintln(os.Stderr, "bench/routes:", err)
		os.Exit(1)
	}
}

func measure(phx string, nodes int, idle time.Duration) error {
	if nodes < 2 || idle <= 0 {
		return errors.New("-nodes must be at least 2, and -idle more than 0")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if phx == "" {
		built, remove, err := rig.Build(ctx)
		if err != nil {
			return err
		}
		defer remove()
		phx = built
	}

	c := newCrowd(phx, nodes)
	defer c.kill()
	if err := c.start(ctx); err != nil {
		return err
	}
	fmt.Printf("%d processes were started in %.1f s\n", nodes, time.Since(c.began).Seconds())
	if err := c.converge(ctx); err != nil {
		return err
	}
	fmt.Printf("pairs with a route:    90%% after %.1f s, all after %.1f s\n", c.routes.most.Seconds(), c.routes.all.Seconds())
	fmt.Printf("pairs that are listed: 90%% after %.1f s, all after %.1f s\n", c.members.most.Seconds(), c.members.all.Seconds())
	fmt.Printf("CPU time until then:   %.1f s, of which %.1f s the seed's\n", c.cpu().Seconds(), rig.CPU(c.nodes[0].cmd.Process).Seconds())

	// The first of two equal spans has the last rumours and closing links in it.
	for _, span := range []string{"settling", "idle"} {
		before := c.cpu()
		select {
		case <-time.After(idle):
		case <-ctx.Done():
			return ctx.Err()
		}
		fmt.Printf("%-8s for %v: %.2f cores in all\n", span, idle, (c.cpu()-before).Seconds()/idle.Seconds())
	}
	for _, kind := range []string{"Rss", "Pss", "Anonymous", "VmHWM"} {
		var sizes []float64
		for _, n := range c.nodes {
			sizes = append(sizes, rig.Memory(n.cmd.Process, kind)/1e6)
		}
		fmt.Printf("%s of a process: median %.1f MB, most %.1f MB, the seed %.1f MB\n", kind, rig.Median(sizes), slices.Max(sizes), sizes[0])
	}
	return c.verify(ctx)
}

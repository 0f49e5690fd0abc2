// Relay measures relaying: a saturated ring with tiny buffers, a large message
// over a chain of slow links, and how long a stream stands still when its relay
// fails. Run it on a quiet machine:
//
//	go run ./bench/relay
//
// All but the ring need Linux, root, iproute2 and nftables.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"time"
)

func main() {
	serveAsAgent()
	rounds := flag.Int("rounds", 3, "runs of each measurement")
	megabits := flag.Int("mbit", 200, "the rate of the chain's links, in Mbit/s")
	flag.Parse()
	if *rounds < 1 || *megabits < 20 {
		fatal(errors.New("-rounds must be at least 1, and -mbit at least 20"))
	}
	reportRing(*rounds)
	reportNamespaces(*rounds, *megabits)
}

func fatal(err error) {
	fmt.Fprintln(os.Stderr, "bench/relay:", err)
	os.Exit(1)
}

func reportRing(rounds int) {
	fmt.Printf("A ring of %d in memory; each node sends %d MiB to each other, with %d KiB of credit a link and %d KiB more a relay\n",
		ringNodes, messages*messageBytes>>20, tinyCreditBytes>>10, tinyPoolBytes>>10)
	for _, buffers := range tinyBuffers {
		var peak int
		took := measure(rounds, func() time.Duration {
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
			defer cancel()
			r, err := runRing(ctx, buffers.cfg)
			if err != nil {
				fatal(err)
			}
			peak = max(peak, r.peakBytes)
			return r.took
		})
		fmt.Printf("  %-12s %v; the heap of all nodes grew by %d MiB at most\n", buffers.use, took, peak>>20)
	}
}

// times is sorted.
type times []time.Duration

func measure(rounds int, once func() time.Duration) times {
	var t times
	for range rounds {
		t = append(t, once())
	}
	slices.Sort(t)
	return t
}

func (t times) median() time.Duration { return (t[(len(t)-1)/2] + t[len(t)/2]) / 2 }

func (t times) String() string {
	return fmt.Sprintf("%.3f s (%.3f to %.3f)", t.median().Seconds(), t[0].Seconds(), t[len(t)-1].Seconds())
}

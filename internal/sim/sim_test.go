package sim

import (
	"crypto/sha256"
	"flag"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	first = flag.Uint64("seed", 0, "the first seed")
	seeds = flag.Uint64("seeds", defaultSeeds, "how many seeds to run")
	steps = flag.Bool("steps", false, "print every step of the first seed, and run no other")
)

const (
	defaultSeeds = 400
	maxFailures  = 10
)

// situations must each be reached by the default seeds, or they prove too little.
var situations = []string{
	"resend through a relay", "gap in a flow", "flow reset by its far end", "death witnessed", "firewall that rejects",
	"sender blocked", "message for a posted receive", "message received in place", "transfer", "state travelled on", "message waited for a holder", "message outlived its sender's leave",
	"messages undelivered", "leader failed", "holders on two sides", "weaker side dissolved", mailHolderReplaced, "space that may lose nothing",

	"cells moved", "copies handed on", "whole cut checked", "copy that did not fit", "disk failed", "job parked", "leave out of time",
	"recovery from memory", "recovery from disk", "recovery from the input", "driver crashed", "resumed job finished",
	"cell slowed", "cell slowed in a move", "cell slowed in a checkpoint",
	"checkpoint uploaded", "upload given up", "job suspended", "job paused", "driver away", "worker of two drivers of one job", "sends in the middle of a handler", "handlers chained",
	"crash beside a move", "crash of a worker in a move", "crash of a worker in a checkpoint", "crash of a worker in a recovery",
}

// The runs make much garbage beside a small heap, so collecting it seldom saves time.
func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(2 << 30)
	m.Run()
}

// runSeeds runs the seeds on all cores, for as long as failed returns true.
func runSeeds(failed func(seed uint64, err error) (goOn bool)) map[string]int {
	var (
		total = map[string]int{}
		taken atomic.Uint64
		mu    sync.Mutex
		wg    sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for n := taken.Add(1); n <= *seeds; n = taken.Add(1) {
				w := newScenario(*first+n-1, nil)
				err := w.play()
				mu.Lock()
				for situation := range w.reached {
					total[situation]++
				}
				if err != nil && !failed(w.seed, err) {
					taken.Store(*seeds)
				}
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	return total
}

func TestSeeds(t *testing.T) {
	if *steps {
		if err := newScenario(*first, os.Stdout).play(); err != nil {
			t.Fatal(err)
		}
		return
	}
	failures := 0
	reached := runSeeds(func(seed uint64, err error) bool {
		t.Errorf("%v\nreplay: go test ./internal/sim -run TestSeeds -steps -seed %d", err, seed)
		failures++
		return failures < maxFailures
	})
	for _, situation := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%6d seeds reached: %s", reached[situation], situation)
	}
	for _, situation := range situations {
		if reached[situation] == 0 && *seeds >= defaultSeeds && failures == 0 {
			t.Errorf("no seed reached: %s", situation)
		}
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	t.Parallel()
	digest := func(seed uint64) string {
		h := sha256.New()
		_ = newScenario(seed, h).play() // a failure, too, must replay
		return string(h.Sum(nil))
	}
	seen := map[string]bool{}
	for seed := *first; seed < *first+*seeds/20; seed++ {
		d := digest(seed)
		if d != digest(seed) {
			t.Errorf("two runs of seed %d differ", seed)
		}
		if seen[d] {
			t.Errorf("seed %d has the trace of another", seed)
		}
		seen[d] = true
	}
}

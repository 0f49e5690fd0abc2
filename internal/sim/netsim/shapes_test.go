package netsim

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"
)

var (
	nodesFlag = flag.Int("nodes", 0, "the size of the shapes and of the starved crowd (default: small)")
	seedFlag  = flag.Uint64("seed", 1, "the first seed")
	seedsFlag = flag.Uint64("seeds", 1, "how many seeds to run each shape with")

	raceDetector bool
)

func size(usual, small int) int {
	if testing.Short() || raceDetector {
		return small
	}
	return usual
}

var shapes = []struct {
	name string
	make func(nodes int, seed uint64) Shape
}{
	{"random", func(n int, seed uint64) Shape { return Random(n, 0.3, seed) }},
	{"clustered", func(n int, _ uint64) Shape { return Clustered(n, min(n/10, 10)) }},
	{"star", func(n int, _ uint64) Shape { return Star(n, 1) }},
	{"ring", func(n int, _ uint64) Shape { return Ring(n) }},
	{"chain", func(n int, _ uint64) Shape { return Chain(n) }},
}

// settle returns how long the cluster took.
func settle(tb testing.TB, s *Sim, limit time.Duration) time.Duration {
	tb.Helper()
	start := s.Now()
	if err := s.Settle(limit); err != nil {
		tb.Fatal(err)
	}
	return s.Now() - start
}

// started returns a cluster whose nodes have all joined within a second.
func started(tb testing.TB, cfg Config) *Sim {
	tb.Helper()
	s := New(cfg)
	s.Join(1, cfg.Shape.Nodes, time.Second)
	settle(tb, s, 2*time.Minute)
	return s
}

func degrees(s *Sim) (least int, mean float64, most int) {
	least = len(s.nodes)
	for i := range s.nodes {
		d := len(s.Neighbours(i))
		least, mean, most = min(least, d), mean+float64(d), max(most, d)
	}
	return least, mean / float64(len(s.nodes)), most
}

func meanHops(s *Sim) float64 {
	sum, n := 0, len(s.nodes)
	for a := range n {
		for b := range n {
			sum += s.Hops(a, b)
		}
	}
	return float64(sum) / float64(n*(n-1))
}

func TestShapes(t *testing.T) {
	nodes := cmp.Or(*nodesFlag, size(100, 30))
	for _, shape := range shapes {
		for seed := *seedFlag; seed < *seedFlag+*seedsFlag; seed++ {
			t.Run(fmt.Sprintf("%s/seed=%d", shape.name, seed), func(t *testing.T) {
				endure(t, Config{Shape: shape.make(nodes, seed), Seed: seed})
			})
		}
	}
}

// endure takes a cluster through a start, churn, a partition and deaths. Settle
// holds it to the network's connectivity and to shortest routes after each.
func endure(t *testing.T, cfg Config) {
	s, nodes := started(t, cfg), cfg.Shape.Nodes
	rng := rand.New(rand.NewPCG(cfg.Seed, 2))
	least, mean, most := degrees(s)
	t.Logf("start: %v; links a node %d to %d, mean %.1f; mean hops %.1f; entries a node %d",
		s.Now().Round(busyTick), least, most, mean, meanHops(s), s.Entries/nodes)
	if s.Splits > 0 {
		t.Errorf("pruning split the backbone %d times", s.Splits)
	}

	for range 20 {
		victim := rng.IntN(nodes)
		if neighbours := s.Neighbours(victim); len(neighbours) > 0 && rng.IntN(4) > 0 {
			s.Break(victim, neighbours[rng.IntN(len(neighbours))])
		} else {
			s.Partition(func(node int) int { return btoi(node == victim) })
		}
		s.Run(time.Duration(rng.IntN(300)) * time.Millisecond)
	}
	s.Heal()
	t.Log("churn:", settle(t, s, 2*time.Minute))

	// A side may hang together only by a pair that has never met, and that takes a
	// search through all members.
	const search = 50 * time.Minute
	s.Partition(func(node int) int { return btoi(node >= nodes/2) })
	t.Log("partition:", settle(t, s, search))
	s.Run(20 * time.Second)
	s.Heal()
	t.Log("healing:", settle(t, s, 2*time.Minute))

	s.Kill(0)
	for range 3 {
		s.Run(50 * time.Millisecond)
		s.Kill(rng.IntN(nodes))
	}
	t.Log("deaths:", settle(t, s, search))
}

func btoi(b bool) int {
	if b {
		return 1
	}
	return 0
}

func TestASeedReplaysItsRun(t *testing.T) {
	run := func() Stats {
		s := started(t, Config{Shape: Random(30, 0.3, 1), Seed: 7})
		s.Kill(0)
		s.Run(time.Minute)
		return s.Stats
	}
	if first, second := run(), run(); first != second {
		t.Errorf("%+v, and then %+v", first, second)
	}
}

func TestTuningSavesTwentyFoldOnADenseGraph(t *testing.T) {
	if raceDetector {
		t.Skip("the figure is for 200 nodes, which are slow under the race detector")
	}
	// With 0.7 for each direction, 91% of pairs can be linked.
	cfg := Config{Shape: Random(200, 0.7, 1), Seed: 1}
	s := started(t, cfg)
	s.Run(time.Minute) // for the last links to be found
	settle(t, s, time.Minute)
	plain, err := PlainDSDV(cfg, time.Second)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("tuned %d entries, plain %d: %.1f times fewer", s.Entries, plain, float64(plain)/float64(s.Entries))
	if plain < 20*s.Entries {
		t.Error("want at least 20 times fewer")
	}
}

// BenchmarkGrowth reports what a node sends and holds in its first minute.
func BenchmarkGrowth(b *testing.B) {
	for _, nodes := range []int{100, 200, 400, 1000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			for b.Loop() {
				before := liveHeap()
				s := started(b, Config{Shape: Open(nodes), Seed: *seedFlag})
				s.Run(time.Minute)
				s.nextHop = nil // the simulator's own
				perNode := func(total int, unit string) { b.ReportMetric(float64(total)/float64(nodes), unit) }
				perNode((liveHeap()-before)>>10, "KiB/node")
				perNode(s.Entries, "entries/node")
				perNode(s.Messages, "messages/node")
				perNode(s.Dials, "dials/node")
				perNode(s.Joined-s.Dropped, "links/node")
				b.ReportMetric(meanHops(s), "hops")
			}
		})
	}
}

func liveHeap() int {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

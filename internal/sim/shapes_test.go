package sim

import (
	"cmp"
	"flag"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/phx-grid/phx/routing"
)

var (
	nodesFlag  = flag.Int("nodes", 0, "the size of the shapes and of the starved crowd (default: small)")
	shapeSeeds = flag.Uint64("shapeseeds", 1, "how many seeds to run each shape with")
)

func size(usual, small int) int {
	if testing.Short() {
		return small
	}
	return usual
}

// simulate runs f on a network with no workload, on which only the founder has started.
func simulate(tb testing.TB, net network, f func(w *world)) {
	tb.Helper()
	net.seed, net.latency = cmp.Or(net.seed, *first+1), cmp.Or(net.latency, 5*time.Millisecond)
	w := newWorld(net)
	w.addNode()
	if err := w.try(func() { f(w) }); err != nil {
		tb.Fatal(err)
	}
}

// grow starts nodes evenly over a time, until the network is full.
func grow(w *world, over time.Duration) {
	for len(w.nodes) < w.size {
		w.addNode()
		w.pass(over / time.Duration(w.size-1))
	}
}

// startAll has all nodes join within a second, and lets the cluster settle.
func startAll(w *world) {
	grow(w, time.Second)
	w.settle(2 * time.Minute)
}

// timeToSettle returns how long the cluster took to settle.
func timeToSettle(w *world, limit time.Duration) time.Duration {
	start := w.now
	w.settle(limit)
	return w.now - start
}

func backboneLinks(n *node) []*link { return filter(n.links, (*link).inBackbone) }

func degrees(w *world) (least int, mean float64, most int) {
	least = len(w.nodes)
	for _, n := range w.nodes {
		d := len(backboneLinks(n))
		least, mean, most = min(least, d), mean+float64(d), max(most, d)
	}
	return least, mean / float64(len(w.nodes)), most
}

func meanHops(w *world) float64 {
	sum, n := 0, len(w.nodes)
	for _, a := range w.nodes {
		for _, b := range w.nodes {
			sum += a.hops(b)
		}
	}
	return float64(sum) / float64(n*(n-1))
}

func TestShapes(t *testing.T) {
	nodes := cmp.Or(*nodesFlag, size(100, 30))
	for seed := *first + 1; seed <= *first+*shapeSeeds; seed++ {
		for name, shape := range map[string]shape{
			"random": random(0.3, seed), "clustered": clustered(min(nodes/10, 10)), "star": star(1), "ring": ring, "chain": chain,
		} {
			t.Run(fmt.Sprintf("%s/seed=%d", name, seed), func(t *testing.T) {
				t.Parallel()
				simulate(t, network{seed: seed, shape: shape, size: nodes}, func(w *world) {
					if grow(w, time.Second); name == "ring" { // the last node closes it
						w.nodes[nodes-1].joinThrough(w.nodes[nodes-2])
					}
					endure(t, w)
				})
			})
		}
	}
}

// endure takes a cluster through a start, churn, a partition and crashes. After each,
// it must have the shortest routes between all nodes that the network can connect.
func endure(t *testing.T, w *world) {
	w.settle(2 * time.Minute)
	least, mean, most := degrees(w)
	t.Logf("start: %v; links a node %d to %d, mean %.1f; mean hops %.1f; entries a node %d",
		w.now.Round(routing.TickInterval), least, most, mean, meanHops(w), w.stats.entries/w.size)
	if w.stats.splits > 0 {
		t.Errorf("pruning split the backbone %d times", w.stats.splits)
	}

	for range 20 {
		victim := pick(w, w.nodes...)
		if links := backboneLinks(victim); len(links) > 0 && !w.oneIn(4) {
			pick(w, links...).cut(false)
		} else {
			w.reunite()
			w.separate(1, false, victim)
		}
		w.pass(w.upTo(300 * time.Millisecond))
	}
	w.reunite()
	t.Log("churn:", timeToSettle(w, 2*time.Minute))

	// A side may hang together only by a pair that has never met, and that takes a
	// search through all members.
	const search = 50 * time.Minute
	w.separate(1, false, w.nodes[w.size/2:]...)
	t.Log("partition:", timeToSettle(w, search))
	w.pass(20 * time.Second)
	w.await(time.Minute, w.pendingMembership)
	w.reunite()
	t.Log("healing:", timeToSettle(w, 2*time.Minute))

	w.nodes[0].end(false)
	for range 3 {
		w.pass(50 * time.Millisecond)
		pick(w, w.living...).end(false)
	}
	t.Log("crashes:", timeToSettle(w, search))
	w.await(time.Minute, w.pendingMembership)
}

func TestASeedReplaysItsTopology(t *testing.T) {
	var runs [2]stats
	for i := range runs {
		simulate(t, network{seed: 7, shape: random(0.3, 1), size: 30}, func(w *world) {
			startAll(w)
			w.nodes[0].end(false)
			w.pass(time.Minute)
			runs[i] = w.stats
		})
	}
	if runs[0] != runs[1] {
		t.Errorf("%+v, and then %+v", runs[0], runs[1])
	}
}

func TestTuningSavesTwentyFoldOnADenseGraph(t *testing.T) {
	t.Parallel()
	// With 0.7 for each direction, 91% of pairs can be linked.
	simulate(t, network{shape: random(0.7, 1), size: 200}, func(w *world) {
		startAll(w)
		w.pass(time.Minute) // for the last links to be found
		w.settle(time.Minute)

		plain := newWorld(w.network)
		checkPlainRoutes(t, plain.runPlainDSDV(time.Second))
		tuned := w.stats.entries
		t.Logf("tuned %d entries, plain %d: %.1f times fewer", tuned, plain.stats.entries, float64(plain.stats.entries)/float64(tuned))
		if plain.stats.entries < 20*tuned {
			t.Error("want at least 20 times fewer")
		}
	})
}

// checkPlainRoutes demands routes between all nodes, each one hop longer than the
// best neighbour's. Only the shortest routes are so.
func checkPlainRoutes(t *testing.T, nodes []*plainNode) {
	for _, n := range nodes {
		for _, dest := range without(nodes, n) {
			best := len(nodes)
			for _, next := range n.neighbours {
				best = min(best, next.hops[dest.index])
			}
			if got := n.hops[dest.index]; got != best+1 {
				t.Fatalf("plain DSDV has %d hops from %d to %d, want %d", got, n.index, dest.index, best+1)
			}
		}
	}
}

// BenchmarkGrowth reports what a node sends and holds in its first minute.
func BenchmarkGrowth(b *testing.B) {
	for _, nodes := range []int{100, 200, 400} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			for b.Loop() {
				before := liveHeap()
				simulate(b, network{shape: mesh, size: nodes}, func(w *world) {
					startAll(w)
					w.pass(time.Minute)
					w.events.Clear(false)
					for _, n := range w.nodes { // only routing's memory counts
						n.remotes, n.active, n.membership = nil, nil, membership{}
					}
					perNode := func(total int, unit string) { b.ReportMetric(float64(total)/float64(nodes), unit) }
					perNode((liveHeap()-before)>>10, "KiB/node")
					perNode(w.stats.entries, "entries/node")
					perNode(w.stats.messages, "messages/node")
					perNode(w.stats.dials, "dials/node")
					perNode(w.stats.joined-w.stats.dropped, "links/node")
					b.ReportMetric(meanHops(w), "hops")
				})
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

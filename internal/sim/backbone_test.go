package sim

import (
	"cmp"
	"testing"
	"time"
)

func TestASmallClusterIsAFullMesh(t *testing.T) {
	for nodes := 2; nodes <= 9; nodes++ {
		simulate(t, network{seed: uint64(nodes), shape: mesh, size: nodes}, func(w *world) {
			startAll(w)
			w.pass(time.Second)
			if least, _, _ := degrees(w); least != nodes-1 || w.stats.dropped > 0 {
				t.Errorf("among %d nodes, one has %d links, and %d were dropped", nodes, least, w.stats.dropped)
			}
		})
	}
}

func TestTwoNodesNeedNoTickToHaveRoutes(t *testing.T) {
	simulate(t, network{shape: star(1), size: 2}, func(w *world) {
		grow(w, 50*time.Millisecond)
		if a, b := w.nodes[0], w.nodes[1]; a.hops(b) != 1 || b.hops(a) != 1 {
			t.Error("no routes after 50 ms")
		}
	})
}

func TestAnOpenClusterIsBoundedWellMixedAndThenStill(t *testing.T) {
	t.Parallel()
	for _, over := range []time.Duration{0, time.Minute} {
		simulate(t, network{shape: mesh, size: size(120, 40)}, func(w *world) {
			grow(w, over)
			w.pass(5 * time.Second)
			w.settle(time.Second)
			least, mean, most := degrees(w)
			if least < 4 || mean < 6 || mean > 9 || most > 16 || meanHops(w) > 3.2 || w.stats.dropped > 0 {
				t.Errorf("joined over %v: %d to %d links, mean %.1f; %.1f hops; %+v", over, least, most, mean, meanHops(w), w.stats)
			}
			before := w.stats
			if w.pass(5 * time.Minute); w.stats != before {
				t.Errorf("an idle cluster went from %+v to %+v", before, w.stats)
			}
		})
	}
}

func TestAStarvedCrowdMakesNoStarOfItsSeed(t *testing.T) {
	t.Parallel()
	nodes := cmp.Or(*nodesFlag, size(120, 50))
	simulate(t, network{shape: mesh, size: nodes, latency: 500 * time.Millisecond, handshake: 2500 * time.Millisecond}, func(w *world) {
		grow(w, 0)
		peak := 0
		for range 200 {
			w.pass(100 * time.Millisecond)
			peak = max(peak, len(backboneLinks(w.nodes[0])))
		}
		t.Logf("the seed had up to %d links; %+v", peak, w.stats)
		if peak > 48 || w.stats.dials > 12*nodes {
			t.Errorf("the seed had up to %d links, after %d dials", peak, w.stats.dials)
		}
		w.pass(2 * time.Minute)
		w.settle(time.Minute)
		_, _, most := degrees(w)
		t.Logf("later, up to %d links; %+v", most, w.stats)
		if most > 24 || w.stats.splits > 0 || w.stats.dropped > 2*peak {
			t.Error("pruning left too many links, split the backbone or went round in circles")
		}
	})
}

func TestAJoinerThatReachesOnlyAFullSeedSoonHasRoutes(t *testing.T) {
	simulate(t, network{shape: star(1), size: 40}, func(w *world) {
		for len(w.nodes) < w.size {
			joiner := w.addNode()
			w.pass(400 * time.Millisecond)
			for _, other := range without(w.nodes, joiner) {
				if joiner.hops(other) == 0 || other.hops(joiner) == 0 {
					t.Fatalf("400 ms after its start, %v and %v lack a route", joiner, other)
				}
			}
			w.pass(100 * time.Millisecond)
		}
	})
}

func TestPruningKeepsTheLinksThatHoldSitesOn(t *testing.T) {
	t.Parallel()
	// Each site of six hangs on the founder, which all of its nodes can reach. So the
	// founder needs more links than it likes, but fewer than it first gets.
	const sites = 18
	shape := func(from, to, _ int) bool { return to == 0 || from > 0 && from%sites == to%sites }
	simulate(t, network{shape: shape, size: 1 + 6*sites, latency: 50 * time.Millisecond}, func(w *world) {
		startAll(w)
		w.pass(2 * time.Minute)
		w.settle(time.Minute)
		if links := len(backboneLinks(w.nodes[0])); links > w.size/2 || w.stats.dropped == 0 || w.stats.splits > 0 {
			t.Errorf("the founder has %d links; %+v", links, w.stats)
		}
	})
}

func TestALeafFindsASecondHub(t *testing.T) {
	simulate(t, network{shape: star(2), size: 30}, func(w *world) {
		startAll(w)
		w.pass(2 * time.Minute)
		if least, _, _ := degrees(w); least < 2 {
			t.Error("a node hangs by one link")
		}
	})
}

func TestAWalledInNodeDialsEverMoreRarely(t *testing.T) {
	t.Parallel()
	simulate(t, network{shape: star(1), size: size(100, 30)}, func(w *world) {
		startAll(w)
		w.pass(20 * time.Minute)
		before := w.stats.dials
		w.pass(10 * time.Minute)
		if perMinute := float64(w.stats.dials-before) / 10 / float64(w.size); perMinute > 3 {
			t.Errorf("a node still makes %.1f dials a minute", perMinute)
		}
	})
}

func TestTheDeadAreDialledForAnHour(t *testing.T) {
	simulate(t, network{shape: mesh, size: 20}, func(w *world) {
		startAll(w)
		w.nodes[5].end(false)
		w.pass(50 * time.Minute)
		before := w.stats.dials
		if w.pass(15 * time.Minute); w.stats.dials == before {
			t.Error("no dials late in the hour")
		}
		before = w.stats.dials
		if w.pass(time.Hour); w.stats.dials != before || w.nodes[0].policy.Knows(w.nodes[5].id) {
			t.Errorf("%d dials after the hour", w.stats.dials-before)
		}
	})
}

func TestABrokenOnlyLinkIsBackAtOnce(t *testing.T) {
	for name, shape := range map[string]shape{"chain": chain, "star": star(1)} {
		simulate(t, network{shape: shape, size: 30}, func(w *world) {
			startAll(w)
			w.pass(time.Minute)
			backboneLinks(w.nodes[20])[0].cut(false)
			if took := timeToSettle(w, time.Minute); took > 1500*time.Millisecond {
				t.Errorf("%s: all routes were back only after %v", name, took)
			}
		})
	}
}

package netsim

import (
	"cmp"
	"testing"
	"time"
)

func TestASmallClusterIsAFullMesh(t *testing.T) {
	for nodes := 2; nodes <= 9; nodes++ {
		s := started(t, Config{Shape: Open(nodes), Seed: uint64(nodes)})
		s.Run(time.Second)
		if least, _, _ := degrees(s); least != nodes-1 || s.Dropped > 0 {
			t.Errorf("among %d nodes, one has %d links, and %d were dropped", nodes, least, s.Dropped)
		}
	}
}

func TestTwoNodesNeedNoTickToHaveRoutes(t *testing.T) {
	s := New(Config{Shape: Star(2, 1)})
	s.Join(1, 2, 50*time.Millisecond)
	if s.Hops(0, 1) != 1 || s.Hops(1, 0) != 1 {
		t.Error("no routes after 50 ms")
	}
}

func TestAnOpenClusterIsBoundedWellMixedAndThenStill(t *testing.T) {
	nodes := size(120, 40)
	for _, over := range []time.Duration{0, time.Minute} {
		s := New(Config{Shape: Open(nodes), Seed: 1})
		s.Join(1, nodes, over)
		s.Run(5 * time.Second)
		settle(t, s, time.Second)
		least, mean, most := degrees(s)
		if least < 4 || mean < 6 || mean > 9 || most > 16 || meanHops(s) > 3.2 || s.Dropped > 0 {
			t.Errorf("joined over %v: %d to %d links, mean %.1f; %.1f hops; %d dropped", over, least, most, mean, meanHops(s), s.Dropped)
		}
		before := s.Stats
		if s.Run(5 * time.Minute); s.Stats != before {
			t.Errorf("an idle cluster went from %+v to %+v", before, s.Stats)
		}
	}
}

func TestAStarvedCrowdMakesNoStarOfItsSeed(t *testing.T) {
	nodes := cmp.Or(*nodesFlag, size(120, 50))
	s := New(Config{Shape: Open(nodes), Seed: 1, Delay: 500 * time.Millisecond, Handshake: 2500 * time.Millisecond})
	s.Join(1, nodes, 0)
	peak := 0
	for range 200 {
		s.Run(100 * time.Millisecond)
		peak = max(peak, len(s.Neighbours(0)))
	}
	t.Logf("the seed had up to %d links; %+v", peak, s.Stats)
	if peak > 48 || s.Dials > 12*nodes {
		t.Errorf("the seed had up to %d links, after %d dials", peak, s.Dials)
	}
	s.Run(2 * time.Minute)
	settle(t, s, time.Minute)
	_, _, most := degrees(s)
	t.Logf("later, up to %d links; %+v", most, s.Stats)
	if most > 24 || s.Splits > 0 || s.Dropped > 2*peak {
		t.Error("pruning left too many links, split the backbone or went round in circles")
	}
}

func TestAJoinerThatReachesOnlyAFullSeedSoonHasRoutes(t *testing.T) {
	const nodes = 40
	s := New(Config{Shape: Star(nodes, 1), Seed: 1})
	for joiner := 1; joiner < nodes; joiner++ {
		s.Join(joiner, joiner+1, 400*time.Millisecond)
		for other := range joiner {
			if s.Hops(joiner, other) == 0 || s.Hops(other, joiner) == 0 {
				t.Fatalf("400 ms after its start, %d and %d lack a route", joiner, other)
			}
		}
		s.Run(100 * time.Millisecond)
	}
}

func TestPruningKeepsTheLinksThatHoldSitesOn(t *testing.T) {
	// Each site of six hangs on the founder, which all of its nodes can reach. So the
	// founder needs more links than it likes, but fewer than it first gets.
	const sites = 18
	shape := Shape{1 + 6*sites, func(from, to int) bool { return to == 0 || from > 0 && from%sites == to%sites }, founder}
	s := started(t, Config{Shape: shape, Seed: 1, Delay: 50 * time.Millisecond})
	s.Run(2 * time.Minute)
	settle(t, s, time.Minute)
	if links := len(s.Neighbours(0)); links > shape.Nodes/2 || s.Dropped == 0 || s.Splits > 0 {
		t.Errorf("the founder has %d links; %+v", links, s.Stats)
	}
}

func TestALeafFindsASecondHub(t *testing.T) {
	const nodes = 30
	s := started(t, Config{Shape: Star(nodes, 2), Seed: 1})
	s.Run(2 * time.Minute)
	if least, _, _ := degrees(s); least < 2 {
		t.Error("a node hangs by one link")
	}
}

func TestAWalledInNodeDialsEverMoreRarely(t *testing.T) {
	nodes := size(100, 30)
	s := started(t, Config{Shape: Star(nodes, 1), Seed: 1})
	s.Run(20 * time.Minute)
	before := s.Dials
	s.Run(10 * time.Minute)
	if perMinute := float64(s.Dials-before) / 10 / float64(nodes); perMinute > 3 {
		t.Errorf("a node still makes %.1f dials a minute", perMinute)
	}
}

func TestTheDeadAreDialledForAnHour(t *testing.T) {
	s := started(t, Config{Shape: Open(20), Seed: 1})
	s.Kill(5)
	s.Run(50 * time.Minute)
	before := s.Dials
	if s.Run(15 * time.Minute); s.Dials == before {
		t.Error("no dials late in the hour")
	}
	before = s.Dials
	if s.Run(time.Hour); s.Dials != before || s.nodes[0].policy.Knows(s.nodes[5].id) {
		t.Errorf("%d dials after the hour", s.Dials-before)
	}
}

func TestABrokenOnlyLinkIsBackAtOnce(t *testing.T) {
	for name, shape := range map[string]Shape{"chain": Chain(30), "star": Star(30, 1)} {
		s := started(t, Config{Shape: shape, Seed: 1})
		s.Run(time.Minute)
		s.Break(20, s.Neighbours(20)[0])
		if took := settle(t, s, time.Minute); took > 1500*time.Millisecond {
			t.Errorf("%s: all routes were back only after %v", name, took)
		}
	}
}

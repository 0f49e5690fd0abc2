package distribution

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// measured runs the measuring of nodes whose sites are given. Probes take 5 ms within a site
// and 40 ms between two, and up to half as long again.
func measured(sites []int, fresh map[index]bool, rng *rand.Rand, t *testing.T) (c topology) {
	for s := range sites {
		c.nodes = append(c.nodes, index(s))
	}
	for round := 0; ; round++ {
		probes := c.probes(round, fresh, rng)
		if len(probes) == 0 {
			return c
		}
		measuring := map[index]bool{origin: true}
		for _, e := range probes {
			if measuring[e.to] || e.from == e.to {
				t.Fatalf("round %d has %v", round, probes)
			}
			measuring[e.to] = true
			delay := 5 * time.Millisecond
			if sites[e.from] != sites[e.to] {
				delay *= 8
			}
			c.samples = append(c.samples, sample{e, delay + time.Duration(rng.Int64N(int64(delay/2)))})
		}
	}
}

func TestAChainEntersEachSiteOnce(t *testing.T) {
	for name, test := range map[string]struct {
		nodes, sites int
		site         func(i int, rng *rand.Rand) int
		probesANode  float64
	}{
		"one site":           {150, 1, func(int, *rand.Rand) int { return 0 }, 1.1},
		"three by address":   {150, 3, func(i int, _ *rand.Rand) int { return i / 50 }, 1.2},
		"two alternate":      {13, 2, func(i int, _ *rand.Rand) int { return i % 2 }, 4},
		"two at random":      {150, 2, func(_ int, rng *rand.Rand) int { return rng.IntN(2) }, 3},
		"four at random":     {150, 4, func(_ int, rng *rand.Rand) int { return rng.IntN(4) }, 5},
		"the source far off": {20, 2, func(i int, _ *rand.Rand) int { return min(i, 1) }, 1.5},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(20) {
				rng := rand.New(rand.NewPCG(seed, 0))
				sites, fresh := make([]int, test.nodes), map[index]bool{}
				for i := range sites {
					sites[i], fresh[index(i)] = test.site(i, rng), i > 0
				}
				c := measured(sites, fresh, rng, t)
				last, crossings := origin, 0
				for _, e := range plan(c, nil, fresh) {
					if e.from != last || !fresh[e.to] {
						t.Fatalf("seed %d: %v does not carry the chain on from %d", seed, e, last)
					}
					if last, fresh[e.to] = e.to, false; sites[e.from] != sites[e.to] {
						crossings++
					}
				}
				if slices.ContainsFunc(c.nodes, func(s index) bool { return fresh[s] }) {
					t.Errorf("seed %d: a node was left out", seed)
				}
				if crossings != test.sites-1 || float64(len(c.samples)) > test.probesANode*float64(test.nodes) {
					t.Errorf("seed %d: %d crossings after %d probes", seed, crossings, len(c.samples))
				}
			}
		})
	}
}

func TestPlans(t *testing.T) {
	const near, far = time.Millisecond, 50 * time.Millisecond
	for name, test := range map[string]struct {
		samples []sample
		parents map[index]index
		fresh   map[index]bool
		want    []edge
	}{
		"with nothing measured, by address": {
			fresh: map[index]bool{1: true, 2: true, 3: true},
			want:  []edge{{0, 1}, {1, 2}, {2, 3}},
		},
		"a slow member goes last": {
			samples: []sample{{edge{0, 1}, far}, {edge{1, 2}, far}, {edge{2, 3}, near}, {edge{0, 3}, near}},
			fresh:   map[index]bool{1: true, 2: true, 3: true},
			want:    []edge{{0, 3}, {3, 2}, {2, 1}},
		},
		"a holder supplies its site": {
			samples: []sample{{edge{0, 1}, near}, {edge{1, 2}, far}, {edge{2, 3}, near}},
			fresh:   map[index]bool{1: true, 2: true},
			want:    []edge{{0, 1}, {3, 2}},
		},
		"a latecomer follows the last of its site": {
			samples: []sample{{edge{0, 1}, near}, {edge{1, 2}, far}, {edge{0, 3}, near}},
			parents: map[index]index{1: 0, 2: 1},
			fresh:   map[index]bool{3: true},
			want:    []edge{{1, 3}},
		},
	} {
		if got := plan(topology{[]index{0, 1, 2, 3}, test.samples}, test.parents, test.fresh); !slices.Equal(got, test.want) {
			t.Errorf("%s: %v, want %v", name, got, test.want)
		}
	}
}

func TestAProbeTellsRateAndDistanceAndSparesASlowLink(t *testing.T) {
	for _, test := range []struct {
		roundTrip time.Duration
		rate      float64
		mostBytes int64
	}{
		{100 * time.Microsecond, 1e8, 3 * maxProbeBytes},
		{80 * time.Millisecond, 1e8, 3 * maxProbeBytes},
		{100 * time.Microsecond, 1e5, maxProbeBytes / 4},
	} {
		took := func(n int64) time.Duration { return test.roundTrip + time.Duration(float64(n)/test.rate*1e9) }
		var spent int64
		got := measure(maxProbeBytes, func(n int64) time.Duration { spent += n; return took(n) })
		if want := took(maxProbeBytes); (got-want).Abs() > want/100 || spent > test.mostBytes {
			t.Errorf("%+v: %v after %d bytes, want %v", test, got, spent, want)
		}
	}
}

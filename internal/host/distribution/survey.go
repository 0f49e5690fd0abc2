package distribution

import (
	"cmp"
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"
)

// A survey finds out which nodes are near each other, without trying all pairs. It
// goes in rounds. In each, a node sends at most one probe and receives at most one,
// so probes compete only for links that many nodes share, as the file's bytes would.
//
// The first round measures between neighbours in the order of their addresses, which
// often is the order of their sites. Nodes that turn out to be near form a site. Later
// rounds measure only between sites, and so join those that are really one.
const (
	// A survey has spareRounds, and one more for each doubling of the nodes.
	spareRounds = 3
	maxBudget   = 2 * time.Second
	// maxTries is how often two sites are compared. A busy node can look far once.
	maxTries = 2
	// maxSpotChecks is also the most sites whose addresses may take turns.
	maxSpotChecks = 8
	// noise is a difference in delay that means nothing.
	noise = time.Millisecond
	// unreachable is the delay of a probe that has failed.
	unreachable = time.Hour
)

// seat is a node's place in one transfer.
type seat int

// origin is the seat of the source.
const origin seat = 0

// edge is a way for bytes to go.
type edge struct{ from, to seat }

// sample is the outcome of a probe. The delay is 0 within one host.
type sample struct {
	edge
	delay time.Duration
}

// chart is what is known of the network.
type chart struct {
	seats   []seat // in the order of their addresses
	samples []sample
}

// least returns the least delay between two hosts, or 0 if none is known.
func (c chart) least() (least time.Duration) {
	for _, s := range c.samples {
		if s.delay > 0 && s.delay < unreachable && (least == 0 || s.delay < least) {
			least = s.delay
		}
	}
	return least
}

// budget returns the time that is worth spending on rounds after the first: a quarter
// of what the file would take over one of the slower links.
func (c chart) budget(size int64) time.Duration {
	var delays []time.Duration
	for _, s := range c.samples {
		if s.delay > 0 {
			delays = append(delays, s.delay)
		}
	}
	if len(delays) == 0 {
		return 0
	}
	slices.Sort(delays)
	transfer := float64(delays[len(delays)*3/4]) * float64(size/probeBytes(size))
	return time.Duration(min(transfer/4, float64(maxBudget)))
}

// sites maps each seat to one that stands for its site.
func (c chart) sites() map[seat]seat {
	site := map[seat]seat{}
	for _, s := range c.seats {
		site[s] = s
	}
	find := func(s seat) seat {
		for site[s] != s {
			site[s] = site[site[s]]
			s = site[s]
		}
		return s
	}
	near := 2*c.least() + noise
	for _, s := range c.samples {
		if s.delay <= near {
			site[find(s.to)] = find(s.from)
		}
	}
	for _, s := range c.seats {
		site[s] = find(s)
	}
	return site
}

// probes returns the edges to measure in a round, which counts from 0, in order to
// place the fresh seats. None means that the survey is over.
func (c chart) probes(round int, fresh map[seat]bool, rng *rand.Rand) []edge {
	if round == 0 {
		return c.neighbours(fresh)
	}
	if checks := c.spotChecks(fresh); round == 1 && len(checks) > 0 && c.least() > noise {
		return checks
	}
	if round >= spareRounds+bits.Len(uint(len(c.seats))) {
		return nil
	}
	site := c.sites()
	shuffled := slices.Clone(c.seats)
	rng.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })

	// One seat measures for each site, a fresh one if it has any.
	speakers, size := map[seat]seat{}, map[seat]int{}
	for _, s := range shuffled {
		if other, ok := speakers[site[s]]; !ok || fresh[s] && !fresh[other] {
			speakers[site[s]] = s
		}
		size[site[s]]++
	}

	tries := map[edge]int{}
	try := func(e edge) {
		tries[edge{site[e.from], site[e.to]}]++
		tries[edge{site[e.to], site[e.from]}]++
	}
	for _, s := range c.samples {
		try(s.edge)
	}
	// Large sites are tried first: most of the small ones are parts of those.
	idle := slices.SortedStableFunc(slices.Values(shuffled), func(a, b seat) int { return size[site[b]] - size[site[a]] })
	var probes []edge
	for _, to := range shuffled {
		if to == origin || speakers[site[to]] != to {
			continue
		}
		cost := func(from seat) int {
			if site[from] == site[to] || !fresh[from] && !fresh[to] {
				return maxTries
			}
			return tries[edge{site[from], site[to]}]
		}
		from := slices.MinFunc(idle, func(a, b seat) int { return cmp.Compare(cost(a), cost(b)) })
		if cost(from) < maxTries {
			probes = append(probes, edge{from, to})
			try(edge{from, to})
			idle = slices.DeleteFunc(idle, func(s seat) bool { return s == from })
		}
	}
	return probes
}

// spotChecks pair seats that are 2, 3, 4 ... places apart. If every neighbour is in another
// site, the first round has seen nothing near, and has taken the least far for near.
func (c chart) spotChecks(fresh map[seat]bool) (edges []edge) {
	for i := 0; i < maxSpotChecks && 2*i+2 < len(c.seats); i++ {
		e := edge{c.seats[i], c.seats[2*i+2]}
		if e.to == origin {
			e = edge{e.to, e.from}
		}
		if (fresh[e.from] || fresh[e.to]) && !slices.ContainsFunc(edges, func(other edge) bool { return other.to == e.to }) {
			edges = append(edges, e)
		}
	}
	return edges
}

// neighbours returns the edges between adjacent seats of which one is fresh. They lead
// away from the origin, which takes no orders and so cannot measure.
func (c chart) neighbours(fresh map[seat]bool) (edges []edge) {
	middle := slices.Index(c.seats, origin)
	for i := 1; i < len(c.seats); i++ {
		e := edge{c.seats[i-1], c.seats[i]}
		if i <= middle {
			e = edge{e.to, e.from}
		}
		if fresh[e.from] || fresh[e.to] {
			edges = append(edges, e)
		}
	}
	return edges
}

// within returns the chart of some seats only.
func within(seats []seat, samples []sample) chart {
	in := map[seat]bool{}
	for _, s := range seats {
		in[s] = true
	}
	return chart{seats, slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return !in[s.from] || !in[s.to] })}
}

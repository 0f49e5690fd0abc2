package spread

import (
	"cmp"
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
	maxRounds = 8
	// maxTries is how often two sites are compared. A busy node can look far once.
	maxTries = 2
	// spotChecks is how many nodes try random partners if the first round has found
	// all alike, as it also does when every neighbour is in another site.
	spotChecks = 12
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
		return path(c.seats, fresh)
	}
	if round == maxRounds {
		return nil
	}
	site := c.sites()
	shuffled := slices.Clone(c.seats)
	rng.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })

	// One seat speaks for each site. A site is fresh if its speaker is.
	speakers := map[seat]seat{}
	for _, s := range shuffled {
		if other, ok := speakers[site[s]]; !ok || fresh[s] && !fresh[other] {
			speakers[site[s]] = s
		}
	}
	if len(speakers) == 1 && round == 1 && len(c.seats) > 2 && c.least() > noise {
		return path(shuffled[:min(len(shuffled), spotChecks)], fresh)
	}
	shuffled = slices.DeleteFunc(shuffled, func(s seat) bool { return speakers[site[s]] != s })

	tries := map[edge]int{}
	for _, s := range c.samples {
		tries[edge{site[s.from], site[s.to]}]++
		tries[edge{site[s.to], site[s.from]}]++
	}
	var probes []edge
	idle := slices.Clone(shuffled) // those that send no probe yet
	for _, to := range shuffled {
		cost := func(from seat) int {
			if from == to || !fresh[from] && !fresh[to] || slices.Contains(probes, edge{to, from}) {
				return maxTries
			}
			return tries[edge{site[from], site[to]}]
		}
		if to == origin || len(idle) == 0 {
			continue
		}
		from := slices.MinFunc(idle, func(a, b seat) int { return cmp.Compare(cost(a), cost(b)) })
		if cost(from) < maxTries {
			probes = append(probes, edge{from, to})
			idle = slices.DeleteFunc(idle, func(s seat) bool { return s == from })
		}
	}
	return probes
}

// path returns the edges between neighbours in a row of which one is fresh. They
// lead away from the origin, which takes no orders and so cannot measure.
func path(row []seat, fresh map[seat]bool) (edges []edge) {
	middle := slices.Index(row, origin)
	for i := 1; i < len(row); i++ {
		e := edge{row[i-1], row[i]}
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

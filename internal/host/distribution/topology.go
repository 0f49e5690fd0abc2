package distribution

import (
	"cmp"
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"
)

// The tracker finds out which nodes are near each other without trying all pairs. It
// measures in rounds. In each, a node sends at most one probe and receives at most one, so
// probes compete only for links that many nodes share, as the file's bytes would.
//
// The first round measures between neighbours in the order of their addresses, which
// often is the order of their sites. Nodes that turn out to be near form a site. Later
// rounds measure only between sites, and so join those that are really one.
const (
	// There are spareRounds, and one more for each doubling of the nodes.
	spareRounds = 3
	maxBudget   = 2 * time.Second
	// maxTries is how often two sites are compared. A busy node can look far once.
	maxTries = 2
	// maxSpotChecks bounds the second round. It finds up to that many sites whose
	// addresses alternate.
	maxSpotChecks = 8
	// noise is a difference in delay that means nothing.
	noise = time.Millisecond
	// unreachable is the delay of a probe that has failed.
	unreachable = time.Hour
)

// index identifies a node within one transfer.
type index int

// origin is the index of the source.
const origin index = 0

// edge is a way for bytes to go.
type edge struct{ from, to index }

// sample is the outcome of a probe. The delay is 0 within one host.
type sample struct {
	edge
	delay time.Duration
}

// topology is what is known of the network.
type topology struct {
	nodes   []index // in the order of their addresses
	samples []sample
}

// least returns the least delay between two hosts, or 0 if none is known.
func (c topology) least() (least time.Duration) {
	for _, s := range c.samples {
		if s.delay > 0 && s.delay < unreachable && (least == 0 || s.delay < least) {
			least = s.delay
		}
	}
	return least
}

// budget returns the time that is worth spending on rounds after the first: a quarter
// of what the file would take over one of the slower links.
func (c topology) budget(size int64) time.Duration {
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

// sites maps each node to one that stands for its site.
func (c topology) sites() map[index]index {
	site := map[index]index{}
	for _, s := range c.nodes {
		site[s] = s
	}
	find := func(s index) index {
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
	for _, s := range c.nodes {
		site[s] = find(s)
	}
	return site
}

// probes returns the edges to measure in a round, which counts from 0. fresh has the nodes
// that still need a parent. No edges mean that the measuring is over.
func (c topology) probes(round int, fresh map[index]bool, rng *rand.Rand) []edge {
	if round == 0 {
		return c.neighbours(fresh)
	}
	if checks := c.spotChecks(fresh); round == 1 && len(checks) > 0 && c.least() > noise {
		return checks
	}
	if round >= spareRounds+bits.Len(uint(len(c.nodes))) {
		return nil
	}
	site := c.sites()
	shuffled := slices.Clone(c.nodes)
	rng.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })

	// One node measures for each site, a fresh one if it has any.
	representative, size := map[index]index{}, map[index]int{}
	for _, s := range shuffled {
		if other, ok := representative[site[s]]; !ok || fresh[s] && !fresh[other] {
			representative[site[s]] = s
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
	idle := slices.SortedStableFunc(slices.Values(shuffled), func(a, b index) int { return size[site[b]] - size[site[a]] })
	var probes []edge
	for _, to := range shuffled {
		if to == origin || representative[site[to]] != to {
			continue
		}
		cost := func(from index) int {
			if site[from] == site[to] || !fresh[from] && !fresh[to] {
				return maxTries
			}
			return tries[edge{site[from], site[to]}]
		}
		from := slices.MinFunc(idle, func(a, b index) int { return cmp.Compare(cost(a), cost(b)) })
		if cost(from) < maxTries {
			probes = append(probes, edge{from, to})
			try(edge{from, to})
			idle = slices.DeleteFunc(idle, func(s index) bool { return s == from })
		}
	}
	return probes
}

// spotChecks pairs nodes that are 2, 3, 4 ... places apart. If addresses alternate between
// sites, the first round has measured only long delays, and would take the shortest of
// those for one within a site.
func (c topology) spotChecks(fresh map[index]bool) (edges []edge) {
	for i := 0; i < maxSpotChecks && 2*i+2 < len(c.nodes); i++ {
		e := edge{c.nodes[i], c.nodes[2*i+2]}
		if e.to == origin {
			e = edge{e.to, e.from}
		}
		if (fresh[e.from] || fresh[e.to]) && !slices.ContainsFunc(edges, func(other edge) bool { return other.to == e.to }) {
			edges = append(edges, e)
		}
	}
	return edges
}

// neighbours returns the edges between adjacent nodes of which one is fresh. They lead
// away from the origin, which takes no orders and so cannot measure.
func (c topology) neighbours(fresh map[index]bool) (edges []edge) {
	middle := slices.Index(c.nodes, origin)
	for i := 1; i < len(c.nodes); i++ {
		e := edge{c.nodes[i-1], c.nodes[i]}
		if i <= middle {
			e = edge{e.to, e.from}
		}
		if fresh[e.from] || fresh[e.to] {
			edges = append(edges, e)
		}
	}
	return edges
}

// plan returns an edge into each fresh node, in an order in which bytes could flow.
// The other nodes have the file, or get it by the edges of parents, which stay.
//
// Nodes are taken as Prim's algorithm takes them, the nearest to any taken one
// first. That order finishes a site before it goes to the next, so a chain in that
// order enters each site once. Where the spanning tree would branch, and a node
// would have to send two copies, the chain goes on from its end instead.
func plan(c topology, parents map[index]index, fresh map[index]bool) (edges []edge) {
	around := map[index][]sample{}
	for _, s := range c.samples {
		around[s.from] = append(around[s.from], s)
		around[s.to] = append(around[s.to], sample{edge{s.to, s.from}, s.delay})
	}
	// A node that nobody has measured goes last, behind the origin's chain.
	nearest := map[index]sample{}
	var open []index
	for _, s := range c.nodes {
		if fresh[s] {
			nearest[s] = sample{edge{origin, s}, time.Duration(1<<63 - 1)}
			open = append(open, s)
		}
	}
	take := func(s index) {
		for _, next := range around[s] {
			if old, ok := nearest[next.to]; ok && next.delay < old.delay {
				nearest[next.to] = next
			}
		}
	}

	chain := c.ends(parents, fresh) // a chain is named after the node that it hangs from
	last := map[index]index{}
	for _, s := range c.nodes {
		if !fresh[s] {
			last[chain[s]] = chain[s]
			take(s)
		}
	}
	for len(open) > 0 {
		s := slices.MinFunc(open, func(a, b index) int { return cmp.Compare(nearest[a].delay, nearest[b].delay) })
		open = slices.DeleteFunc(open, func(other index) bool { return other == s })
		chain[s] = chain[nearest[s].from]
		edges = append(edges, edge{last[chain[s]], s})
		last[chain[s]] = s
		take(s)
	}
	return edges
}

// ends maps each node that is not fresh to the last of its chain within its site.
// That is where a latecomer slows nobody down.
func (c topology) ends(parents map[index]index, fresh map[index]bool) map[index]index {
	site := c.sites()
	child := map[index]index{}
	for _, s := range c.nodes {
		if parent, ok := parents[s]; ok && site[parent] == site[s] {
			child[parent] = s
		}
	}
	ends := map[index]index{}
	for _, s := range c.nodes {
		if !fresh[s] {
			end := s
			for next, ok := child[end]; ok; next, ok = child[end] {
				end = next
			}
			ends[s] = end
		}
	}
	return ends
}

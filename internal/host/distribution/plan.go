package distribution

import (
	"cmp"
	"slices"
	"time"
)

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

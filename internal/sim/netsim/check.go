package netsim

import (
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

// mirror records a changed next hop, and reports whether there is one. Any new loop
// must pass through it, so following it finds every loop at the step that makes it.
func (s *Sim) mirror(n *node, dest peer.ID) (routed bool) {
	next := s.nextHop[indexOf(dest)]
	route, routed := n.table.Lookup(dest)
	if next[n.index] = noHop; !routed {
		return false
	}
	next[n.index] = int32(indexOf(route.NextHop))
	for at := next[n.index]; at != noHop && s.loop == nil; at = next[at] {
		if int(at) == n.index {
			s.loop = fmt.Errorf("at %v, the route from %d to %d loops", s.now, n.index, indexOf(dest))
		}
	}
	return true
}

func (s *Sim) checkRelease(a, b *node) {
	if search(s.backbone(), a.index)[b.index] < 0 {
		s.Splits++
	}
}

// Settle runs until the tables are quiet and the backbone joins all nodes that the
// network could. It fails if that takes longer than limit, if there has ever been a
// loop, or if the routes then differ from a breadth-first search of the backbone.
func (s *Sim) Settle(limit time.Duration) error {
	parts := countParts(s.network())
	for end := s.now + limit; s.loop == nil; s.Run(busyTick) {
		quiet := s.quiet()
		if quiet && countParts(s.backbone()) == parts {
			return s.checkRoutes()
		}
		if s.now > end {
			return fmt.Errorf("after %v the backbone has %d parts and the network %d (quiet: %t)",
				limit, countParts(s.backbone()), parts, quiet)
		}
	}
	return s.loop
}

func (s *Sim) quiet() bool {
	return s.underWay == 0 && !slices.ContainsFunc(s.nodes, func(n *node) bool { return n.alive && n.table.Busy() })
}

func (s *Sim) checkRoutes() error {
	g := s.backbone()
	for dest := range s.nodes {
		hops := search(g, dest)
		for from, n := range s.nodes {
			if !n.alive || from == dest {
				continue
			}
			got, want := s.Hops(from, dest), max(hops[from], 0)
			next := int(s.nextHop[dest][from])
			if got != want || got > 0 && (hops[next] != want-1 || !slices.Contains(g[from], next)) {
				return fmt.Errorf("the route from %d to %d has %d hops by way of %d, but a search finds %d", from, dest, got, next, want)
			}
		}
	}
	return nil
}

// graph holds each node's neighbours.
type graph [][]int

func (s *Sim) backbone() graph {
	g := make(graph, len(s.nodes))
	for i := range g {
		g[i] = s.Neighbours(i)
	}
	return g
}

func (s *Sim) network() graph {
	g := make(graph, len(s.nodes))
	for _, a := range s.nodes {
		for _, b := range s.nodes {
			if a != b && (s.permits(a, b) || s.permits(b, a)) {
				g[a.index] = append(g[a.index], b.index)
			}
		}
	}
	return g
}

// search returns each node's distance from one, or -1.
func search(g graph, from int) []int {
	hops := slices.Repeat([]int{-1}, len(g))
	g.spread(from, hops)
	return hops
}

func countParts(g graph) (parts int) {
	hops := slices.Repeat([]int{-1}, len(g))
	for from := range g {
		if hops[from] < 0 {
			parts++
			g.spread(from, hops)
		}
	}
	return parts
}

func (g graph) spread(from int, hops []int) {
	hops[from] = 0
	for queue := []int{from}; len(queue) > 0; queue = queue[1:] {
		for _, next := range g[queue[0]] {
			if hops[next] < 0 {
				hops[next] = hops[queue[0]] + 1
				queue = append(queue, next)
			}
		}
	}
}

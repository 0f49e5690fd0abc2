package sim

import (
	"fmt"
	"slices"
	"time"
)

// stats counts what all nodes together have done for routing.
type stats struct {
	messages int // of the routing tables
	entries  int // the updates and requests in those
	dials    int
	// joined and dropped count the ends of backbone links.
	joined, dropped int
	// splits counts the links that were pruned with no other path between their ends.
	splits int
}

// checkLoop follows a next hop that has just changed. Any new loop must pass
// through it, so this finds every loop at the step that makes it.
func (r *remote) checkLoop() {
	for at := r.nextHop; at != nil; at = at.remote(r.far).nextHop {
		if at == r.near {
			at.world.violate(soundRoutes, "the route from %v to %v loops", r.near, r.far)
		}
	}
}

// settle lets time pass until routing is quiet, and every two nodes that may be linked
// have a route. Whenever routing is quiet, the routes must be the shortest.
func (w *world) settle(limit time.Duration) {
	var checked stats
	w.await(limit, func() string {
		if w.underWay > 0 || slices.ContainsFunc(w.living, func(n *node) bool { return n.table.Busy() }) {
			return "routing is not quiet"
		}
		if w.stats.messages != checked.messages || w.stats.dropped != checked.dropped {
			checked = w.stats
			w.checkRoutes()
		}
		return w.pendingRoute()
	})
}

// pendingRoute names two nodes that may be linked, and have yet to find each other.
func (w *world) pendingRoute() string {
	for _, a := range w.living {
		for _, b := range w.living {
			if a != b && a.remote(b).nextHop == nil && w.permits(a, b) {
				return fmt.Sprintf("%v may dial %v, and has no route to it", a, b)
			}
		}
	}
	return ""
}

// checkRoutes compares every route with a breadth-first search of the backbone.
func (w *world) checkRoutes() {
	for _, dest := range w.nodes {
		want := distances(dest)
		for _, n := range without(w.living, dest) {
			got, next := n.hops(dest), n.remote(dest).nextHop
			if got != max(want[n.index], 0) || got > 0 && (want[next.index] != got-1 || !n.remote(next).link.inBackbone()) {
				w.violate(soundRoutes, "%v has %d hops to %v by way of %v, but a search finds %d", n, got, dest, next, want[n.index])
			}
		}
	}
}

// pendingMembership names a node whose members are not just those that it has a
// route to, or whose messages are still under way. It returns "" if there is none.
func (w *world) pendingMembership() string {
	for _, n := range w.living {
		for _, other := range without(w.nodes, n) {
			if r := n.remote(other); r.busy() || r.touched || len(r.held) > 0 || r.present != (r.via != nil) || r.present && other.dead {
				return fmt.Sprintf("%v and %v have not settled", n, other)
			}
		}
	}
	return ""
}

// hops returns the length of a route, or 0 if there is none.
func (n *node) hops(to *node) int {
	route, _ := n.table.Lookup(to.id)
	return route.Hops
}

func (l *link) inBackbone() bool { return !l.broken && l.joined && l.back.joined }

// distances returns, by index, how many backbone links each node is from one, or -1.
func distances(from *node) []int {
	hops := slices.Repeat([]int{-1}, len(from.world.nodes))
	hops[from.index] = 0
	for queue := []*node{from}; len(queue) > 0; queue = queue[1:] {
		for _, l := range queue[0].links {
			if l.inBackbone() && hops[l.to.index] < 0 {
				hops[l.to.index], queue = hops[l.from.index]+1, append(queue, l.to)
			}
		}
	}
	return hops
}

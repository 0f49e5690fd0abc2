package launch

import (
	"context"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/cond"
)

const (
	// settleTime is how long nodes have to link up without the relay. An attempt
	// at a link, with its hole punch, takes 4 s.
	settleTime = 6 * time.Second
	pollPause  = 100 * time.Millisecond
)

// cluster stands for all the members that were there before the launch. No node
// has this name.
const cluster = ""

// groups tells which nodes reach each other without the relay. It is a union-find forest,
// which maps a name to its parent.
type groups map[string]string

func (g groups) of(name string) string {
	above, ok := g[name]
	if !ok {
		return name
	}
	g[name] = g.of(above)
	return g[name]
}

func (g groups) join(a, b string) {
	if a, b = g.of(a), g.of(b); a != b {
		g[a] = b
	}
}

// isolated returns the nodes that cannot do without the relay, because they are outside
// the cluster's group. With a seed, that is the seed's group. Otherwise it is the largest,
// and among equals one that this machine reaches. A single node that this machine does not
// reach is no cluster.
func (g groups) isolated(nodes []*node, seeded bool) []*node {
	main := g.of(cluster)
	if !seeded {
		size, reached := map[string]int{}, map[string]int{}
		for _, n := range nodes {
			size[g.of(n.Name)]++
			if n.direct != "" {
				reached[g.of(n.Name)] = 1
			}
		}
		best := 2
		for _, n := range nodes {
			if group := g.of(n.Name); 2*size[group]+reached[group] > best {
				main, best = group, 2*size[group]+reached[group]
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return g.of(n.Name) == main })
}

// findIsolated asks the nodes for their links until none is isolated, or the last to join
// has had settleTime. It returns those that are still isolated.
func (l *Launch) findIsolated(ctx context.Context, nodes []*node) []*node {
	var deadline time.Time
	for _, n := range nodes {
		if settled := n.joined.Add(settleTime); settled.After(deadline) {
			deadline = settled
		}
	}
	g := groups{}
	for asking := nodes; ; {
		last := time.Now().After(deadline)
		neighbours := cond.MapLimit(asking, l.cfg.Parallel, func(n *node) []string { return l.neighboursOf(ctx, n) })
		vertices := l.vertices()
		for i, n := range asking {
			for _, name := range neighbours[i] {
				if vertex, counts := vertices[name]; counts {
					g.join(n.Name, vertex)
				}
			}
		}
		if asking = g.isolated(nodes, len(l.cfg.Seeds) > 0); len(asking) == 0 || last {
			return asking
		}
		if cond.Sleep(ctx, pollPause*time.Duration(1+len(asking)/4)) != nil {
			return asking
		}
	}
}

// vertices maps the names of the members whose links count to what they are in
// [groups]. The relay does not count. A shipped program has its node's name.
func (l *Launch) vertices() map[string]string {
	vertices := map[string]string{}
	for _, m := range l.cfg.Members() {
		if len(l.cfg.Seeds) > 0 && m.Name != l.cfg.RelayName {
			vertices[m.Name] = cluster
		}
	}
	for _, n := range l.nodes {
		vertices[n.Name] = n.Name
	}
	return vertices
}

// neighboursOf returns the names of those that a node has links to.
func (l *Launch) neighboursOf(ctx context.Context, n *node) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, l.cfg.Timeout)
	defer cancel()
	// One that does not answer has none. If it has ended, that is found out at its release.
	table, _ := control.Client{Seeds: []string{n.Addr}, Token: l.cfg.Token, Network: n.session}.Routes(ctx)
	for _, r := range table.Routes {
		if r.Hops != nil && *r.Hops == 1 {
			names = append(names, r.Name)
		}
	}
	return names
}

package backbone

import (
	"cmp"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

const (
	// steadyTime is how long the way to the root must have stood before a link is
	// given up. By then the nodes around agree on the root, and releases that were
	// judged by an earlier tree have ended.
	steadyTime = 2 * time.Second
	// A closed link has many destinations raise their sequence numbers, and each
	// number reaches every node. So links go in batches, which share those numbers,
	// and the time between batches grows with the cluster.
	pruneBatch     = 32
	prunePerMember = 50 * time.Millisecond
	// maxPruneBackoff bounds the wait before a peer that refused is asked again.
	maxPruneBackoff = 5 * time.Minute
)

// pruning sheds excess links. The root is the lowest identity that has a route.
// Order the nodes by their hops to it, and then by identity: as long as each keeps
// a link to a node that comes before it, all are connected to the root.
type pruning struct {
	root     peer.ID
	rootLost bool // and its successor has yet to be found
	steadyAt time.Duration
	next     time.Duration
}

func (p *Policy) watchRoot(id peer.ID, routed bool) {
	r := &p.pruning
	if id == r.root || routed && id.Compare(r.root) < 0 {
		r.root, r.rootLost, r.steadyAt = id, !routed, p.now+steadyTime
		p.markChanged()
	}
}

// canRelease reports whether this end can do without a backbone link.
func (p *Policy) canRelease(l *link) bool {
	r := &p.pruning
	if p.count(joined) <= ownLinks || r.rootLost || p.now < r.steadyAt {
		return false
	}
	route, _ := p.table.Lookup(r.root)
	return r.root == p.self || slices.ContainsFunc(p.links, func(other *link) bool {
		if other == l || other.state != joined {
			return false
		}
		hops, ok := p.table.Offer(other.id, r.root)
		return ok && (hops < route.Hops || hops == route.Hops && other.id.Compare(p.self) < 0)
	})
}

func (p *Policy) prune() {
	r := &p.pruning
	if r.rootLost {
		r.root, r.rootLost = p.self, false
		for id := range p.table.Reachable() {
			if id.Compare(r.root) < 0 {
				r.root = id
			}
		}
	}
	if p.degree <= excessLinks || !p.reached(max(r.next, r.steadyAt, p.lastGain+routeGrace)) {
		return
	}
	r.next = p.now + p.jitter(2*steadyTime+time.Duration(len(p.routed))*prunePerMember)
	p.reached(r.next)

	// Those that have refused least come first, so that all get their turn.
	links := slices.Clone(p.links)
	slices.SortStableFunc(links, func(a, b *link) int { return cmp.Compare(a.refusals, b.refusals) })
	excess := min(p.count(joined)-excessLinks, pruneBatch)
	for _, l := range links {
		if excess > 0 && l.state == joined && p.now >= l.since+min(steadyTime<<l.refusals, maxPruneBackoff) && p.canRelease(l) {
			excess--
			l.state = releasing
			p.send(l, release)
		}
	}
}

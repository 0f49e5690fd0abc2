package backbone

import (
	"time"

	"github.com/phx-grid/phx/internal/peer"
)

const (
	// steadyTime is how long the way to the root must have stood before a link is
	// given up. By then the nodes around agree on the root, and releases that were
	// judged by an earlier tree have ended.
	steadyTime = 2 * time.Second
	// pruneInterval is the time between a node's requests to be released.
	pruneInterval = time.Second
	// maxPruneBackoff bounds the wait before a peer that refused is asked again.
	maxPruneBackoff = 5 * time.Minute
)

// pruning sheds excess links. The next hops towards the root, the lowest identity
// that has a route, form a spanning tree, and no link of that tree is given up.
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
		p.stir()
	}
}

// spares reports whether this end can do without a backbone link.
func (p *Policy) spares(l *link) bool {
	r := &p.pruning
	if p.degree <= ownLinks || r.rootLost || p.now < r.steadyAt || p.count(releasing) > 0 {
		return false
	}
	return l.id != p.towardsRoot()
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
	parent := p.towardsRoot()
	var choice *link
	for _, l := range p.links {
		if l.state == joined && (choice == nil || l.refusals <= choice.refusals) &&
			p.reached(l.since+min(steadyTime<<l.refusals, maxPruneBackoff)) && l.id != parent {
			choice = l
		}
	}
	if choice != nil && p.spares(choice) {
		choice.state, r.next = releasing, p.now+pruneInterval
		p.send(choice, release)
	}
}

func (p *Policy) towardsRoot() peer.ID {
	route, _ := p.table.Lookup(p.pruning.root)
	return route.NextHop
}

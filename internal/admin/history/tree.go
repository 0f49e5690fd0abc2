package history

import (
	"math/bits"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
)

// The keepers of the history form a tree, and the other nodes are its leaves. Each node
// picks its own parent: the keeper whose ID begins most like its own, and of several the
// lowest. A keeper picks only among lower IDs, so there is no cycle even while the members
// disagree, and the lowest is the root. As IDs are random, the tree has a depth and a
// degree of about log₂ n, and a join changes only a few of its edges.

// fitness ranks the members as keepers. All that have the highest are keepers, unless that is 0.
func (m member) fitness() int {
	switch {
	case m.state != discovery.Alive || m.role == discovery.Child:
		return 0
	case m.role == discovery.Guest:
		return 1
	}
	return 2
}

// placeInTree picks the node's parent.
func (r *Replica) placeInTree(now time.Time) {
	best := max(1, r.self.fitness())
	for _, m := range r.members {
		best = max(best, m.fitness())
	}
	keeper := r.self.fitness() == best
	if keeper {
		r.WantCopy(now)
	}
	r.treeStale = false
	// A leaf has nothing to gain from a new parent.
	parent, present := r.members[r.parent]
	if !keeper && (r.copyFrom.IsZero() || present && parent.fitness() == best) {
		return
	}
	r.parent = peer.ID{}
	longest := -1
	for id, m := range r.members {
		if m.fitness() != best || keeper && id.Compare(r.self.id) > 0 {
			continue
		}
		if common := commonBits(id, r.self.id); common > longest || common == longest && id.Compare(r.parent) < 0 {
			r.parent, longest = id, common
		}
	}
	if r.root = keeper && longest < 0; longest >= 0 {
		r.neighbour(r.parent)
	}
}

// commonBits returns the length of the prefix that two IDs share.
func commonBits(a, b peer.ID) int {
	for i := range a {
		if differ := a[i] ^ b[i]; differ != 0 {
			return 8*i + bits.LeadingZeros8(differ)
		}
	}
	return 8 * len(a)
}

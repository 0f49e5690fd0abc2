package space

import (
	"slices"

	"github.com/phx-grid/phx/internal/peer"
)

// departuresKept is how many departed nodes a Host remembers.
const departuresKept = 4096

// departures is the nodes that have lately left or failed. To forget one costs
// only time: a frame for it has the membership report it again.
type departures struct {
	nodes map[peer.ID]bool
	order []peer.ID // oldest first
}

func (d *departures) has(node peer.ID) bool { return d.nodes[node] }

func (d *departures) add(node peer.ID) {
	if d.has(node) {
		return
	}
	if d.nodes == nil {
		d.nodes = map[peer.ID]bool{}
	}
	if len(d.order) == departuresKept {
		d.remove(d.order[0])
	}
	d.nodes[node], d.order = true, append(d.order, node)
}

func (d *departures) remove(node peer.ID) {
	if d.has(node) {
		delete(d.nodes, node)
		d.order = slices.DeleteFunc(d.order, func(other peer.ID) bool { return other == node })
	}
}

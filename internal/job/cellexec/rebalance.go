package cellexec

import (
	"cmp"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/vnode"
)

// gatherWait lets nodes that come or go together be planned for together.
const gatherWait = 20 * time.Millisecond

// offers returns the nodes as the balancer sees them, with the given memory for
// each, and whether their speeds are measured.
func (d *Driver) offers(memory func(*node) int64) (nodes []placement.Node, measured bool) {
	speeds, measured := d.speeds()
	nodes = make([]placement.Node, len(d.nodes))
	for i, n := range d.nodes {
		if n.staying() {
			nodes[i] = placement.Node{Speed: speeds[i], Room: memory(n) - d.layout.overhead()}
		}
	}
	return nodes, measured
}

func (d *Driver) plan(cells []placement.Cell, memory func(*node) int64, level bool) (placed []int, short int64) {
	nodes, _ := d.offers(memory)
	// An app that tells no work must still be spread.
	if d.layout.work == 0 && !slices.ContainsFunc(cells, func(c placement.Cell) bool { return c.Work > 0 }) {
		cells = slices.Clone(cells)
		for i := range cells {
			cells[i].Work = 1
		}
	}
	if level && !slices.ContainsFunc(cells, func(c placement.Cell) bool { return c.Node != placement.Nowhere }) {
		grid := placement.Grid{Rows: d.layout.Rows, Cols: d.layout.Cols, Scatter: d.layout.Scatter}
		if placed := grid.Bands(cells, nodes); placed != nil {
			return placed, 0
		}
	}
	return placement.Plan(cells, nodes, level)
}

func capacity(n *node) int64 { return n.Capacity }

func wholeMemory(n *node) int64 { return n.Memory }

func besideShares(n *node) int64 { return min(n.Capacity, n.Reserved+n.Spare) }

// reserve has each node set aside the memory for the cells that it has and, if
// placed is not nil, that it is to get. If another job has been quicker, or a
// taker has begun to leave, it takes that back.
func (d *Driver) reserve(placed []int, then func(ok bool)) {
	need := make([]int64, len(d.nodes))
	add := func(node int, bytes int64) {
		if node != placement.Nowhere {
			need[node] = cmp.Or(need[node], d.layout.overhead()) + bytes
		}
	}
	takers := map[*node]*seat{}
	for _, c := range d.cells {
		add(c.Node, c.Bytes)
	}
	for i, node := range placed {
		if c := d.cells[i]; node != c.Node {
			add(node, c.Bytes)
			takers[d.nodes[node]] = d.nodes[node].seat
		}
	}
	orders := map[*node]order{}
	for i, n := range d.nodes {
		if n.present() && n.Reserved != need[i] {
			orders[n] = order{Kind: orderReserve, Bytes: need[i]}
		}
	}
	d.command(orders, func() {
		for n, seat := range takers {
			if n.seat != seat || !n.staying() || n.Reserved != need[n.index] {
				d.reserve(nil, func(bool) { then(false) })
				return
			}
		}
		for n := range takers {
			n.involved = true
		}
		then(true)
	})
}

// rebalance begins to make and carry out a plan, if the crew has changed.
func (d *Driver) rebalance() bool {
	g := d.gen
	if !g.unbalanced && (g.waiting == "" || !d.diskWorks()) { // a job that waits is to be parked
		return false
	}
	gathered := d.env.Now().Add(gatherWait)
	g.await(func() bool { return d.env.Passed(gathered) }, d.move)
	return true
}

func (d *Driver) move() {
	g := d.gen
	g.unbalanced, g.waiting = false, ""
	placed, short := d.plan(d.cells, capacity, d.mayLevel())
	if short > 0 {
		if g.waiting = "room for a leaver's cells"; d.awaitsStraggler() {
			g.unbalanced = true
			return
		}
		if d.diskWorks() {
			d.takeCheckpoint(true)
			return
		}
	}
	d.carryOut(placed)
}

// mayLevel reports whether cells may move that need not. One of them could be in a
// long handler, which a leaver has no time for. Its going calls for the next plan.
func (d *Driver) mayLevel() bool {
	return !d.cfg.Spec.NoBalance && !d.anyNode(func(n *node) bool { return n.present() && n.leaving })
}

// carryOut begins to move the cells to where placed has them.
func (d *Driver) carryOut(placed []int) {
	g := d.gen
	orders := map[*node]order{}
	for i, index := range placed {
		if from := d.cells[i].Node; from != index {
			giver := d.nodes[from]
			orders[giver] = order{Kind: orderGive, Gifts: addGift(orders[giver].Gifts, d.nodes[index].self, shareID{}, vnode.ID(d.curve[i]))}
		}
	}
	if len(orders) == 0 {
		return
	}
	g.newLeaver = false
	d.reserve(placed, func(ok bool) {
		if !ok {
			g.unbalanced = true
			return
		}
		g.moving, g.polling = true, polling{}
		began, traffic := d.env.Now(), placement.Traffic(d.cells, placed, len(d.nodes))
		// A taker that refuses its cells is leaving, which calls for the next plan.
		d.command(orders, func() {
			now := d.env.Now()
			d.cfg.Logger.Debug("moved cells", "most_through_one_node", size(traffic), "took", now.Sub(began))
			g.moving, d.nextLook = false, now.Add(d.pacer.Moved(traffic, now.Sub(began)))
			d.reserve(nil, func(bool) {})
		})
	})
}

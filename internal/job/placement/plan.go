// Package placement decides which node should have which cell. A cell here is any
// unit of work and memory. The package only plans: a job's driver carries plans out.
//
//	placer.go  where a job's cells are, and plans for its current members
//	plan.go    the arithmetic: fit cells into memory, and level the load
//	grid.go    an order of the cells that keeps neighbours together
//	speed.go   measures the nodes' speeds, and decides whether moves pay
//	load.go    balances cells that measure their own time, and state no work
package placement

import (
	"cmp"
	"math"
	"slices"
)

// tolerance is the share by which two nodes' loads may differ before a move
// between them is worth its cost.
const tolerance = 0.02

// Nowhere is the node of a cell that has none.
const Nowhere = -1

// Cell is a unit of work and memory.
type Cell struct {
	Bytes int64
	Work  float64
	// Node is an index into the nodes, or Nowhere.
	Node int
}

// Node is a place for cells.
type Node struct {
	// Speed is relative to the other nodes. A node with none is to be emptied.
	Speed float64
	// Room is the memory for cells, those that it has included.
	Room int64
}

// Plan returns a node for each cell, and the bytes that found no room: those
// cells stay where they are. The cells should be in the order of a [Curve].
//
// Cells that must move are distributed in runs. Then, if level is set, the busiest
// nodes give runs of their cells to the idlest, so a joiner splits a region and
// all else stays put. A node's memory is never counted on to be freed by the
// same plan, so the moves may be made in any order.
func Plan(cells []Cell, nodes []Node, level bool) (placed []int, short int64) {
	p := newPlanner(cells, nodes)
	if !p.distribute(p.unplaced) {
		// Runs waste room. Packing the largest first wastes less.
		p = newPlanner(cells, nodes)
		slices.SortStableFunc(p.unplaced, func(a, b int) int { return cmp.Compare(cells[b].Bytes, cells[a].Bytes) })
		for _, c := range p.unplaced {
			if !p.putOnBest(c, leastRoom) {
				short += min(max(cells[c].Bytes, 1), math.MaxInt64-short)
			}
		}
	}
	if level {
		p.level(p.towardsShare)
		p.level(p.narrowsGap)
	}
	return p.placed, short
}

type planner struct {
	cells    []Cell
	nodes    []*node // those that take cells
	unplaced []int
	placed   []int
	// least is the least work and size among the cells that have work. It tells
	// when no cell is worth a look.
	least Cell
	// density is the work for each byte, over all cells.
	density float64
}

type node struct {
	index       int
	speed       float64
	load, share float64
	free        int64
	cells       []int
}

func (n *node) time() float64 { return n.load / n.speed }

func newPlanner(cells []Cell, nodes []Node) *planner {
	p := &planner{cells: cells, placed: make([]int, len(cells)), least: Cell{Bytes: math.MaxInt64, Work: math.Inf(1)}}
	byIndex := make([]*node, len(nodes))
	var speed, work, bytes float64
	for i, n := range nodes {
		if n.Speed > 0 && n.Room >= 0 {
			speed += n.Speed
		}
		if n.Speed > 0 {
			byIndex[i] = &node{index: i, speed: n.Speed, free: n.Room}
			p.nodes = append(p.nodes, byIndex[i])
		}
	}
	for i, c := range cells {
		p.placed[i] = c.Node
		work, bytes = work+c.Work, bytes+float64(c.Bytes)
		if c.Work > 0 {
			p.least.Bytes, p.least.Work = min(p.least.Bytes, c.Bytes), min(p.least.Work, c.Work)
		}
		if c.Node == Nowhere || byIndex[c.Node] == nil {
			p.unplaced = append(p.unplaced, i)
			continue
		}
		n := byIndex[c.Node]
		n.cells, n.load, n.free = append(n.cells, i), n.load+c.Work, n.free-c.Bytes
	}
	p.density = work / max(bytes, 1)
	for _, n := range p.nodes {
		if speed > 0 {
			n.share = work * n.speed / speed
		}
	}
	return p
}

func (p *planner) fits(c int, n *node) bool {
	return p.cells[c].Bytes <= n.free || p.cells[c].Node == n.index
}

func (p *planner) put(c int, n *node) {
	n.cells, n.load = append(n.cells, c), n.load+p.cells[c].Work
	if p.cells[c].Node != n.index {
		n.free -= p.cells[c].Bytes
	}
	p.placed[c] = n.index
}

// fill gives one node after the other a run of the cells, until all have the same
// load for their speed. It returns the cells that are left, and the nodes that
// still had room.
func (p *planner) fill(cells []int, nodes []*node) (rest []int, open []*node) {
	var work, speed float64
	for _, c := range cells {
		work += p.cells[c].Work
	}
	for _, n := range nodes {
		work, speed = work+n.load, speed+n.speed
	}
	for _, n := range nodes {
		share := work * n.speed / speed
		for len(cells) > 0 && p.fits(cells[0], n) && n.load+p.cells[cells[0]].Work/2 < share {
			p.put(cells[0], n)
			cells = cells[1:]
		}
		if len(cells) > 0 && p.fits(cells[0], n) {
			open = append(open, n)
		}
	}
	return cells, open
}

// distribute distributes cells in runs, and reports whether every one found room.
func (p *planner) distribute(cells []int) bool {
	// What a full node could not take is shared among the others.
	for nodes, before := p.nodes, -1; len(nodes) != before; {
		before = len(nodes)
		cells, nodes = p.fill(cells, nodes)
	}
	for _, c := range cells {
		if !p.putOnBest(c, leastLoaded) {
			return false
		}
	}
	return true
}

func leastLoaded(a, b *node) bool {
	return cmp.Or(cmp.Compare(a.time(), b.time()), len(a.cells)-len(b.cells)) < 0
}

func leastRoom(a, b *node) bool { return a.free < b.free }

// putOnBest puts a cell on the best of the nodes that have room, and reports whether any has.
func (p *planner) putOnBest(c int, better func(a, b *node) bool) bool {
	var best *node
	for _, n := range p.nodes {
		if p.fits(c, n) && (best == nil || better(n, best)) {
			best = n
		}
	}
	if best != nil {
		p.put(c, best)
	}
	return best != nil
}

// A rule says whether moving so much work is a gain. Both rules lower the sum of
// load²/speed over the nodes, so levelling comes to an end.
type rule func(work float64, from, to *node) bool

func (p *planner) towardsShare(work float64, from, to *node) bool {
	// The margin keeps rounding from passing the odd cell to and fro.
	return work/2*(1+tolerance) < min(from.load-from.share, to.share-to.load)
}

func (p *planner) narrowsGap(work float64, from, to *node) bool {
	return (to.load+work/2)/to.speed < (from.load-work/2)/from.speed*(1-tolerance)
}

func (p *planner) level(gain rule) {
	for moved := true; moved; {
		moved = false
		order := slices.Clone(p.nodes)
		slices.SortStableFunc(order, func(a, b *node) int { return cmp.Compare(a.time(), b.time()) })
		for i, from := range slices.Backward(order) {
			slices.Sort(from.cells)
			for _, to := range order[:i] {
				if to.time() < from.time()*(1-tolerance) && p.shed(from, to, gain) {
					moved = true
				}
			}
		}
	}
}

// worthMoving is false for a cell that is all but finished, for its size.
func (p *planner) worthMoving(c Cell) bool { return c.Work > p.density*float64(c.Bytes)/8 }

// shed moves cells from the end of one node's run to another node.
func (p *planner) shed(from, to *node, gain rule) (moved bool) {
	i := len(from.cells)
	for i > 0 && p.least.Bytes <= to.free && gain(p.least.Work, from, to) {
		i--
		c := from.cells[i]
		cell := p.cells[c]
		if p.worthMoving(cell) && p.fits(c, to) && gain(cell.Work, from, to) {
			from.load -= cell.Work
			if cell.Node != from.index {
				from.free += cell.Bytes
			}
			p.put(c, to)
			moved = true
		}
	}
	kept := slices.DeleteFunc(from.cells[i:], func(c int) bool { return p.placed[c] != from.index })
	from.cells = from.cells[:i+len(kept)]
	return moved
}

package cellexec

import (
	"slices"

	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// chart is what the driver knows of each cell: where it is, and what it costs.
type chart struct {
	// cells is in the order of the balancer's curve, and refers to nodes by index.
	cells    []placement.Cell
	curve    []int    // the ID of each of cells
	position []int    // the inverse of curve
	tasks    []uint64 // by ID, the age of what cells says
	// homes is where each of cells was last, in any generation.
	homes []int
}

func newChart(l *layout) chart {
	c := chart{curve: placement.Curve(l.Rows, l.Cols, l.Scatter)}
	n := len(c.curve)
	c.cells, c.position, c.tasks = make([]placement.Cell, n), make([]int, n), make([]uint64, n)
	c.homes = slices.Repeat([]int{placement.Nowhere}, n)
	for i, id := range c.curve {
		cost := l.firstCost(vnode.ID(id))
		c.cells[i], c.position[id] = placement.Cell{Bytes: cost.Bytes, Work: cost.Work, Node: placement.Nowhere}, i
	}
	return c
}

// costs returns those of all cells, by ID.
func (c *chart) costs() []cell.Cost {
	costs := make([]cell.Cost, len(c.cells))
	for i, known := range c.cells {
		costs[c.curve[i]] = cell.Cost{Bytes: known.Bytes, Work: known.Work}
	}
	return costs
}

// reset has every cell nowhere, at the given cost.
func (c *chart) reset(costs []cell.Cost) {
	clear(c.tasks)
	for i, id := range c.curve {
		c.cells[i] = placement.Cell{Bytes: costs[id].Bytes, Work: costs[id].Work, Node: placement.Nowhere}
	}
}

func (c *chart) noteCost(news cellCost) {
	if news.Tasks >= c.tasks[news.ID] {
		known, cost := &c.cells[c.position[news.ID]], sane(cell.Cost{Bytes: news.Bytes, Work: news.Work})
		known.Bytes, known.Work, c.tasks[news.ID] = cost.Bytes, cost.Work, news.Tasks
	}
}

// bytesByNode returns what the cells take on each of so many nodes, and in all.
func (c *chart) bytesByNode(nodes int) (each []int64, all int64) {
	each = make([]int64, nodes)
	for _, known := range c.cells {
		if all = min(all+known.Bytes, maxBytes); known.Node != placement.Nowhere {
			each[known.Node] += known.Bytes
		}
	}
	return each, all
}

// locate notes that the cell at a place on the curve is on a node.
func (d *Driver) locate(i int, n *node) {
	if from := d.cells[i].Node; from != placement.Nowhere && d.nodes[from].seat != nil {
		d.nodes[from].cells--
	}
	d.cells[i].Node, d.homes[i] = n.index, n.index
	n.cells++
}

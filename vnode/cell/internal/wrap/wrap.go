// Package wrap has the base of a cell that wraps another, as those of packages
// collective and celltest do.
package wrap

import (
	"io"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// Cell has a cell's optional methods. Where the cell within lacks one, it does what
// the runtime would. It leaves out Priority, which slows a cell with many senders
// down, so a wrapper must add that if the cell within has it.
type Cell struct {
	cell.Cell
	planned cell.Cost
}

// New returns a new cell of the plan.
func New(plan cell.Plan, id vnode.ID) Cell {
	c := Cell{Cell: plan.New(id), planned: cell.Cost{Work: 1}}
	if plan.Cost != nil {
		c.planned = plan.Cost(id)
	}
	return c
}

// Cost implements [cell.Coster].
func (c Cell) Cost() cell.Cost {
	if coster, ok := c.Cell.(cell.Coster); ok {
		return coster.Cost()
	}
	return c.planned
}

// Waiting implements [cell.Waiter].
func (c Cell) Waiting() cell.Wait {
	if waiter, ok := c.Cell.(cell.Waiter); ok {
		return waiter.Waiting()
	}
	return cell.Wait{}
}

// Close implements [io.Closer].
func (c Cell) Close() error {
	if closer, ok := c.Cell.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

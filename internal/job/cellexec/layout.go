package cellexec

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// maxName bounds the texts that every report on a job repeats.
const maxName = 255

// layout is a job's plan, checked.
type layout struct {
	cell.Plan
	cells vnode.Set
	// bytes and work are the sums of the cells' first costs, with their bookkeeping.
	bytes int64
	work  float64
	// inputCredit bounds the input that has been sent and not handled.
	inputCredit int64
	largest     int64 // of the cells' first sizes
}

// newLayout runs the app's Plan, which may panic.
func newLayout(app cell.App, params []byte) (*layout, error) {
	switch {
	case app.Name == "" || app.Plan == nil:
		return nil, errors.New("the app needs a Name and a Plan")
	case len(app.Name) > maxName:
		return nil, fmt.Errorf("the app's Name has %d bytes, and the limit is %d", len(app.Name), maxName)
	case len(params) > maxData:
		return nil, fmt.Errorf("the job's Params have %d bytes, and the limit is %d: they go to every node, so send bulk data with Job.Send", len(params), maxData)
	}
	plan, err := app.Plan(params)
	switch {
	case err != nil:
		return nil, err
	case plan.Rows < 1 || plan.Cols < 1 || plan.Rows > cell.MaxCells/plan.Cols:
		return nil, fmt.Errorf("a job has 1 to %d cells, and the plan asks for %d × %d", cell.MaxCells, plan.Rows, plan.Cols)
	case plan.New == nil:
		return nil, errors.New("the plan has no New")
	case len(plan.Unit) > maxName:
		return nil, fmt.Errorf("the plan's Unit has %d bytes, and the limit is %d", len(plan.Unit), maxName)
	case plan.Cost == nil:
		plan.Cost = func(vnode.ID) cell.Cost { return cell.Cost{Work: 1} }
	}
	plan.Overhead, plan.Scratch = clampBytes(plan.Overhead), clampBytes(plan.Scratch)
	l := &layout{Plan: plan, cells: vnode.Range(0, vnode.ID(plan.Rows*plan.Cols))}
	for id := range l.cells.All() {
		cost := clamp(l.Cost(id))
		l.bytes, l.work = min(l.bytes+cost.Bytes, placement.MaxBytes), l.work+cost.Work
		l.largest = max(l.largest, cost.Bytes)
	}
	l.inputCredit = min(max(l.bytes/16, 256<<10), 16<<20)
	l.bytes += cellOverhead * int64(l.cells.Len())
	return l, nil
}

// clamp brings an app's cost into range. Its work may have been rounded below zero, for example.
func clamp(c cell.Cost) cell.Cost {
	if !(c.Work > 0) || math.IsInf(c.Work, 0) {
		c.Work = 0
	}
	if !(c.Load > 0) { // a NaN would count as a change each time
		c.Load = 0
	}
	c.Bytes = clampBytes(c.Bytes)
	return c
}

func clampBytes(bytes int64) int64 { return min(max(bytes, 0), placement.MaxBytes) }

// placementCost returns a cost as package placement has it, with the cell's bookkeeping.
func placementCost(c cell.Cost) placement.Cell {
	c = clamp(c)
	return placement.Cell{Bytes: c.Bytes + cellOverhead, Work: c.Work}
}

func (l *layout) lacks(id vnode.ID) bool { return id >= vnode.ID(l.Rows*l.Cols) }

func (l *layout) checkTargets(to vnode.Set) error {
	for lo, hi := range to.Ranges() {
		if l.lacks(hi - 1) {
			return l.noSuchCell(max(lo, vnode.ID(l.cells.Len())))
		}
	}
	return nil
}

func (l *layout) noSuchCell(id vnode.ID) error {
	return fmt.Errorf("send to ID %d: the job's cells are 0 to %d", id, l.cells.Len()-1)
}

func checkSize(data []byte) error {
	if len(data) > maxData {
		return fmt.Errorf("send %d bytes: the limit is %d", len(data), maxData)
	}
	return nil
}

// clone copies data, unless it is going to be refused for its size.
func clone(data []byte) []byte {
	if len(data) > maxData {
		return data
	}
	return bytes.Clone(data)
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

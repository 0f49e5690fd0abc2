package cellexec

import (
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// maxName bounds the texts that every report on a job repeats.
const maxName = 255

// layout is a job's plan, checked.
type layout struct {
	cell.Plan
	cells vnode.Set
	// bytes and work are the sums of the cells' first costs.
	bytes int64
	work  float64
	// inputCredit bounds the input that has been sent and not handled.
	inputCredit int64
}

func planJob(app cell.App, params []byte) (l *layout, err error) {
	defer job.Catch(&err)
	if app.Name == "" || app.Plan == nil {
		return nil, errors.New("the app needs a Name and a Plan")
	}
	if len(app.Name) > maxName {
		return nil, fmt.Errorf("the app's Name has %d bytes, and the limit is %d", len(app.Name), maxName)
	}
	if len(params) > maxData {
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
	l = &layout{Plan: plan, cells: vnode.Range(0, vnode.ID(plan.Rows*plan.Cols))}
	for id := range l.cells.All() {
		cost := l.firstCost(id)
		l.bytes, l.work = min(l.bytes+cost.Bytes, maxBytes), l.work+cost.Work
	}
	l.inputCredit = min(max(l.bytes/16, 256<<10), 16<<20)
	return l, nil
}

// maxBytes caps every size that an app gives, so that sums of a few stay in range.
const maxBytes = math.MaxInt64 / 8

func (l *layout) firstCost(id vnode.ID) cell.Cost { return sane(l.Cost(id)) }

// overhead is what each node needs beside its cells.
func (l *layout) overhead() int64 { return min(max(l.Overhead, 0), maxBytes) + l.inputCredit }

// sane keeps an app's slip, such as work rounded below zero, from the balancer.
func sane(c cell.Cost) cell.Cost {
	if !(c.Work > 0) || math.IsInf(c.Work, 0) {
		c.Work = 0
	}
	c.Bytes = min(max(c.Bytes, 0), maxBytes)
	return c
}

func (l *layout) checkTargets(to vnode.Set) error {
	for id := range to.Subtract(l.cells).All() {
		return l.noSuchCell(id)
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

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

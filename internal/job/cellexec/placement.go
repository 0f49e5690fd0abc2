package cellexec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// stragglerWait is how long a plan waits for a node that has not answered, if
	// it can do without. The node gets its share later.
	stragglerWait = time.Second
	// maxAbsenteeWait bounds the wait for those who have the rest of a checkpoint.
	maxAbsenteeWait = time.Minute
)

func (d *Driver) awaitsStraggler() bool {
	return d.anyNode(func(n *node) bool { return n.pending() && !d.env.Passed(n.invitedAt.Add(stragglerWait)) })
}

// place begins to bring the generation's cells about, if the nodes can hold them.
func (d *Driver) place() bool {
	g, s := d.gen, d.latest
	if d.input.repeating() {
		g.waiting = fmt.Sprintf("the input of the earlier run, to compare it (%d of %d messages)", d.input.count, d.input.toRepeat)
		return false
	}
	if !g.unbalanced || d.awaitsStraggler() || !d.mayPlace() {
		return false
	}
	placed, short := d.planHomes(capacity)
	if short > 0 {
		return d.lacksRoom(short)
	}
	if g.fitsSince.IsZero() {
		g.fitsSince = d.env.Now()
	}
	whole := d.whole(s)
	if whole {
		// The cells must not squeeze out the very shares that they come from.
		if beside, short := d.planHomes(besideShares); short == 0 {
			placed = beside
		} else if s.file != nil {
			whole = false
		} else {
			return d.saveToDisk()
		}
	}
	if !whole && s != d.base {
		return d.fallBack()
	}
	g.unbalanced = false
	if whole {
		g.undoWith(func() { d.recover("a node has dropped its part of the checkpoint for lack of memory") })
	}
	d.reserve(placed, func(ok bool) {
		if !ok {
			g.undo, g.unbalanced = nil, true
			return
		}
		if d.begun = true; g.cause == "" {
			g.waiting = ""
		}
		d.restore(placed, whole)
	})
	return true
}

// mayPlace reports whether there are enough nodes for the job's first start.
func (d *Driver) mayPlace() bool {
	staying, want := len(d.where((*node).staying)), max(d.cfg.Spec.MinNodes, 1)
	if d.begun || staying >= want {
		return true
	}
	wanted := []string{"nodes with workers"}
	for _, key := range slices.Sorted(maps.Keys(d.cfg.Spec.Where)) {
		wanted = append(wanted, key+"="+d.cfg.Spec.Where[key])
	}
	d.gen.waiting = fmt.Sprintf("%s (%d of %d)", strings.Join(wanted, " and "), staying, want)
	if staying == 0 && !d.anyNode((*node).pending) {
		d.fail(d.refusals())
	}
	return false
}

// refusals returns why the nodes that have workers sit the job out, if any does.
func (d *Driver) refusals() error {
	var reasons []string
	for _, n := range d.nodes {
		if n.refusal != "" && slices.Contains(d.members, n.id) {
			reasons = append(reasons, n.name+": "+n.refusal)
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	slices.Sort(reasons)
	return fmt.Errorf("no node can run the job (%s)", strings.Join(reasons, "; "))
}

// planHomes is a plan that leaves the cells where they were, as far as it can.
func (d *Driver) planHomes(memory func(*node) int64) (placed []int, short int64) {
	cells, taken := slices.Clone(d.cells), make([]int64, len(d.nodes))
	for i, home := range d.homes {
		if home == placement.Nowhere || !d.nodes[home].staying() {
			continue
		}
		if bytes := taken[home] + cells[i].Bytes; bytes <= memory(d.nodes[home])-d.layout.overhead() {
			cells[i].Node, taken[home] = home, bytes
		}
	}
	if placed, short = d.plan(cells, memory, !d.begun || !d.cfg.Spec.NoBalance); short > 0 {
		return d.plan(d.cells, memory, true)
	}
	return placed, 0
}

// lacksRoom refuses a new job that can never fit, and parks one that has run.
func (d *Driver) lacksRoom(short int64) bool {
	g, staying := d.gen, d.where((*node).staying)
	g.fitsSince = time.Time{}
	_, shortAlone := d.plan(d.cells, wholeMemory, false)
	switch {
	case len(staying) == 0:
		g.waiting = "a node with workers"
	case shortAlone == 0:
		g.waiting = "memory that other jobs hold"
	case d.begun:
		g.waiting = size(short) + " more memory"
	case d.anyNode((*node).pending):
		g.waiting = "nodes that have yet to answer"
	default:
		var memory int64
		for _, n := range staying {
			memory += n.Memory
		}
		_, bytes := d.bytesByNode(len(d.nodes))
		largest := slices.MaxFunc(d.cells, func(a, b placement.Cell) int { return cmp.Compare(a.Bytes, b.Bytes) }).Bytes
		d.fail(fmt.Errorf("%w: the job needs %s (%s in cells of up to %s, and %s on each node), and the %d node(s) with workers have %s; add nodes or raise --memory",
			cell.ErrMemory, size(bytes+int64(len(staying))*d.layout.overhead()), size(bytes), size(largest), size(d.layout.overhead()), len(staying), size(memory)))
	}
	if d.begun {
		g.waiting += "; the job is parked: " + g.cause
	}
	if s := d.latest; s.file == nil && d.whole(s) {
		return d.saveToDisk()
	}
	g.unbalanced = false
	return false
}

// fallBack gives up a checkpoint of which some shares are missing. Their nodes
// may only be cut off, which is worth a tenth of the time that would be lost.
func (d *Driver) fallBack() bool {
	g := d.gen
	g.waiting = "the nodes that have the rest of its checkpoint: " + g.cause
	worth := min((d.latest.clock-d.base.clock)/10, maxAbsenteeWait)
	if d.anyNode((*node).pending) {
		worth = maxAbsenteeWait
	}
	if !d.env.Passed(g.fitsSince.Add(worth)) {
		return d.rest()
	}
	d.cfg.Logger.Warn("part of the last checkpoint is lost; going further back", "to", d.base.clock.Round(time.Second))
	d.latest = d.base
	d.rewind()
	g.waiting = "its cells to be restored: " + g.cause
	return true
}

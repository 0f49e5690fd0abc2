package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/balance"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// stragglerWait is how long the start waits for the nodes that have not answered,
// if it can do without them. They get their share later.
const stragglerWait = time.Second

// placeCells waits for nodes that can hold the job, and creates the cells there.
func (d *driver) placeCells() error {
	patience, cancel := context.WithTimeout(d.ctx, stragglerWait)
	defer cancel()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, m := range d.engine.cfg.Members.Members() {
		if d.invited[m.ID] == nil {
			d.invite(m)
		}
	}
	_ = d.changed.Until(patience, &d.mu, func() bool { return !d.answersPending() }) // then go on without them

	for {
		d.unbalanced = false
		d.retireLeavers()
		placed, err := d.firstPlan()
		if err != nil {
			return err
		}
		if placed == nil {
			if err := d.changed.Wait(d.ctx, &d.mu); err != nil {
				return err
			}
			continue
		}
		if ok, err := d.reserve(placed); err != nil {
			return err
		} else if ok {
			d.waiting = ""
			return d.create(placed)
		}
	}
}

func (d *driver) answersPending() bool {
	for _, inv := range d.invited {
		if inv.pending {
			return true
		}
	}
	return false
}

// firstPlan returns nil, and sets d.waiting, if the job cannot start yet.
func (d *driver) firstPlan() ([]int, error) {
	var staying int
	var memory int64
	for _, m := range d.crew {
		if m.staying() {
			staying, memory = staying+1, memory+m.Memory
		}
	}
	if want := max(d.spec.MinNodes, 1); staying < want {
		d.waiting = fmt.Sprintf("nodes with workers (%d of %d)", staying, want)
		if staying == 0 && !d.answersPending() {
			return nil, d.refusals()
		}
		return nil, nil
	}
	if placed, short := d.plan(capacity, true); short == 0 {
		return placed, nil
	}
	if _, short := d.plan(wholeMemory, false); short == 0 {
		d.waiting = "memory that other jobs hold"
		return nil, nil
	}
	if d.answersPending() {
		d.waiting = "nodes that have yet to answer"
		return nil, nil
	}
	need := d.layout.bytes + int64(staying)*d.layout.overhead()
	largest := slices.MaxFunc(d.cells, func(a, b balance.Cell) int { return cmp.Compare(a.Bytes, b.Bytes) }).Bytes
	return nil, fmt.Errorf("%w: the job needs %s (%s in cells of up to %s, and %s on each node), and the %d node(s) with workers have %s; add nodes or raise --memory",
		cell.ErrMemory, size(need), size(d.layout.bytes), size(largest), size(d.layout.overhead()), staying, size(memory))
}

// refusals returns why the nodes that have workers sit the job out, if any does.
func (d *driver) refusals() error {
	var reasons []string
	for _, inv := range d.invited {
		if inv.refusal != "" && !inv.gone {
			reasons = append(reasons, inv.name+": "+inv.refusal)
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	slices.Sort(reasons)
	return fmt.Errorf("no node can run the job (%s)", strings.Join(reasons, "; "))
}

func (d *driver) create(placed []int) error {
	orders := map[*member]order{}
	for i, node := range placed {
		m := d.crew[node]
		orders[m] = order{Kind: orderPlace, Cells: append(orders[m].Cells, vnode.ID(d.curve[i]))}
		d.cells[i].Node = node
	}
	return d.execute(orders)
}

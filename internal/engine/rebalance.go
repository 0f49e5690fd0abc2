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

const (
	// stragglerWait is how long the start waits for the nodes that have not
	// answered, if it can do without them. They get their share later.
	stragglerWait = time.Second
	// gatherWait lets nodes that come or go together be planned for together.
	gatherWait = 20 * time.Millisecond
)

// rebalancing is the driver's state between plans.
type rebalancing struct {
	// unbalanced is set when a new plan may differ from the last.
	unbalanced bool
	// rounds counts starts and ends of moves, so it is odd while cells move.
	rounds int
	moves  int
}

// nodes describes the crew to the balancer, with the given memory for each.
func (d *driver) nodes(memory func(*member) int64) []balance.Node {
	nodes := make([]balance.Node, len(d.crew))
	for i, m := range d.crew {
		if m.staying() {
			nodes[i] = balance.Node{Speed: float64(m.Workers), Room: memory(m) - d.layout.overhead()}
		}
	}
	return nodes
}

func capacity(m *member) int64 { return m.Capacity }

func wholeMemory(m *member) int64 { return m.Memory }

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
	if placed, short := balance.Plan(d.cells, d.nodes(capacity), true); short == 0 {
		return placed, nil
	}
	if _, short := balance.Plan(d.cells, d.nodes(wholeMemory), false); short == 0 || d.answersPending() {
		d.waiting = "memory that other jobs hold, or nodes that have yet to answer"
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

// reserve has each node set aside the memory for the cells that it has and, if
// placed is not nil, that it is to get. If another job has been quicker, it
// takes that back and reports false.
func (d *driver) reserve(placed []int) (bool, error) {
	need := make([]int64, len(d.crew))
	add := func(node int, bytes int64) {
		if node != balance.Nowhere {
			need[node] = cmp.Or(need[node], d.layout.overhead()) + bytes
		}
	}
	takers := map[*member]int64{}
	for _, c := range d.cells {
		add(c.Node, c.Bytes)
	}
	for i, node := range placed {
		if c := d.cells[i]; node != c.Node {
			add(node, c.Bytes)
			takers[d.crew[node]] = need[node]
		}
	}
	orders := map[*member]order{}
	for i, m := range d.crew {
		if m.present() && !m.retiring && m.Reserved != need[i] {
			orders[m] = order{Kind: orderReserve, Bytes: need[i]}
		}
	}
	if err := d.execute(orders); err != nil {
		return false, err
	}
	for m, bytes := range takers {
		if m.Reserved != bytes || !m.staying() {
			_, err := d.reserve(nil)
			return false, err
		}
	}
	for m := range takers {
		m.involved = true
	}
	return true, nil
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

// keepBalanced makes and carries out a plan whenever the crew has changed.
func (d *driver) keepBalanced() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for {
		if err := d.changed.Until(d.ctx, &d.mu, func() bool { return d.unbalanced }); err != nil {
			return err
		}
		gather, cancel := context.WithTimeout(d.ctx, gatherWait)
		_ = d.changed.Until(gather, &d.mu, func() bool { return false }) // only time ends it
		cancel()
		d.unbalanced = false
		if err := cmp.Or(d.ctx.Err(), d.rebalance()); err != nil {
			return err
		}
		d.retireLeavers()
	}
}

func (d *driver) rebalance() error {
	placed, short := balance.Plan(d.cells, d.nodes(capacity), !d.spec.NoBalance)
	switch {
	case short == 0:
		d.waiting = ""
	case slices.ContainsFunc(d.crew, (*member).staying):
		d.waiting = fmt.Sprintf("%s more memory, to take a leaver's cells", size(short))
	default:
		d.waiting = "a node to take a leaver's cells"
	}
	orders := d.gifts(placed)
	if len(orders) == 0 {
		return nil
	}
	if ok, err := d.reserve(placed); !ok {
		d.unbalanced = true
		return err
	}
	d.rounds++
	err := d.execute(orders)
	d.rounds++
	d.changed.Raise()
	if err != nil {
		return err
	}
	// A taker that refused its cells is leaving, which calls for the next plan.
	_, err = d.reserve(nil)
	return err
}

// gifts returns the orders that bring the cells to where placed has them.
func (d *driver) gifts(placed []int) map[*member]order {
	orders := map[*member]order{}
	for i, node := range placed {
		if node == d.cells[i].Node {
			continue
		}
		giver, to := d.crew[d.cells[i].Node], d.crew[node].self
		gifts := orders[giver].Gifts
		g := slices.IndexFunc(gifts, func(g gift) bool { return g.To == to })
		if g < 0 {
			g, gifts = len(gifts), append(gifts, gift{To: to})
		}
		gifts[g].Cells = append(gifts[g].Cells, vnode.ID(d.curve[i]))
		orders[giver] = order{Kind: orderGive, Gifts: gifts}
	}
	return orders
}

// retireLeavers lets the leavers go that have no cells. Each may have to wait
// for the app to read its output, so none holds up the next plan.
func (d *driver) retireLeavers() {
	holds := make([]bool, len(d.crew))
	for _, c := range d.cells {
		if c.Node != balance.Nowhere {
			holds[c.Node] = true
		}
	}
	for i, m := range d.crew {
		if m.leaving && m.present() && !m.retiring && !holds[i] {
			m.retiring = true
			d.spawn(func() error {
				d.mu.Lock()
				defer d.mu.Unlock()
				if err := d.execute(map[*member]order{m: {Kind: orderRetire}}); err != nil || m.gone {
					return err
				}
				m.retired = true
				d.changed.Raise()
				return d.send(d.ctx, m, order{Kind: orderDismiss})
			})
		}
	}
}

package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/balance"
	"github.com/phx-grid/phx/vnode"
)

// gatherWait lets nodes that come or go together be planned for together.
const gatherWait = 20 * time.Millisecond

// rebalancing is the driver's state between plans.
type rebalancing struct {
	// unbalanced is set when a new plan may differ from the last.
	unbalanced bool
	// rounds counts starts and ends of moves, so it is odd while cells move.
	rounds int
	moves  int
}

// plan asks the balancer, with the given memory for each worker.
func (d *driver) plan(memory func(*member) int64, level bool) (placed []int, short int64) {
	nodes := make([]balance.Node, len(d.crew))
	for i, m := range d.crew {
		if m.staying() {
			nodes[i] = balance.Node{Speed: float64(m.Workers), Room: memory(m) - d.layout.overhead()}
		}
	}
	cells := d.cells
	// An app that tells no work must still be spread.
	if d.layout.work == 0 && !slices.ContainsFunc(cells, func(c balance.Cell) bool { return c.Work > 0 }) {
		cells = slices.Clone(cells)
		for i := range cells {
			cells[i].Work = 1
		}
	}
	return balance.Plan(cells, nodes, level)
}

// cellCounts returns how many cells each of the crew has.
func (d *driver) cellCounts() []int {
	counts := make([]int, len(d.crew))
	for _, c := range d.cells {
		if c.Node != balance.Nowhere {
			counts[c.Node]++
		}
	}
	return counts
}

func capacity(m *member) int64 { return m.Capacity }

func wholeMemory(m *member) int64 { return m.Memory }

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

// keepBalanced makes and carries out a plan whenever the crew has changed.
func (d *driver) keepBalanced() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for {
		if err := d.changed.Until(d.ctx, &d.mu, func() bool { return d.unbalanced }); err != nil {
			return err
		}
		if err := d.pause(d.ctx, gatherWait); err != nil {
			return err
		}
		d.unbalanced = false
		if err := d.rebalance(); err != nil {
			return err
		}
		d.retireLeavers()
	}
}

func (d *driver) rebalance() error {
	placed, short := d.plan(capacity, !d.spec.NoBalance)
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
	counts := d.cellCounts()
	for i, m := range d.crew {
		if m.leaving && m.present() && !m.retiring && counts[i] == 0 {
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

package cellexec

import (
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// snapshot is the driver's record of a checkpoint, or of the job's beginning.
type snapshot struct {
	no    uint64
	clock time.Duration
	// fed and heard are the input and the output before the cut.
	fed   cursor
	heard marks
	costs []cell.Cost // by ID
	// parts has the shares that were to be kept in memory.
	parts []part
	file  checkpoint.File
}

// part is what the driver knows of a share.
type part struct {
	id    shareID
	cells []vnode.ID
}

// inMemory returns the checkpoint's number, or 0 if it has no shares to keep.
func (s *snapshot) inMemory() uint64 {
	if len(s.parts) == 0 {
		return 0
	}
	return s.no
}

func (s *snapshot) close() {
	if s.file != nil {
		s.file.Close()
	}
}

// checkpoints is the driver's state between them.
type checkpoints struct {
	// base is what no crash of workers can take away: the last checkpoint on
	// disk, or the beginning. latest is that or a later one in memory.
	base, latest *snapshot
	taken        int
	setbacks     int // recoveries since the last

	// cramped is set when the workers' memory was short of what it seemed.
	cramped bool
	schedule
	writing
}

// cutting is a checkpoint that is being taken; see cut.go for the method.
type cutting struct {
	*snapshot
	destination
	began         time.Time
	saved         map[uint64][]vnode.ID // by port
	parks, sealed bool
	// open is the balance of the driver and of the workers that have no cells.
	open int64
}

func (c *cutting) noteSaved(port uint64, costs []cellCost) {
	for _, cost := range costs {
		c.costs[cost.ID] = sane(cell.Cost{Bytes: cost.Bytes, Work: cost.Work})
		c.saved[port] = append(c.saved[port], cost.ID)
	}
}

func (c *cutting) closed() bool {
	open := c.open
	for _, n := range c.savers {
		open += n.Open
	}
	return open == 0
}

// takeCheckpoint begins one, if there is a place for it. If it parks, the cells
// are dropped afterwards.
func (d *Driver) takeCheckpoint(parks bool) bool {
	g, to := d.gen, d.chooseDestination(parks)
	if !to.memory && !to.disk {
		return d.rest()
	}

	g.colour++
	c := &cutting{destination: to, began: d.env.Now(), parks: parks, saved: map[uint64][]vnode.ID{}, snapshot: &snapshot{
		no: d.orders + 1, clock: d.Elapsed(), fed: g.fed, heard: maps.Clone(g.heard), costs: d.costs(),
	}}
	c.open = g.tally.Sent - g.tally.Output + g.departed.unhandled()
	orders := map[*node]order{}
	for _, n := range d.nodes {
		if !n.hasCells() {
			if n.seat != nil {
				c.open += n.unhandled()
			}
			continue
		}
		o := order{Kind: orderCut, Colour: g.colour}
		if c.memory {
			o.Keep = c.no
			if buddy := c.buddies[n]; buddy != nil {
				o.To, buddy.involved = append(o.To, buddy.self), true
			}
		}
		if c.disk {
			o.To = append(o.To, g.proc.Self())
		}
		orders[n] = o
	}

	g.cutting, d.urgent, d.handledAtCut = c, false, d.sum().Handled
	g.undoWith(func() {
		// What had no room in memory goes to disk at once.
		d.cramped = g.short && c.memory && d.diskWorks()
		d.urgent, d.handledAtCut, g.unbalanced = d.cramped, -1, g.unbalanced || parks
		d.restartInterval()
		d.settle()
	})
	if c.disk {
		d.beginArchive(c.snapshot, c.no, len(c.savers))
	}
	d.command(orders, func() {
		g.await(c.closed, func() { d.seal(c) })
	})
	return true
}

func (d *Driver) seal(c *cutting) {
	g := d.gen
	c.sealed = true
	for _, n := range c.savers {
		if c.memory {
			c.parts = append(c.parts, part{shareID{c.no, n.port}, c.saved[n.port]})
		}
	}
	copied := func() bool {
		for i, part := range c.parts {
			if saver := c.savers[i]; !saver.holds(part.id) || c.buddies[saver] != nil && !c.buddies[saver].holds(part.id) {
				return false
			}
		}
		return g.archive == nil || d.archived()
	}
	d.command(same(order{Kind: orderSeal}, c.savers), func() {
		g.await(copied, func() {
			took := d.env.Now().Sub(c.began)
			d.taken, d.setbacks, d.cramped = d.taken+1, 0, false
			d.adopt(c.snapshot)
			d.noteCheckpoint(c, took)
			d.cfg.Logger.Info("took a checkpoint", "took", took.Round(time.Millisecond), "in_memory", c.memory, "on_disk", c.file != nil)
			if !c.parks {
				d.settle()
				return
			}
			d.newGeneration()
			d.gen.cause, d.gen.waiting = "the nodes that stay cannot hold it", g.waiting
		})
	})
}

// adopt makes a checkpoint the one to go back to.
func (d *Driver) adopt(s *snapshot) {
	if d.latest = s; s.file != nil && s != d.base {
		d.base.close()
		d.base = s
		d.input.journal.Trim(s.fed.at)
	}
}

// settle ends a chain that has copied shares, whether it has succeeded or not.
func (d *Driver) settle() {
	g := d.gen
	g.dropArchive()
	g.cutting, g.undo, g.unchecked = nil, nil, true
	d.command(same(order{Kind: orderSettle, Keep: d.latest.inMemory(), Colour: g.colour}, d.nodes), func() {})
}

func (n *node) holds(id shareID) bool {
	return n.present() && slices.ContainsFunc(n.shares, func(h holding) bool { return h.shareID == id })
}

func (d *Driver) holders(id shareID) []*node {
	return d.where(func(n *node) bool { return n.holds(id) })
}

// whole reports whether the workers have every share of a checkpoint.
func (d *Driver) whole(s *snapshot) bool {
	return len(s.parts) > 0 && !slices.ContainsFunc(s.parts, func(p part) bool {
		return !d.anyNode(func(n *node) bool { return n.holds(p.id) })
	})
}

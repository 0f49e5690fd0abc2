package job

import (
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/checkpoint"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// By default, the time between checkpoints is so many times that of the last,
	// and at least calmInterval, or shakenInterval once the job has had to recover.
	intervalFactor = 25
	calmInterval   = 30 * time.Second
	shakenInterval = 2 * time.Second
	// assumedRate, in bytes a second, gives the time of the first.
	assumedRate = 200e6
	// maxJournal is the input after which a checkpoint goes to disk, unless the
	// cells are larger. Only such a checkpoint lets the driver forget input.
	maxJournal = 1 << 30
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

	lastCut, nextCut time.Time
	lastTook         time.Duration
	handledAtCut     int64
	// urgent is set when latest has been lost, and cramped when memory was short.
	urgent, cramped bool
	writing
}

// cutting is a checkpoint that is being taken; see cut.go for the method.
type cutting struct {
	*snapshot
	savers        []*node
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

func (d *Driver) checkpointIfDue() bool {
	if !d.urgent {
		if d.cfg.Spec.CheckpointEvery < 0 || !d.alarm.passed(d.nextCut) || d.sum().Handled == d.handledAtCut {
			return false
		}
		if d.nextCut = d.lastCut.Add(d.interval()); !d.alarm.passed(d.nextCut) { // the cells have grown
			return false
		}
	}
	return d.takeCheckpoint(false)
}

// restartInterval counts the time to the next checkpoint from now.
func (d *Driver) restartInterval() {
	d.lastCut = d.cfg.Host.Now()
	d.nextCut = d.lastCut.Add(d.interval())
}

func (d *Driver) interval() time.Duration {
	switch {
	case d.cfg.Spec.CheckpointEvery != 0:
		return d.cfg.Spec.CheckpointEvery
	case d.recoveries > 0:
		return max(shakenInterval, intervalFactor*d.expectedTime())
	}
	return max(calmInterval, intervalFactor*d.expectedTime())
}

// expectedTime returns how long the next checkpoint will take.
func (d *Driver) expectedTime() time.Duration {
	if d.lastTook > 0 {
		return d.lastTook
	}
	each, bytes := d.bytesByNode(len(d.nodes))
	if !d.cfg.Durable { // the workers do not all send to one
		bytes = slices.Max(each)
	}
	return time.Duration(min(float64(bytes)/assumedRate, 3600) * float64(time.Second))
}

// takeCheckpoint begins one, if there is a place for it. If it parks, the cells
// are dropped afterwards.
func (d *Driver) takeCheckpoint(parks bool) bool {
	g, savers := d.gen, d.where((*node).hasCells)
	bytes, total := d.bytesByNode(len(d.nodes))
	buddies, keep, paired := d.pairUp(savers, bytes)
	keep = keep && !parks && (!d.cramped || !d.diskWorks())
	long := int64(d.input.journal.End()-d.base.fed.at) > max(maxJournal, 2*total)
	toDisk := (!keep || !paired || long || d.cfg.Durable) && d.diskWorks()
	if !keep && !toDisk {
		return false
	}

	g.colour++
	c := &cutting{savers: savers, parks: parks, saved: map[uint64][]vnode.ID{}, snapshot: &snapshot{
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
		if keep {
			o.Keep = c.no
			if buddy := buddies[n]; buddy != nil {
				o.To, buddy.involved = append(o.To, buddy.self), true
			}
		}
		if toDisk {
			o.To = append(o.To, g.proc.Self())
		}
		orders[n] = o
	}

	began := d.cfg.Host.Now()
	g.cutting, d.urgent, d.handledAtCut = c, false, d.sum().Handled
	g.undoWith(func() {
		// What had no room in memory goes to disk at once.
		d.cramped = g.spoiled && keep && d.diskWorks()
		d.urgent, d.handledAtCut, g.unbalanced = d.cramped, -1, g.unbalanced || parks
		d.restartInterval()
		d.settle()
	})
	if toDisk {
		d.beginArchive(c.snapshot, c.no, len(savers))
	}
	d.command(orders, func() {
		g.await(c.closed, func() { d.seal(c, keep, buddies, began) })
	})
	return true
}

func (d *Driver) seal(c *cutting, keep bool, buddies map[*node]*node, began time.Time) {
	g := d.gen
	c.sealed = true
	for _, n := range c.savers {
		if keep {
			c.parts = append(c.parts, part{shareID{c.no, n.port}, c.saved[n.port]})
		}
	}
	copied := func() bool {
		for i, part := range c.parts {
			if saver := c.savers[i]; !saver.holds(part.id) || buddies[saver] != nil && !buddies[saver].holds(part.id) {
				return false
			}
		}
		return g.archive == nil || d.archived()
	}
	d.command(same(order{Kind: orderSeal}, c.savers), func() {
		g.await(copied, func() {
			d.lastTook = d.cfg.Host.Now().Sub(began)
			d.restartInterval()
			d.taken, d.setbacks, d.cramped = d.taken+1, 0, false
			d.adopt(c.snapshot)
			d.cfg.Logger.Info("took a checkpoint", "took", d.lastTook.Round(time.Millisecond), "in_memory", keep, "on_disk", c.file != nil)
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

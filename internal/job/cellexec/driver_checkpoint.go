package cellexec

import (
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/vnode"
)

const (
	// maxUnread is the output that Drive has yet to read, above which checkpoints
	// wait. Each checkpoint takes in more: the output that was holding the cells back.
	maxUnread = spoolMemory
	// maxJournal is the input after which a checkpoint goes to disk, unless the cells
	// are larger. Only such a checkpoint lets the driver forget input.
	maxJournal = 1 << 30
)

// snapshot is the driver's record of a checkpoint, or of the job's beginning.
type snapshot struct {
	no      uint64
	elapsed time.Duration
	// input and output say how far those had come at the cut.
	input  cursor
	output marks
	costs  []placement.Cell // by ID
	// shards are those that were to be kept in memory, and cells has their contents.
	shards []job.ShardID
	cells  map[job.ShardID][]vnode.ID
	file   checkpoint.File // nil unless it is on disk
	// resumable is set if this driver has written the file with all of the history.
	resumable bool
	// unsaved is set if the user's folder has failed to get it, and overBudget if it
	// is too large to go to disk in the background.
	unsaved, overBudget bool
}

// inMemory returns the checkpoint's number, or 0 if it has no shards to keep.
func (s *snapshot) inMemory() uint64 {
	if len(s.shards) == 0 {
		return 0
	}
	return s.no
}

func (s *snapshot) close() {
	if s.file != nil {
		s.file.Close()
	}
}

// checkpoints is the driver's state that concerns them, over all generations.
type checkpoints struct {
	// base is what no crash of workers can take away: the last checkpoint on
	// disk, or the beginning. latest is that or a later one in memory.
	base, latest *snapshot
	schedule     checkpoint.Schedule
	// handledAtCut is the count of handled messages at the last cut.
	handledAtCut int64
	// overdue is set when the last checkpoint has been lost, or has found no room.
	overdue bool
	// memoryShort is set when the workers had less room for shards than they reported.
	memoryShort bool

	write *diskWrite
	// diskTask waits for the driver's owner to take it. diskBegan is zero once it is done.
	// committing is set while that task is the last of a write.
	diskTask               *job.Task
	diskBegan, diskRetryAt time.Time
	committing             bool
	warnedOfBudget         bool
	// saved counts the checkpoints that have reached the disk, and unsaved those that the
	// user's folder has failed to get.
	saved, unsaved int

	// These are set by [Driver.Suspend], and once it is done.
	suspending, suspended bool
}

// pendingCheckpoint is one that is being taken; see [cut] for the method.
type pendingCheckpoint struct {
	*snapshot
	checkpoint.Destination
	// parks is set if the cells are to be dropped afterwards, and sealed once no
	// more messages will cross the cut.
	parks, sealed bool
	// inTransit is the balance of the driver and of the workers that have no cells.
	inTransit int64
}

func (c *pendingCheckpoint) shardOf(saver *job.Member) job.ShardID {
	return job.ShardID{Checkpoint: c.no, Port: saver.Port}
}

func (c *pendingCheckpoint) noteSaved(saver *job.Member, costs []cellCost) {
	for _, saved := range costs {
		c.costs[saved.ID] = saved.placement()
		c.cells[c.shardOf(saver)] = append(c.cells[c.shardOf(saver)], saved.ID)
	}
}

func (d *Driver) checkpointIfDue() bool {
	return d.output.unread() <= maxUnread &&
		(d.overdue || d.schedule.Due(func() bool { return d.gen.totals().Handled != d.handledAtCut })) &&
		d.takeCheckpoint(false)
}

// destination returns where a checkpoint would have to go now, before it is complete.
// One that is safe in memory goes to disk later; see [upload].
func (d *Driver) destination(parks bool) checkpoint.Destination {
	each, total := d.placer.Bytes()
	to, safe := checkpoint.InMemory(d.members, each)
	if parks || d.memoryShort && d.diskWorks() {
		to.Memory, to.Buddies, safe = false, nil, false
	}
	longJournal := int64(d.input.journal.End()-d.base.input.at) > max(maxJournal, 2*total)
	if to.Disk = (!safe || longJournal) && d.diskWorks(); to.Disk {
		to.Volume = total
	}
	return to
}

// takeCheckpoint begins one, if there is a place for it. The workers save their cells;
// when no more messages can cross the cut they seal their shards; and when every
// shard has reached its destinations, the checkpoint is the latest.
func (d *Driver) takeCheckpoint(parks bool) bool {
	g, to, began := d.gen, d.destination(parks), d.env.Now()
	if !to.Memory && !to.Disk {
		return d.retryLater()
	}
	if to.Disk {
		d.dropDiskWrite() // this one is newer
	}
	g.colour++
	totals, cmds := g.totals(), orders{}
	c := &pendingCheckpoint{Destination: to, parks: parks, inTransit: totals.unhandled() - g.outputs, snapshot: &snapshot{
		no: d.lastOrder + 1, elapsed: d.Elapsed(), input: g.fed, output: maps.Clone(g.received),
		costs: d.placer.ByID(), cells: map[job.ShardID][]vnode.ID{},
	}}
	for _, m := range c.Savers {
		c.inTransit -= g.traffic[m.Port].unhandled() // a saver reports its own balance
		o := cmds.of(m, orderCut)
		if o.Colour, o.Last = g.colour, d.suspending; c.Memory {
			o.Keep, c.shards = c.no, append(c.shards, c.shardOf(m))
		}
		if buddy := c.Buddies[m]; buddy != nil {
			o.To, buddy.Involved = append(o.To, buddy.Address), true
		}
		if c.Disk {
			o.To = append(o.To, g.space.Self())
		}
	}

	g.checkpoint, d.overdue, d.handledAtCut = c, false, totals.Handled
	g.begin(phaseCheckpointing, func(f fault) {
		// What had no room in memory goes to disk at once.
		d.memoryShort = f == faultMemory && c.Memory && d.diskWorks()
		d.overdue, d.handledAtCut, g.needsPlan = d.memoryShort, -1, g.needsPlan || parks
		d.schedule.Restart()
		d.cleanUp()
	})
	if c.Disk {
		d.beginDiskWrite(&diskWrite{of: c.snapshot, order: c.no, missingShards: len(c.Savers)}, d.cfg.Store)
	}
	d.command(cmds, func() {
		g.await(g.noneInTransit, func() {
			c.sealed = true
			d.command(sameOrder(order{Kind: orderSeal}, c.Savers), func() {
				g.await(d.stored, func() { d.completeCheckpoint(d.env.Now().Sub(began)) })
			})
		})
	})
	return true
}

// noneInTransit reports whether every message from before the cut has been handled or saved.
func (g *generation) noneInTransit() bool {
	inTransit := g.checkpoint.inTransit
	for _, m := range g.checkpoint.Savers {
		inTransit += g.traffic[m.Port].InTransit
	}
	return inTransit == 0
}

// stored reports whether the pending checkpoint has reached all of its destinations.
func (d *Driver) stored() bool {
	c := d.gen.checkpoint
	for i, shard := range c.shards {
		if saver := c.Savers[i]; !saver.Holds(shard) || c.Buddies[saver] != nil && !c.Buddies[saver].Holds(shard) {
			return false
		}
	}
	return !c.Disk || d.write == nil || d.written()
}

func (d *Driver) completeCheckpoint(took time.Duration) {
	g, c := d.gen, d.gen.checkpoint
	var waited time.Duration
	for _, m := range c.Savers {
		waited = max(waited, g.traffic[m.Port].Waited)
	}
	if d.memoryShort, d.latest = false, c.snapshot; c.file != nil {
		d.adoptFile(c.snapshot)
	} else if !d.env.Passed(d.diskRetryAt) {
		d.noteUnsaved(c.snapshot)
	}
	d.schedule.Completed(c.Volume, c.file != nil, took, waited)
	d.members.Record(inspect.Checkpointed, "")
	d.cfg.Logger.Info("took a checkpoint", "took", took.Round(time.Millisecond), "in_memory", c.Memory, "on_disk", c.file != nil)
	if c.parks {
		d.newGeneration("the nodes that stay cannot hold it", g.waiting)
	} else {
		d.cleanUp()
	}
}

// adoptFile makes a checkpoint that has reached the disk the base.
func (d *Driver) adoptFile(s *snapshot) {
	if d.latest.no < s.no {
		d.latest = s
	}
	if d.saved++; s.unsaved {
		d.unsaved--
	}
	d.base.close()
	d.base = s
	d.input.journal.Trim(s.input.at)
}

// checkpointCount is what the user is told. With a folder, only what --resume could use counts.
func (d *Driver) checkpointCount() int {
	if d.cfg.Durable {
		return d.saved
	}
	return d.schedule.Taken
}

// cleanUp ends an operation that has copied shards, whether it has succeeded or not.
func (d *Driver) cleanUp() {
	g := d.gen
	if !d.write.inBackground() {
		d.dropDiskWrite()
	}
	g.checkpoint, g.needsRepair = nil, true
	g.beginCopying(nil)
	d.command(sameOrder(order{Kind: orderCleanUp, Keep: d.latest.inMemory(), Colour: g.colour}, d.members.All), func() {})
}

// needsShardsOf reports whether a leaver has a shard that is not safe without it.
func (d *Driver) needsShardsOf(m *job.Member) bool {
	unsafe := func(id job.ShardID) bool {
		return m.Holds(id) && !checkpoint.Safe(d.members, checkpoint.Holders(d.members, id))
	}
	return d.latest.file == nil && slices.ContainsFunc(d.latest.shards, unsafe) &&
		(checkpoint.Complete(d.members, d.latest.shards) || d.members.Any((*job.Member).Pending))
}

// repairCopies begins to replace the copies of shards that have gone, or are about to leave.
func (d *Driver) repairCopies() bool {
	g := d.gen
	if !g.needsRepair || d.latest == d.base {
		return false
	}
	if !checkpoint.Complete(d.members, d.latest.shards) {
		d.latest, d.overdue = d.base, true
		d.cleanUp()
		return true
	}
	copies, ok := checkpoint.Repair(d.members, d.latest.shards)
	if !ok || len(copies) > 0 && d.memoryShort {
		return d.saveToDisk()
	}
	if g.needsRepair = false; len(copies) == 0 {
		return false
	}
	cmds := orders{}
	for _, c := range copies {
		cmds.of(c.From, orderCopy).addTransfer(c.To.Address, c.Shard)
		c.From.Involved, c.To.Involved = true, true
	}
	g.beginCopying(func(f fault) {
		d.memoryShort = f == faultMemory
		d.cleanUp()
	})
	missing := func(c checkpoint.Copy) bool { return !c.To.Holds(c.Shard) }
	d.command(cmds, func() { g.await(func() bool { return !slices.ContainsFunc(copies, missing) }, d.cleanUp) })
	return true
}

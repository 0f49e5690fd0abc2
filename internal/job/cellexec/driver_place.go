package cellexec

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/internal/wire"
)

// maxShardWait bounds the wait for the nodes that have the rest of a checkpoint.
const maxShardWait = time.Minute

// place begins to create or restore the generation's cells, if the nodes can hold them.
func (d *Driver) place() bool {
	g, s := d.gen, d.latest
	if d.replaying {
		return false
	}
	if d.input.repeating() {
		g.waiting = fmt.Sprintf("the input of the earlier run, to compare it (%d of %d messages)", d.input.count, d.input.toRepeat)
		return false
	}
	if !g.needsPlan || d.members.AwaitsStraggler() || !d.enoughNodes() {
		return false
	}
	level := !d.placedOnce || !d.cfg.Spec.NoBalance
	plan, short := d.placer.PlanRestore(placement.Capacity, level)
	if short > 0 {
		return d.lacksRoom(short)
	}
	if g.fitsSince = cmp.Or(g.fitsSince, d.env.Now()); !d.hasTurn() {
		return false
	}
	var abort func(fault)
	fromShards := false
	if checkpoint.Complete(d.members, s.shards) {
		// The cells must not push out the very shards that they are restored from.
		if beside, short := d.placer.PlanRestore(placement.BesideShards, level); short == 0 {
			plan, fromShards = beside, true
			abort = func(fault) { d.recover("a node has dropped its part of the checkpoint for lack of memory") }
		} else if s.file == nil {
			return d.saveToDisk()
		}
	}
	if !fromShards && (s != d.base || d.write != nil) {
		return d.fallBack()
	}
	if d.write != nil && d.write.of.no > s.no { // the job will need the input that this would let go
		d.dropDiskWrite()
	}
	g.needsPlan = false
	g.begin(phaseRestoring, abort)
	d.reserve(plan, func() {
		d.setQueued(false)
		if d.placedOnce = true; g.cause == "" {
			g.waiting = ""
		}
		d.restore(plan, fromShards)
	})
	return true
}

// enoughNodes reports whether there are enough nodes for the job's first start.
func (d *Driver) enoughNodes() bool {
	staying, want := len(d.members.Where((*job.Member).Staying)), max(d.cfg.Spec.MinNodes, 1)
	if d.placedOnce || staying >= want {
		return true
	}
	wanted := []string{"nodes with workers"}
	for _, key := range slices.Sorted(maps.Keys(d.cfg.Spec.Where)) {
		wanted = append(wanted, key+"="+d.cfg.Spec.Where[key])
	}
	d.gen.waiting = fmt.Sprintf("%s (%d of %d)", strings.Join(wanted, " and "), staying, want)
	switch refusals := d.members.Refusals(); {
	case refusals == nil || staying > 0 || d.members.Any((*job.Member).Pending):
	case d.cfg.WaitForRoom:
		d.gen.waiting += ": " + refusals.Error()
	default:
		d.fail(refusals)
	}
	return false
}

// lacksRoom refuses a new job that does not fit, unless it is to wait, and parks one that has run.
func (d *Driver) lacksRoom(short int64) bool {
	g, staying := d.gen, d.members.Where((*job.Member).Staying)
	g.fitsSince = time.Time{}
	_, shortAlone := d.placer.Plan(placement.WholeMemory, false)
	d.setQueued(len(staying) > 0 && shortAlone == 0)
	switch {
	case len(staying) == 0:
		g.waiting = "a node with workers"
	case shortAlone == 0:
		g.waiting = fmt.Sprintf("%s (it lacks %s)", waitingInQueue, size(short))
	case d.placedOnce || d.cfg.WaitForRoom:
		g.waiting = size(short) + " more memory"
	case d.members.Any((*job.Member).Pending):
		g.waiting = "nodes that have yet to answer"
	default:
		d.fail(d.tooLarge(staying))
	}
	if d.placedOnce {
		g.waiting += "; the job is parked: " + g.cause
	}
	if d.latest.file == nil && checkpoint.Complete(d.members, d.latest.shards) {
		return d.saveToDisk()
	}
	g.needsPlan = false
	return false
}

// fallBack gives up a checkpoint that lacks some shards. Their nodes may only be cut
// off, so it first waits for a tenth of the time that the job would lose. It also
// waits for a checkpoint that has all but reached the disk.
func (d *Driver) fallBack() bool {
	g := d.gen
	g.waiting = "the nodes that have the rest of its checkpoint: " + g.cause
	wait := min((d.latest.elapsed-d.base.elapsed)/10, maxShardWait)
	if d.members.Any((*job.Member).Pending) || d.write != nil {
		wait = maxShardWait
	}
	if !d.env.Passed(g.fitsSince.Add(wait)) {
		return d.retryLater()
	}
	d.cfg.Logger.Warn("part of the last checkpoint is lost; going further back", "to", d.base.elapsed.Round(time.Second))
	d.dropDiskWrite()
	d.latest = d.base
	d.rewind()
	g.waiting = "its cells to be restored: " + g.cause
	return true
}

// reserve has each node set aside the memory for the cells that it has, and for those
// that the plan gives it. Then it calls next. If another job has been quicker, or a
// receiver has begun to leave, it releases the memory and asks for a new plan instead.
// With a nil plan it only releases what is no longer needed.
func (d *Driver) reserve(plan []int, next func()) {
	needs, cmds, receivers := d.placer.Needs(plan), orders{}, map[*job.Member]*job.Session{}
	for _, to := range d.placer.Moves(plan) {
		receivers[to] = to.Session
	}
	for _, m := range d.members.All {
		if m.Active() && m.Reserved != needs[m.Index] {
			cmds[m] = d.orderToReserve(m, needs[m.Index])
		}
	}
	d.command(cmds, func() {
		for m, session := range receivers {
			if m.Session != session || !m.Staying() || m.Reserved != needs[m.Index] {
				if m.Session == session && m.Staying() {
					d.lostMemory()
				}
				d.reserve(nil, func() { d.gen.needsPlan = true })
				return
			}
		}
		for m := range receivers {
			m.Involved = true
		}
		next()
	})
}

// restore gives the nodes their cells: from shards, or else from the latest
// checkpoint's file, or else in their first state. The messages that crossed the
// cut follow once every cell is there to take them.
func (d *Driver) restore(plan []int, fromShards bool) {
	g, s, cmds, kind := d.gen, d.latest, orders{}, orderRestore
	if !fromShards && s.file == nil {
		kind = orderCreate
	}
	for id, m := range d.placer.Moves(plan) {
		o := cmds.of(m, kind)
		o.Cells = append(o.Cells, id)
		d.placer.SetOwner(id, m)
	}
	switch {
	case kind == orderCreate:
		d.command(cmds, d.run)
	case !fromShards:
		d.command(cmds, nil)
		loaded := g.op.ready
		d.sendRecords(recordCell, d.sendCell, func() {
			g.await(loaded, func() { d.sendRecords(recordMessage, d.resendMessage, d.run) })
		})
	case checkpoint.Complete(d.members, s.shards):
		resends := d.assignShards(cmds)
		d.command(cmds, func() { d.command(resends, d.run) })
	default: // a holder has gone since the plan was made
		d.newGeneration(g.cause, g.waiting)
	}
}

// run is the last step of phaseRestoring.
func (d *Driver) run() {
	g := d.gen
	g.phase, g.cause, g.waiting, g.needsRepair = phaseRunning, "", "", true
	d.stage, d.startedAt, d.handledAtCut = max(d.stage, stageDriving), cmp.Or(d.startedAt, d.env.Now()), 0
	d.schedule.Restart()
}

// assignShards adds to the orders which holder sends each cell to its node. That is
// the node itself if it has the shard. It returns the orders to resend the messages.
func (d *Driver) assignShards(cmds orders) (resends orders) {
	resends = orders{}
	for i, shard := range d.latest.shards {
		holders := checkpoint.Holders(d.members, shard)
		holder := holders[i%len(holders)]
		o := resends.of(holder, orderResend)
		o.Shards, holder.Involved = append(o.Shards, shard), true
		for _, id := range d.latest.cells[shard] {
			from, to := holder, d.placer.Owner(id)
			if slices.Contains(holders, to) {
				from = to
			}
			cmds.of(from, orderRestore).addTransfer(to.Address, shard, id)
		}
	}
	return resends
}

// sendRecords sends the records of one kind from the latest checkpoint's file, as
// fast as the workers take them.
func (d *Driver) sendRecords(kind checkpoint.Kind, send func([]byte) error, next func()) {
	g, file := d.gen, d.latest.file
	records := checkpoint.NewReader(file)
	g.await(func() bool {
		for g.outbox.Flush(g.space); g.outbox.Empty(); g.outbox.Flush(g.space) {
			_, data, err := records.Next(kind)
			if errors.Is(err, io.EOF) {
				return true
			}
			if err == nil {
				err = send(data)
			}
			if err != nil {
				d.fail(fmt.Errorf("read the checkpoint %s back: %w", file.Name(), err))
				break
			}
		}
		return false
	}, next)
}

func (d *Driver) sendCell(record []byte) error {
	in := wire.NewReader(record)
	if id := readCellID(d.layout, in); in.Err() == nil {
		d.gen.outbox.AddFor(d.placer.Owner(id).Address, tagCell, record)
	}
	return in.Err()
}

func (d *Driver) resendMessage(data []byte) error {
	e, err := readEnvelope(d.layout, data)
	if err == nil {
		d.gen.sendToCells(e)
	}
	return err
}

package cellexec

import (
	"fmt"
	"maps"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// maxRollbacks is how often a job goes back to one checkpoint. A cell that
	// kills whichever node it is on must not take the whole cluster down.
	maxRollbacks = 16
	// Copying may hold up a leaver for a fifth of its time, and at
	// most for maxLeaverWait.
	maxLeaverWait = 5 * time.Second
)

// phase is what a generation is doing. It has two idle phases, before and after its
// cells are placed. Every other phase is an [operation], and ends in an idle one:
//
//	offloading ⇄ unplaced ⇄ restoring → running ⇄ planning ⇄ migrating
//	                                    running ⇄ copying ← checkpointing ← running, planning
type phase int

const (
	phaseUnplaced   phase = iota // idle: it waits for nodes, memory or shards
	phaseOffloading              // a checkpoint goes from the workers' memory to disk
	phaseRestoring               // the cells are created, or restored from a checkpoint

	// From here on, the cells are placed and their handlers run.
	phaseRunning  // idle
	phasePlanning // memory is reserved for a migration, or released after one
	phaseMigrating
	phaseCheckpointing
	phaseCopying // shards are copied, written to disk or dropped
)

// operation is a chain of steps with the workers. One is under way at a time.
type operation struct {
	// next is the next step, to be taken once ready holds.
	ready func() bool
	next  func()
	// abort is set if the operation relies on shards or on the disk. It is called in
	// place of next after a fault, or if a leaver cannot wait any longer.
	abort func(fault)
	fault fault
	// newLeaver is set when a node has begun to leave since the operation began.
	newLeaver bool
}

// fault is what has gone wrong with an operation. A higher one replaces a lower.
type fault int

const (
	noFault     fault = iota
	faultLost         // a holder of shards has gone, or the disk has failed
	faultMemory       // a worker has dropped a shard for lack of memory
)

// generation is all of a driver's state that a recovery throws away.
type generation struct {
	space  *job.Process
	outbox job.Outbox
	phase  phase
	op     operation

	// cause says why the cells have to be restored, and waiting what the job lacks.
	cause, waiting string
	// fitsSince is when the nodes were first found able to hold the job, or when it last
	// moved up in their queues, whichever is later. ahead counts the jobs that were before it there.
	fitsSince time.Time
	ahead     int
	// needsPlan is set when a new placement may differ from the last, and
	// needsRepair when the checkpoint may lack copies.
	needsPlan, needsRepair bool
	// retryAt delays the next attempt at an operation that could not begin.
	retryAt time.Time

	colour     uint32 // of the latest cut; see [cut]
	checkpoint *pendingCheckpoint

	// traffic is as each worker last reported it, by port. Those that have left stay in it.
	traffic map[uint64]traffic
	feeder
	collector
	detector quietDetector
}

func (g *generation) running() bool { return g.phase >= phaseRunning }

func (g *generation) busy() bool { return g.op.ready != nil }

// begin starts an operation. abort may be nil.
func (g *generation) begin(p phase, abort func(fault)) { g.phase, g.op = p, operation{abort: abort} }

// beginCopying starts an operation on shards, whether or not the cells are placed.
func (g *generation) beginCopying(abort func(fault)) {
	if g.running() {
		g.begin(phaseCopying, abort)
	} else {
		g.begin(phaseOffloading, abort)
	}
}

// await has the operation go on with next, once ready holds. A step that does not
// call it is the operation's last.
func (g *generation) await(ready func() bool, next func()) { g.op.ready, g.op.next = ready, next }

func (g *generation) noteFault(f fault) { g.op.fault = max(g.op.fault, f) }

// newGeneration starts the job afresh from its latest checkpoint.
func (d *Driver) newGeneration(cause, waiting string) {
	// A write in the background that has all its shards needs no workers, and may be what saves the job.
	if !d.write.inBackground() || d.write.missingShards > 0 {
		d.dropDiskWrite()
	}
	me := ownership.Member{Endpoint: ownership.Endpoint{Node: d.cfg.Node, Port: job.DriverPort}, Name: "the driver"}
	space := delivery.Found(me, d.cfg.Limits, d.env.SpaceDialer(job.DriverPort))
	space.Assume(interval.Range(uint64(cell.Driver), uint64(cell.Driver)+1)) // granted at once, since the driver leads the space
	d.gen = &generation{space: &job.Process{Process: space}, cause: cause, waiting: waiting, needsPlan: true, traffic: map[uint64]traffic{}}
	for _, m := range d.members.All {
		m.EndSession()
		d.members.Invite(m)
	}
	d.rewind()
}

// rewind makes the latest checkpoint the starting point of a generation that has no cells yet.
func (d *Driver) rewind() {
	g, s := d.gen, d.latest
	d.placer.Reset(s.costs)
	g.fed, g.collector = s.input, collector{received: maps.Clone(s.output), queues: map[vnode.ID]*reorderQueue{}}
	g.behind = len(d.cellsBehind())
	d.input.replayEnd = d.input.journal.End()
}

// recover takes the job back to its latest checkpoint.
func (d *Driver) recover(cause string) {
	d.members.Record(inspect.Recovered, "")
	d.schedule.Recoveries++
	if d.schedule.Rollbacks++; d.schedule.Rollbacks > maxRollbacks {
		d.fail(fmt.Errorf("%w: %s, and the job has gone back %d times without reaching a checkpoint; "+
			"see the nodes' logs for why they fail, or take checkpoints more often", cell.ErrNodeLost, cause, maxRollbacks))
		return
	}
	d.cfg.Logger.Warn("recovering", "because", cause)
	d.newGeneration(cause, "its cells to be restored: "+cause)
}

// operate takes the next step of the operation that is under way, or begins one.
// It reports whether it did anything.
func (d *Driver) operate() bool {
	g := d.gen
	switch op := g.op; {
	case d.stage >= stageCollecting:
		return false
	case d.retireLeavers():
	case d.suspending && !g.busy():
		return d.suspend()
	case g.phase == phaseUnplaced:
		return d.env.Passed(g.retryAt) && d.place()
	case g.phase == phaseRunning:
		return d.beginUpload() || d.replan() || d.env.Passed(g.retryAt) && (d.repairCopies() || d.checkpointIfDue()) || d.followSpeeds()
	case op.abort != nil && (op.fault != noFault || d.holdsUpLeaver()):
		g.takeStep(func() { op.abort(op.fault) })
	case g.phase == phaseMigrating && op.newLeaver:
		// Any of the moving cells could be in a long handler, and the leaver cannot wait for that.
		g.op.newLeaver = false
		for _, m := range d.members.Where((*job.Member).Active) {
			d.sendOrder(m, order{Kind: orderHalt})
		}
	case op.ready():
		g.takeStep(op.next)
	default:
		return false
	}
	return true
}

// takeStep calls a step, and returns to an idle phase if that was the operation's last.
func (g *generation) takeStep(step func()) {
	g.await(nil, nil)
	switch step(); {
	case g.busy():
	case g.running():
		g.begin(phaseRunning, nil)
	default:
		g.begin(phaseUnplaced, nil)
	}
}

// retryLater is for an operation that cannot begin yet, and should not be tried in every step.
func (d *Driver) retryLater() bool {
	d.gen.retryAt = d.env.Now().Add(reportEvery)
	d.env.WakeBy(d.gen.retryAt)
	return false
}

// holdsUpLeaver reports whether copying should give way to moving a leaver's cells.
func (d *Driver) holdsUpLeaver() bool {
	g := d.gen
	return g.running() && g.needsPlan && (g.checkpoint == nil || !g.checkpoint.parks) && d.members.Any(func(m *job.Member) bool {
		return m.HasCells() && m.Leaving && d.waitedEnough(m)
	})
}

// waitedEnough reports whether a leaver has given copying all the time that it can spare.
func (d *Driver) waitedEnough(m *job.Member) bool {
	return d.env.Passed(m.LeavingSince.Add(min(m.LeaveWithin/5, maxLeaverWait)))
}

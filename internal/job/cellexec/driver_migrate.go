package cellexec

import (
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/placement"
)

// planDelay lets nodes that come or go together be planned for together.
const planDelay = 20 * time.Millisecond

// replan begins to make and carry out a new plan, if the workers have changed.
func (d *Driver) replan() bool {
	g := d.gen
	if !g.needsPlan && (g.waiting == "" || !d.diskWorks()) { // a job that waits for room is parked once the disk works
		return false
	}
	at := d.env.Now().Add(planDelay)
	g.begin(phasePlanning, nil)
	g.await(func() bool { return d.env.Passed(at) }, func() {
		g.needsPlan, g.waiting = false, ""
		plan, short := d.placer.Plan(placement.Capacity, d.mayLevel())
		if short > 0 {
			g.waiting = "room for a leaver's cells"
		}
		switch {
		case short > 0 && d.members.AwaitsStraggler():
			g.needsPlan = true
		case short > 0 && d.diskWorks():
			d.takeCheckpoint(true)
		default:
			d.migrate(plan)
		}
	})
	return true
}

// followSpeeds begins to move cells off the nodes that would finish last, if that pays.
func (d *Driver) followSpeeds() bool {
	return d.gen.waiting == "" && d.mayLevel() && d.migrate(d.placer.PlanBySpeed())
}

// mayLevel reports whether cells may move only to level the load. One of them could be in
// a long handler, which a leaver cannot wait for. There is a new plan once it has gone.
func (d *Driver) mayLevel() bool {
	return !d.cfg.Spec.NoBalance && !d.members.Any(func(m *job.Member) bool { return m.Active() && m.Leaving })
}

// migrate begins to move the cells to where a plan has them, and reports whether any moves.
func (d *Driver) migrate(plan []int) bool {
	if plan == nil {
		return false
	}
	g, cmds := d.gen, orders{}
	for id, to := range d.placer.Moves(plan) {
		cmds.of(d.placer.Owner(id), orderMigrate).addTransfer(to.Address, job.ShardID{}, id)
	}
	if len(cmds) == 0 {
		return false
	}
	g.begin(phasePlanning, nil)
	d.reserve(plan, func() {
		g.phase, g.detector = phaseMigrating, quietDetector{}
		began, traffic := d.env.Now(), placement.Traffic(d.placer.Cells, plan, len(d.members.All))
		// A node refuses cells only if it is leaving, which calls for the next plan anyway.
		d.command(cmds, func() {
			took := d.env.Now().Sub(began)
			d.cfg.Logger.Debug("moved cells", "most_through_one_node", size(traffic), "took", took)
			d.placer.Moved(traffic, took)
			g.phase = phasePlanning
			d.reserve(nil, func() {})
		})
	})
	return true
}

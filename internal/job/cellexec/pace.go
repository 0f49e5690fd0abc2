package cellexec

// This file has cells follow the nodes' speed: a worker's side, then the driver's.

import (
	"time"

	"github.com/phx-grid/phx/internal/job/placement"
)

// demand sums up the time for which the job wants the node's cores, whether it
// gets them or not: other jobs and other programs slow it down alike.
type demand struct {
	cores  int
	since  time.Time
	unpaid time.Duration
}

// noteDemand follows every change in what runs or could.
func (s *shift) noteDemand() {
	dm, cores := &s.demand, s.handlers
	if s.mayStart() {
		cores += len(s.ready)
	}
	if cores = min(cores, s.worker.cfg.Workers); cores != dm.cores {
		dm.accrue(s.worker.env.Now())
		dm.cores = cores
	}
}

func (dm *demand) accrue(now time.Time) {
	if dm.cores > 0 {
		dm.unpaid += time.Duration(dm.cores) * now.Sub(dm.since)
	}
	dm.since = now
}

// take returns the time since the last call. A handler that got work done is
// charged with it. That of the others, such as loading, says nothing of speed.
func (dm *demand) take(now time.Time) (busy time.Duration) {
	dm.accrue(now)
	busy, dm.unpaid = dm.unpaid, 0
	return busy
}

// forgetAfter is for how many windows the speed of a node without work holds.
// Then it is taken for average, and so gets the chance to show that it is.
const forgetAfter = 25

// pacing is the driver's state between looks at the nodes' speeds.
type pacing struct {
	pacer placement.Pacer
	// measured is set when there is news since the last look.
	measured bool
	nextLook time.Time
}

func (d *Driver) noteSpeed(n *node, r report) {
	if r.Busy > n.Busy {
		n.meter.Add(r.Work-n.Work, r.Busy-n.Busy, r.Workers, d.pacer.Window())
		n.measuredAt, d.measured = d.env.Now(), true
	}
}

// speeds returns that of each node that stays, and whether they are in work a
// second. If no node has been measured, they are counts of workers.
func (d *Driver) speeds() (speeds []float64, measured bool) {
	speeds = make([]float64, len(d.nodes))
	work := make([]float64, len(d.nodes))
	for _, c := range d.cells {
		if c.Node != placement.Nowhere {
			work[c.Node] += c.Work
		}
	}
	var sum, cores float64
	stale := d.env.Now().Add(-forgetAfter * d.pacer.Window())
	for i, n := range d.nodes {
		if n.staying() && (work[i] > 0 || n.measuredAt.After(stale)) {
			if speeds[i] = n.meter.Speed(n.Workers) * float64(n.Workers); speeds[i] > 0 {
				sum, cores = sum+speeds[i], cores+float64(n.Workers)
			}
		}
	}
	average := 1.0
	if cores > 0 {
		average = sum / cores
	}
	for i, n := range d.nodes {
		if n.staying() && speeds[i] == 0 {
			speeds[i] = average * float64(n.Workers)
		}
	}
	return speeds, cores > 0
}

// keepPace begins to move cells off the nodes that would finish last, if it pays.
func (d *Driver) keepPace() bool {
	if !d.measured || d.gen.waiting != "" || !d.env.Passed(d.nextLook) || !d.mayLevel() {
		return false
	}
	var placed []int
	if nodes, measured := d.offers(capacity); measured {
		placed = d.pacer.Look(d.env.Now(), d.cells, nodes)
	}
	// A look takes time in proportion to the cells.
	d.measured, d.nextLook = false, d.env.Now().Add(max(d.pacer.Window()/2, time.Duration(len(d.cells))*5*time.Microsecond))
	if placed != nil {
		d.carryOut(placed)
	}
	return placed != nil
}

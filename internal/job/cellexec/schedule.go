package cellexec

// This file decides when checkpoints are taken.

import (
	"math"
	"time"
)

const (
	// By default, the time between checkpoints is so many times their cost, and at
	// least calmInterval. Crashes can shorten it, down to leastInterval.
	intervalFactor = 25
	calmInterval   = 30 * time.Second
	leastInterval  = time.Second
	// assumedRate, in bytes a second, gives the cost until one has been measured.
	assumedRate = 200e6
	// Below tellingVolume, the cost is that of the round trips.
	tellingVolume = 8 << 20
	// maxUnread is the output that Drive has yet to read, above which checkpoints
	// wait. Each adds what was holding the cells back.
	maxUnread = spoolMemory
)

// schedule is the driver's state between checkpoints.
type schedule struct {
	lastCut, nextCut time.Time
	handledAtCut     int64
	// urgent is set when the last has been lost, or has found no room.
	urgent bool

	// The last one cost so much, for so many bytes through its narrowest place.
	lastCost   time.Duration
	lastVolume int64
	lastDisk   bool
}

func (d *Driver) checkpointIfDue() bool {
	if d.output.backlog.End()-d.output.read > maxUnread {
		return false
	}
	if !d.urgent {
		if d.cfg.Spec.CheckpointEvery < 0 || !d.env.Passed(d.nextCut) || d.sum().Handled == d.handledAtCut {
			return false
		}
		if d.nextCut = d.lastCut.Add(d.interval()); !d.env.Passed(d.nextCut) { // it would cost more by now
			return false
		}
	}
	return d.takeCheckpoint(false)
}

// restartInterval counts the time to the next checkpoint from now.
func (d *Driver) restartInterval() {
	d.lastCut = d.env.Now()
	d.nextCut = d.lastCut.Add(d.interval())
}

func (d *Driver) interval() time.Duration {
	if every := d.cfg.Spec.CheckpointEvery; every != 0 {
		return every
	}
	cost := d.expectedCost()
	interval := max(calmInterval.Seconds(), intervalFactor*cost)
	if d.recoveries > 0 {
		// This is Young's interval, which weighs the cost against the work that
		// crashes undo. It is halved for each time that it was not reached.
		betweenCrashes := d.env.Now().Sub(d.stopwatch.since).Seconds() / float64(d.recoveries)
		young := math.Ldexp(math.Sqrt(2*cost*betweenCrashes), -max(d.setbacks-1, 0))
		interval = min(interval, max(young, leastInterval.Seconds()))
	}
	const month = 30 * 24 * 3600 // which keeps it in range
	return time.Duration(min(interval, month) * float64(time.Second))
}

// expectedCost returns the seconds that a checkpoint would take now.
func (d *Driver) expectedCost() float64 {
	to := d.chooseDestination(false)
	if d.lastCost == 0 || to.disk != d.lastDisk {
		return max(d.lastCost.Seconds(), float64(to.volume)/assumedRate)
	}
	return d.lastCost.Seconds() * max(1, float64(to.volume)/float64(max(d.lastVolume, tellingVolume)))
}

// noteCheckpoint learns from one that is complete. Waiting for a long handler is
// no cost, as the other cells run on, but it may have hidden the copying.
func (d *Driver) noteCheckpoint(c *cutting, took time.Duration) {
	var waited time.Duration
	for _, n := range c.savers {
		waited = max(waited, n.Waited)
	}
	copying := time.Duration(min(float64(c.volume)/assumedRate, took.Seconds()) * float64(time.Second))
	d.lastCost, d.lastVolume, d.lastDisk = max(took-waited, copying), c.volume, c.file != nil
	d.restartInterval()
}

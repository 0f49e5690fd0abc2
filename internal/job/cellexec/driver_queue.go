package cellexec

import (
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job"
)

const (
	// firstPick is the time that each queued job gets to take memory which has come free,
	// before the next in the queue may. It covers a report and a reservation. So a job
	// that still does not fit delays those behind it, and does not block them.
	firstPick = 3 * reportEvery
	// outrankedAfter is how long a job stands still before it blames one of higher priority.
	outrankedAfter = time.Second

	waitingInQueue = "memory that other jobs hold"
)

// SetPaused stops the job's handlers, or lets them go on. A job that is paused keeps its
// memory, and its cells are still moved and saved.
func (d *Driver) SetPaused(paused bool) {
	if terms := d.members.Terms(); !d.ended() {
		terms.Paused = paused
		d.members.SetTerms(terms)
		d.step()
	}
}

// setQueued takes a place in the hosts' queues, or gives it up.
func (d *Driver) setQueued(queued bool) {
	terms := d.members.Terms()
	terms.Queued = queued
	d.members.SetTerms(terms)
}

// hasTurn reports whether a job that fits may take its memory now.
func (d *Driver) hasTurn() bool {
	g, terms := d.gen, d.members.Terms()
	if terms.Paused && !d.placedOnce {
		g.fitsSince = time.Time{}
		return false
	}
	ahead := 0
	for _, m := range d.members.Where((*job.Member).Staying) {
		ahead = max(ahead, m.Ahead)
	}
	if terms.Queued && ahead < g.ahead { // the queue moves, so those still ahead get their time anew
		g.fitsSince = d.env.Now()
	}
	g.ahead = ahead
	return !terms.Queued || d.env.Passed(g.fitsSince.Add(time.Duration(ahead)*firstPick))
}

// lostMemory follows a reservation that another job has come before. The queue then
// settles which goes first, or both might give way again and again.
func (d *Driver) lostMemory() {
	if g := d.gen; !g.running() {
		g.fitsSince, g.waiting = time.Time{}, waitingInQueue
		d.setQueued(true)
	}
}

// state returns the job's [inspect.Job.State], and what it waits for.
func (d *Driver) state() (state, waiting string) {
	g, terms := d.gen, d.members.Terms()
	_, still := d.Ages(d.env.Now())
	switch {
	case terms.Paused:
		return inspect.Paused, inspect.ForResume
	case terms.Queued, !d.placedOnce && g.waiting != "" && !d.input.repeating():
		return inspect.Queued, g.waiting
	case g.waiting == "" && still >= outrankedAfter.Seconds() && d.members.Any(func(m *job.Member) bool { return m.HasCells() && m.Outranked }):
		return inspect.Running, "cores that a job of higher priority has"
	}
	return inspect.Running, g.waiting
}

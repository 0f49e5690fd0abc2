package taskexec

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
)

const (
	// lookAhead is the work that a worker gets beyond what it runs, so that it does not wait
	// for the driver between short tasks. maxAhead and maxAheadBytes bound that.
	lookAhead     = 100 * time.Millisecond
	maxAhead      = 1024
	maxAheadBytes = 8 << 20
	// recallAfter is how long a task may wait at one worker while another has a free slot. It
	// doubles each time, or a task could pass between busy hosts for ever and miss its turn on each.
	recallAfter = 200 * time.Millisecond
	maxRecalls  = 6
	// takeoverWait is how long a new driver waits to hear what the workers have. It covers their
	// noticing that the old one has gone.
	takeoverWait = 10 * time.Second
)

// Step does all that the calls since the last have made possible. The clock's WakeAt asks for it too.
func (d *Driver) Step() {
	d.now = d.cfg.Clock.Now()
	var wakeAt time.Time
	passed := func(t time.Time) bool {
		if d.now.Before(t) && (wakeAt.IsZero() || t.Before(wakeAt)) {
			wakeAt = t
		}
		return !d.now.Before(t)
	}
	d.checkRefusals()
	d.heard = d.begun || !d.awaitsAnswers(passed)
	d.begun = d.begun || d.heard && d.takers() >= max(d.cfg.MinNodes, 1)
	if d.stopping && !d.stopped && d.heard && (d.inputEnded || d.next > d.lastClaimed) {
		d.dropUnstarted()
	}
	if d.begun && !d.stopping && !d.terms.Paused && (!d.cfg.Lockstep || d.held == 0) {
		d.assign()
		d.recall(passed)
	}
	for _, m := range d.members {
		d.flush(m)
	}
	if !wakeAt.IsZero() {
		d.cfg.Clock.WakeAt(wakeAt)
	}
}

// awaitsAnswers reports whether a member may still tell of tasks that it has from an earlier driver.
func (d *Driver) awaitsAnswers(passed func(time.Time) bool) bool {
	return d.cfg.Invitation.Detached && d.cfg.WaitForRoom && slices.ContainsFunc(d.members, (*Member).invited) && !passed(d.began.Add(takeoverWait))
}

// assign first fills the workers' slots, in turn, and then their queues.
func (d *Driver) assign() {
	ahead := 0
	if d.meanTime > 0 && !d.cfg.Lockstep {
		ahead = int(min(lookAhead/d.meanTime, maxAhead))
	}
	for _, perSlot := range []int{1, 1 + ahead} {
		wants := func(m *Member) bool {
			return m.takesTasks() && len(m.tasks) < m.slots*perSlot && (perSlot == 1 || m.inputBytes < maxAheadBytes && !m.recalled)
		}
		for hungry := slices.Clone(d.members); len(hungry) > 0; {
			hungry = slices.DeleteFunc(hungry, func(m *Member) bool { return !wants(m) || !d.give(m) })
		}
	}
}

// give reports whether there was a task for the worker.
func (d *Driver) give(m *Member) bool {
	t := d.nextAgain(m)
	// The tasks that have come back are not held up, since the caller may be waiting for just those.
	for t == nil && len(d.fresh) > 0 && d.held < maxHeld && d.heldBytes < maxBytes {
		t = job.Dequeue(&d.fresh)
		if t.queued, d.freshBytes = false, d.freshBytes-int64(len(t.Input)); t.worker != nil || t.finished {
			t = nil
		}
	}
	if t == nil {
		return false
	}
	t.worker, t.since, m.tasks[t] = m, d.now, true
	m.order.Tasks, m.inputBytes = append(m.order.Tasks, t.Task), m.inputBytes+int64(len(t.Input))
	return true
}

func (d *Driver) nextAgain(m *Member) *task {
	for i := 0; i < len(d.again); i++ {
		t := d.again[i]
		claimed := t.worker != nil || t.finished
		if !claimed && !d.mayTake(m, t) {
			continue
		}
		if t.queued, d.again = false, slices.Delete(d.again, i, i+1); !claimed {
			return t
		}
		i--
	}
	return nil
}

// recall asks for the tasks that wait behind others, if a slot is free elsewhere.
func (d *Driver) recall(passed func(time.Time) bool) {
	if len(d.fresh) > 0 && d.held < maxHeld && d.heldBytes < maxBytes || !slices.ContainsFunc(d.members, (*Member).hasFreeSlot) {
		return
	}
	for _, m := range d.members {
		if m.recalled || len(m.tasks) == m.running || !slices.ContainsFunc(d.members, func(o *Member) bool { return o != m && o.hasFreeSlot() }) {
			continue
		}
		for t := range m.tasks {
			if !t.started && passed(t.since.Add(recallAfter<<min(t.recalls, maxRecalls))) {
				m.recalled, m.order.Recall = true, true
			}
		}
	}
}

func (d *Driver) flush(m *Member) {
	o := m.order
	if m.order = (Order{}); m.session == 0 || m.observer && o.Invite == nil && !o.End {
		return
	}
	if o.Invite != nil || o.Terms != nil || len(o.Saved)+len(o.Tasks) > 0 || o.Recall || o.Probe > 0 || o.End {
		o.Job, o.Session = d.cfg.Job, m.session
		d.cfg.Send(m.ID, o)
	}
}

package taskexec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/routing/peer"
)

// A task that kills its hosts does so at about the same point of each run, while spot machines
// die at any point. So a task is given up after likeCrashes at a like age, or maxCrashes at any.
// Ages are alike within a factor of 2, and the time that it takes to notice a crash.
const (
	likeCrashes = 4
	maxCrashes  = 12
	noticeTime  = 10 * time.Second
	// isolateAfter is the crashes from which two such tasks no longer share a worker, so
	// that one is not given up for the other's fault.
	isolateAfter = 2
)

// crash is the loss of a worker that had a task.
type crash struct {
	host string
	age  time.Duration
}

// Member is the driver's record of a node.
type Member struct {
	ID      peer.ID
	Name    string
	State   job.State
	Leaving bool
	// Tasks counts its results.
	Tasks int64

	observer bool
	// session is 0 unless it is invited, and slots until it has answered.
	session          uint64
	slots            int
	refusal, waiting string
	probed           uint64
	// recalled is set from a recall until its next report.
	recalled bool

	// tasks are those that it has no result for. So many of them are running.
	tasks      map[*task]bool
	running    int
	inputBytes int64
	order      Order // what Step is to send
}

func (m *Member) invited() bool {
	return m.session != 0 && !m.observer && m.slots == 0 && m.refusal == ""
}
func (m *Member) working() bool { return m.session != 0 && m.slots > 0 }

func (m *Member) takesTasks() bool  { return m.working() && !m.Leaving && m.refusal == "" }
func (m *Member) hasFreeSlot() bool { return m.takesTasks() && len(m.tasks) < m.slots }

func (m *Member) release(t *task) {
	if !m.tasks[t] {
		return
	}
	if delete(m.tasks, t); t.started {
		m.running--
	}
	t.started, m.inputBytes = false, max(0, m.inputBytes-int64(len(t.Input)))
}

func (d *Driver) member(id peer.ID) *Member {
	if i := slices.IndexFunc(d.members, func(m *Member) bool { return m.ID == id }); i >= 0 {
		return d.members[i]
	}
	return nil
}

func (d *Driver) takers() (count int) {
	for _, m := range d.members {
		if m.takesTasks() {
			count++
		}
	}
	return count
}

// Join tells of a member that is present. Unless it works, it only gets to list the job.
func (d *Driver) Join(id peer.ID, name string, works bool) {
	m := d.member(id)
	if m == nil {
		m = &Member{ID: id, Name: name, observer: !works, tasks: map[*task]bool{}}
		d.members = append(d.members, m)
	}
	if m.session == 0 && m.State != job.Left {
		d.invite(m)
	}
}

func (d *Driver) invite(m *Member) {
	d.lastSession++
	invitation := d.cfg.Invitation
	if m.observer {
		invitation = Invitation{App: invitation.App, Observer: true}
	}
	m.session, m.order = d.lastSession, Order{Invite: &invitation, Terms: new(d.terms), Probe: d.probe}
}

// Lost tells of a member that has left or failed, or that messages to or from it may be lost.
func (d *Driver) Lost(id peer.ID, failed bool) {
	m := d.member(id)
	if m == nil || m.session == 0 {
		return
	}
	crashed := failed && !m.Leaving && m.working()
	d.endSession(m, crashed)
	switch {
	case m.State == job.New: // a long job may see any number of those
		d.members = slices.DeleteFunc(d.members, func(other *Member) bool { return other == m })
	case failed:
		d.setState(m, job.Failed)
	default:
		d.setState(m, job.Left)
	}
	if crashed {
		d.probe++
		for _, other := range d.members {
			other.order.Probe = d.probe
		}
	}
}

func (d *Driver) endSession(m *Member, crashed bool) {
	d.now = d.cfg.Clock.Now()
	for _, t := range slices.SortedFunc(maps.Keys(m.tasks), func(a, b *task) int { return cmp.Compare(a.Seq, b.Seq) }) {
		// One that has not been reported as started may have killed the worker too quickly for that.
		if crashed && t.submitted {
			t.crashes = append(t.crashes, crash{m.Name, d.now.Sub(t.since)})
		}
		if crashed && t.killsHosts() {
			d.giveUp(t)
		} else {
			d.requeue(t)
		}
	}
	for _, t := range d.tasks {
		if t.worker == m {
			t.worker = nil
		}
	}
	m.session, m.slots, m.refusal, m.waiting, m.recalled, m.order = 0, 0, "", "", false, Order{}
}

func (t *task) killsHosts() bool {
	alike := 0
	for _, c := range t.crashes {
		if last := t.crashes[len(t.crashes)-1].age; max(c.age, last) <= 2*min(c.age, last)+noticeTime {
			alike++
		}
	}
	return alike >= likeCrashes || len(t.crashes) >= maxCrashes
}

func (d *Driver) giveUp(t *task) {
	t.worker.release(t)
	t.worker, t.finished = nil, true
	r := Result{Seq: t.Seq, Output: t.Input, Failed: true}
	for _, c := range t.crashes {
		r.Crashes = append(r.Crashes, c.host)
	}
	d.deliver(t, r)
}

// mayTake reports whether a worker may have a task that has come back.
func (d *Driver) mayTake(m *Member, t *task) bool {
	if t.avoid == m && slices.ContainsFunc(d.members, func(o *Member) bool { return o != m && o.hasFreeSlot() }) {
		return false
	}
	if len(t.crashes) == 0 {
		return true
	}
	// Hosts that die together are noticed one by one, and a task must not be blamed for each of
	// them. So the worker must have answered since the last crash.
	if m.probed != d.probe {
		return false
	}
	if len(t.crashes) >= isolateAfter {
		for other := range m.tasks {
			if len(other.crashes) >= isolateAfter {
				return false
			}
		}
	}
	return true
}

// Receive takes a report, whose results have their attachments.
func (d *Driver) Receive(from peer.ID, r Report) {
	m := d.member(from)
	if m == nil || m.session == 0 || m.session != r.Session || m.observer && !r.Quit {
		for _, result := range r.Results {
			result.Attachment.Close()
		}
		return
	}
	d.now = d.cfg.Clock.Now()
	if r.Slots > 0 {
		m.slots = r.Slots
		d.setState(m, job.Working)
	}
	m.Leaving, m.refusal = m.Leaving || r.Leaving, cmp.Or(m.refusal, r.Refusal)
	m.waiting, m.probed, m.recalled = r.Waiting, max(m.probed, r.Probe), false
	for _, seq := range r.Started {
		d.takeStart(m, seq)
	}
	for _, result := range r.Results {
		d.takeResult(m, result)
	}
	for _, seq := range r.Returned {
		if t := d.tasks[seq]; t != nil && m.tasks[t] {
			t.avoid, t.recalls = m, t.recalls+1
			d.requeue(t)
		}
	}
	if !r.Quit {
		return
	}
	if d.endSession(m, false); !m.Leaving {
		d.invite(m)
	} else if m.State == job.Working {
		d.setState(m, job.Left)
	}
}

func (d *Driver) setState(m *Member, state job.State) {
	if kinds := [...]inspect.EventKind{job.Working: inspect.Joined, job.Left: inspect.Left, job.Failed: inspect.Crashed}; m.State != state {
		d.events = append(d.events, inspect.Event{Seconds: d.now.Sub(d.began).Seconds(), Kind: kinds[state], Node: m.Name})
		d.events = d.events[max(len(d.events)-inspect.MaxEvents, 0):]
	}
	m.State = state
}

// refusals returns why the members refuse the job, if all that could work on it do.
func (d *Driver) refusals() string {
	var reasons []string
	for _, m := range d.members {
		if m.takesTasks() || m.invited() {
			return ""
		} else if m.refusal != "" {
			reasons = append(reasons, m.Name+": "+m.refusal)
		}
	}
	slices.Sort(reasons)
	return strings.Join(reasons, "; ")
}

// checkRefusals fails a job that no member can run. One that has got somewhere waits, as the
// hosts that could run it may only have gone.
func (d *Driver) checkRefusals() {
	if d.cfg.WaitForRoom || d.err != nil || slices.ContainsFunc(d.members, func(m *Member) bool { return m.Tasks > 0 && m.refusal == "" }) {
		return
	}
	if reasons := d.refusals(); reasons != "" {
		d.err = fmt.Errorf("no node can run the job (%s)", reasons)
	}
}

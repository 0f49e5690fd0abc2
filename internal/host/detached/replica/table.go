// Package replica keeps the records of detached jobs on several hosts, and has one of those
// drive each job. It is a state machine with no goroutine, clock, socket or disk, so that
// the simulator can run it.
//
// Each job has a leader. It alone changes the record, runs the job's process, and copies
// the record and its files to the followers (leader.go). When they lose it, the one with the
// newest copy takes over in a higher epoch (follower.go). Nobody waits for a majority, which
// the loss of many machines at once would destroy. So both sides of a partition may have a
// leader. When they meet, [record.Version] decides, and the loser stops its process.
//
// table.go has the calls of a host, and view.go its questions. replica.go has the state of
// one job, and message.go what hosts tell each other.
package replica

import (
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// Copies is how many hosts keep a job, the leader among them. Spot machines go in waves: if
	// a third of them go at once, three copies are lost in one wave of 30, and five in one of 300.
	Copies = 5
	// MaxSettled is how many records a leader keeps that nobody waits for.
	MaxSettled = 100
	// TickInterval is how often [Table.Tick] is called while the table is [Table.Busy].
	TickInterval = 100 * time.Millisecond
)

// Host is what a table needs of the host that it runs on. No method calls the table.
type Host interface {
	Now() time.Time
	// Send keeps messages in order. If one is lost, both hosts are told through [Table.Lost].
	Send(to peer.ID, m Message)
	// Fetch begins to get the files of a record from another host, and ends in [Table.Fetched].
	Fetch(r record.Record, from peer.ID)
	// Save puts a record on disk, in place of the job's last. Its files are there already.
	Save(r record.Record) error
	// Keep removes the job's files but for those of the records. With none, it removes its record too.
	Keep(job string, records []record.Record)
	// Drive starts the job's process. Unless Stop kills that, it ends in [Table.Exited].
	Drive(r record.Record)
	Stop(job string)
}

// Member is a host of the cluster.
type Member struct {
	ID       peer.ID
	Platform string
	// Machine is the same for hosts that fail together, or 0 if it is not known.
	Machine uint64
	Leaving bool
}

// Table is one host's part in all detached jobs.
type Table struct {
	host    Host
	self    Member
	members map[peer.ID]Member // the others
	jobs    map[string]*replica
}

// NewTable returns the table of a host that has no jobs.
func NewTable(host Host, self Member) *Table {
	return &Table{host: host, self: self, members: map[peer.ID]Member{}, jobs: map[string]*replica{}}
}

func (t *Table) replica(job string) *replica {
	if t.jobs[job] == nil {
		t.jobs[job] = &replica{Table: t, job: job, others: map[peer.ID]*other{}}
	}
	return t.jobs[job]
}

// each steps every job after a call of f. The order is fixed, so that a simulation replays.
func (t *Table) each(f func(*replica)) {
	for _, job := range slices.Sorted(maps.Keys(t.jobs)) {
		if r := t.jobs[job]; r != nil {
			f(r)
			r.step()
		}
	}
}

// Busy reports whether a job waits for time to pass.
func (t *Table) Busy() bool {
	for _, r := range t.jobs {
		if !r.wakeAt.IsZero() {
			return true
		}
	}
	return false
}

// Tick does what has fallen due.
func (t *Table) Tick() {
	for _, job := range slices.Sorted(maps.Keys(t.jobs)) {
		if r := t.jobs[job]; r != nil && !r.wakeAt.IsZero() && r.passed(r.wakeAt) {
			r.step()
		}
	}
}

// Found tells of another host that is present, or has changed.
func (t *Table) Found(m Member) {
	was, known := t.members[m.ID]
	if t.members[m.ID] = m; known && was == m {
		return
	}
	t.each(func(r *replica) {
		switch {
		case known:
		case r.leads && !r.tentative:
			r.send(m.ID, Message{Kind: Announce})
		case r.unanswered != nil:
			r.query(m.ID)
		}
	})
}

// Lost tells of a host that has left or failed, or that messages to or from it may be lost.
func (t *Table) Lost(id peer.ID, failed bool) {
	delete(t.members, id)
	t.each(func(r *replica) {
		if o := r.others[id]; o != nil && o.Leads && failed {
			r.electAt = t.host.Now().Add(failedLeaderWait)
		}
		delete(r.unanswered, id)
		r.forget(id)
	})
}

// Submit starts a new job on this host. It is neither saved nor copied until
// [Table.Confirm], so a job that fails its first checks leaves nothing behind.
func (t *Table) Submit(rec record.Record) {
	rec.Term, rec.Revision = record.Term{Epoch: 1, Leader: t.self.ID}, 1
	r := t.replica(rec.Job)
	r.own, r.app, r.leads, r.tentative = &rec, rec.Spec.App, true, true
	r.step()
}

// Confirm makes a job that was submitted the cluster's.
func (t *Table) Confirm(job string) error {
	r := t.jobs[job]
	if err := t.host.Save(*r.own); err != nil {
		return err
	}
	r.tentative = false
	r.announce()
	r.step()
	return nil
}

// Withdraw drops a job that was submitted and not confirmed.
func (t *Table) Withdraw(job string) {
	t.jobs[job].stopDriving()
	t.jobs[job].drop()
	delete(t.jobs, job)
}

// Adopt takes a record that was found on disk, unless the host has a newer one. Its files
// are in place. A host that has just started first gets to know the cluster.
func (t *Table) Adopt(rec record.Record) error {
	r := t.replica(rec.Job)
	defer r.step()
	defer r.sweep()
	if r.leads || !rec.Version().After(r.version()) {
		return nil
	}
	r.electAt = t.host.Now().Add(adoptionWait)
	return r.store(rec)
}

// Update changes the record of a job that this host leads, and reports whether it does.
func (t *Table) Update(job string, change func(*record.Record)) bool {
	r := t.jobs[job]
	if r == nil || !r.leads {
		return false
	}
	rec, ran := *r.own, r.own.Outcome == nil
	change(&rec)
	rec.Revision++
	if r.commit(rec); ran && rec.Outcome != nil {
		r.announce()
	}
	r.step()
	t.prune()
	return true
}

// Exited says that the job's process has ended, and makes a last change for it. Without an
// outcome, the job is started again. If this host is unfit to, it hands the job to
// another, as a leaver would.
func (t *Table) Exited(job string, unfit bool, change func(*record.Record)) {
	r := t.jobs[job]
	if r.driving = false; unfit {
		r.unfitUntil = t.host.Now().Add(refusalWait)
	}
	t.Update(job, change)
}

// Sweep removes the files of a job that no record names.
func (t *Table) Sweep(job string) {
	r := t.replica(job)
	r.sweep()
	r.step()
}

// Leave has the host start no more processes, and hand its jobs to those that stay.
func (t *Table) Leave() {
	t.self.Leaving = true
	t.each(func(*replica) {})
}

// HandingOver returns the jobs that a leave should wait for: another host may yet take their copies.
func (t *Table) HandingOver() (jobs []string) {
	for _, job := range slices.Sorted(maps.Keys(t.jobs)) {
		if r := t.jobs[job]; r.own != nil && len(r.followers()) > 0 {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func (t *Table) memberIDs() []peer.ID {
	return slices.SortedFunc(maps.Keys(t.members), peer.ID.Compare)
}

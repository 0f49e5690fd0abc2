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
// table.go has the calls of a host, and message.go what hosts tell each other.
package replica

import (
	"cmp"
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

// replica is one host's part in one job. A host without a copy only knows who leads it.
type replica struct {
	*Table
	job, app string
	// own is the copy that this host has with all its files, or nil.
	own *record.Record
	// others has the last word of the hosts that have a copy, or are to get one.
	others map[peer.ID]*other

	leads, driving bool
	// tentative is set from Submit to Confirm.
	tentative bool
	// unfitUntil is set by Exited.
	unfitUntil time.Time
	follower
	// wakeAt is the next time at which something falls due, or zero.
	wakeAt time.Time
}

// other is what a host knows of another's part in a job.
type other struct {
	State
	// told is the version that it has last been told of this host's copy.
	told record.Version
	// sent is the record that it is fetching from this host, which keeps the files meanwhile.
	sent *record.Record
	// released is set once it has been told to drop the copy of State.
	released bool
	// A host that has refused a copy, or is leaving, gets none until retryAt.
	refusal string
	retryAt time.Time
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

// step ends every call: it does all that the call has made possible.
func (r *replica) step() {
	if r.wakeAt = (time.Time{}); !r.leads {
		r.follow()
	}
	if r.leads {
		r.lead()
	}
}

// passed reports whether a time has come. If it has not, the job is stepped by then.
func (r *replica) passed(t time.Time) bool {
	if !r.host.Now().Before(t) {
		return true
	}
	if r.wakeAt.IsZero() || t.Before(r.wakeAt) {
		r.wakeAt = t
	}
	return false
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

// forget drops what is known of another host, and the files that were kept for it.
func (r *replica) forget(id peer.ID) {
	o := r.others[id]
	if delete(r.others, id); o != nil && o.sent != nil {
		r.sweep()
	}
}

// sweep removes the files that nothing needs any more.
func (r *replica) sweep() {
	var keep []record.Record
	if r.own != nil {
		keep = append(keep, *r.own)
	}
	if r.fetching != nil {
		keep = append(keep, r.fetching.Record)
	}
	if r.own != nil || r.fetching == nil {
		r.dropped = nil
	} else if r.dropped != nil {
		keep = append(keep, *r.dropped)
	}
	for _, o := range r.others {
		if o.sent != nil && r.own != nil {
			keep = append(keep, *o.sent)
		}
	}
	r.host.Keep(r.job, keep)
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

func (r *replica) leaving() bool { return r.self.Leaving || !r.passed(r.unfitUntil) }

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

// View is what a host knows of one job.
type View struct {
	Job, App string
	// Record is this host's copy, or nil.
	Record *record.Record
	// Leader is zero while there is none. It may be this host.
	Leader peer.ID
	// Tentative is set until the job is confirmed.
	Ended, Tentative bool
}

// View returns the zero View for a job that the host does not know.
func (t *Table) View(job string) View {
	r := t.jobs[job]
	if r == nil {
		return View{}
	}
	v := View{Job: job, App: r.app, Record: r.own, Ended: r.own != nil && r.own.Outcome != nil, Tentative: r.tentative}
	if id, leader := r.leader(); r.leads {
		v.Leader = t.self.ID
	} else if leader != nil {
		v.Leader, v.Ended = id, leader.Ended
	}
	return v
}

// Views returns all the jobs that the host knows, in the order of their IDs.
func (t *Table) Views() (views []View) {
	for _, job := range slices.Sorted(maps.Keys(t.jobs)) {
		views = append(views, t.View(job))
	}
	return views
}

// Copying says how far the followers of a job that this host leads have come.
type Copying struct {
	// Wanted is the number of followers that it should have. Of those, Have is how many
	// have a copy, and Current how many have the newest.
	Wanted, Have, Current int
	// Refusal is why one host has no copy, if that leaves the job short of [Copies].
	Refusal string
}

// Copying returns the zero value unless this host leads the job.
func (t *Table) Copying(job string) (c Copying) {
	r := t.jobs[job]
	if r == nil || !r.leads {
		return c
	}
	for _, id := range r.followers() {
		c.Wanted++
		if o := r.others[id]; o != nil && !o.Version.IsZero() {
			if c.Have++; o.Version == r.version() {
				c.Current++
			}
		}
	}
	for _, id := range r.otherIDs() {
		if c.Wanted < Copies-1 {
			c.Refusal = cmp.Or(c.Refusal, r.others[id].refusal)
		}
	}
	return c
}

func (r *replica) version() record.Version {
	if r.own == nil {
		return record.Version{}
	}
	return r.own.Version()
}

func (r *replica) otherIDs() []peer.ID {
	return slices.SortedFunc(maps.Keys(r.others), peer.ID.Compare)
}

func (t *Table) memberIDs() []peer.ID {
	return slices.SortedFunc(maps.Keys(t.members), peer.ID.Compare)
}

func (r *replica) other(id peer.ID) *other {
	if r.others[id] == nil {
		r.others[id] = &other{}
	}
	return r.others[id]
}

// drop removes this host's copy.
func (r *replica) drop() {
	if r.own != nil {
		r.dropped = r.own
	}
	r.own, r.leads, r.unanswered = nil, false, nil
	r.sweep()
}

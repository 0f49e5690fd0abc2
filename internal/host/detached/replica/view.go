package replica

import (
	"cmp"
	"maps"
	"slices"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/routing/peer"
)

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

package replica

import (
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/routing/peer"
)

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

func (r *replica) leaving() bool { return r.self.Leaving || !r.passed(r.unfitUntil) }

func (r *replica) version() record.Version {
	if r.own == nil {
		return record.Version{}
	}
	return r.own.Version()
}

func (r *replica) otherIDs() []peer.ID {
	return slices.SortedFunc(maps.Keys(r.others), peer.ID.Compare)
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

package replica

import (
	"cmp"
	"encoding/binary"
	"hash/crc64"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// refusalWait is how long a host that has refused a copy is not asked again. One that
	// could not start the job waits as long before it tries again.
	refusalWait = 10 * time.Second
	// keepLead is how much further a driver must be to keep its job against a later term.
	// Without a margin, two that run side by side could take it from each other for ever.
	keepLead = 0.01
)

// takeOver makes this host the leader, in an epoch above all that it has heard of.
func (r *replica) takeOver() {
	rec := *r.own
	for _, o := range r.others {
		rec.Term.Epoch = max(rec.Term.Epoch, o.Version.Term.Epoch)
	}
	rec.Term = record.Term{Epoch: rec.Term.Epoch + 1, Leader: r.self.ID}
	r.leads = true
	r.commit(rec)
	r.announce()
}

// commit changes the record. A disk that fails does not stop the job, since the followers
// get the record all the same. The files of the one that is on disk then stay.
func (r *replica) commit(rec record.Record) {
	if r.own = &rec; r.tentative || r.host.Save(rec) == nil {
		r.sweep()
	}
}

func (r *replica) resign() {
	if r.leads {
		r.leads = false
		r.stopDriving()
		r.announce()
	}
}

func (r *replica) stopDriving() {
	if r.driving {
		r.driving = false
		r.host.Stop(r.job)
	}
}

func (r *replica) lead() {
	if !r.holdsAgainstRival() {
		r.resign()
		r.follow()
		return
	}
	if r.own.Outcome != nil {
		r.stopDriving()
	} else if !r.driving && !r.leaving() {
		r.driving = true
		r.host.Drive(*r.own)
	}
	if r.tentative {
		return
	}
	followers := r.followers()
	r.sendCopies(followers)
	r.releaseOthers(followers)
	current := func(id peer.ID) bool { return r.others[id].Version == r.version() }
	if r.leaving() && !r.driving && slices.ContainsFunc(followers, current) {
		r.resign()
		r.follow()
	}
}

// holdsAgainstRival reports whether this host may go on leading. A newer version fences it.
// But a host that was cut off alone has the later term and little work done, and the job
// must not go back to that. So a driver that is further along takes the job over again.
func (r *replica) holdsAgainstRival() bool {
	fenced := false
	for _, o := range r.others {
		if o.Version.After(r.version()) {
			final := o.Version.Verdict != record.NoVerdict || o.Version.Delivery != record.Undelivered
			if fenced = true; final || !r.driving || r.own.Progress < o.Progress+keepLead {
				return false
			}
		}
	}
	if fenced {
		r.takeOver()
	}
	return true
}

// followers returns the other hosts that should have a copy.
func (r *replica) followers() (ids []peer.ID) {
	var candidates []Member
	for id, m := range r.members {
		if o := r.others[id]; !m.Leaving && (o == nil || r.passed(o.retryAt)) {
			candidates = append(candidates, m)
		}
	}
	var chosen []Member
	if !r.leaving() {
		chosen = append(chosen, r.self)
	}
	for len(chosen) < Copies && len(candidates) > 0 {
		best := slices.MaxFunc(candidates, r.preference(chosen))
		candidates = slices.DeleteFunc(candidates, func(m Member) bool { return m.ID == best.ID })
		chosen, ids = append(chosen, best), append(ids, best.ID)
	}
	return ids
}

var hashTable = crc64.MakeTable(crc64.ECMA)

// preference orders the hosts that may get the next copy. Best is one that could run the
// job, then one on a machine without a copy, and then one that has the files already. The
// job's ID decides among equals, which spreads the jobs over the hosts.
func (r *replica) preference(chosen []Member) func(a, b Member) int {
	builds, hash := r.own.Spec.Builds, crc64.Checksum([]byte(r.job), hashTable)
	canRun := func(m Member) bool {
		return len(builds) == 0 || slices.ContainsFunc(builds, func(b record.File) bool { return b.Name == m.Platform })
	}
	apart := func(m Member) bool {
		return m.Machine == 0 || !slices.ContainsFunc(chosen, func(c Member) bool { return c.Machine == m.Machine })
	}
	hasFiles := func(m Member) bool {
		o := r.others[m.ID]
		return o != nil && (o.sent != nil || !o.Version.IsZero() && !o.released)
	}
	draw := func(m Member) uint64 { return binary.BigEndian.Uint64(m.ID[:]) ^ hash }
	return func(a, b Member) int {
		return cmp.Or(prefer(canRun(a), canRun(b)), prefer(apart(a), apart(b)), prefer(hasFiles(a), hasFiles(b)),
			cmp.Compare(draw(a), draw(b)), a.ID.Compare(b.ID))
	}
}

// sendCopies gives each follower one record at a time. A leaver is short of time, so it
// sends only to the first, which then leads and supplies the rest.
func (r *replica) sendCopies(followers []peer.ID) {
	for i, id := range followers {
		o := r.other(id)
		if o.released { // its copy is gone by the time that the next arrives
			o.Version, o.released = record.Version{}, false
		}
		if o.refusal = ""; o.sent == nil && r.version().After(o.Version) && (i == 0 || !r.leaving()) {
			o.sent = r.own
			r.send(id, Message{Kind: Copy, Record: o.sent})
		}
	}
}

// releaseOthers has the hosts that are not followers drop their copies, once all followers
// have one that is as new. While the job is short of copies, only leavers drop theirs.
func (r *replica) releaseOthers(followers []peer.ID) {
	staying := len(followers)
	if !r.leaving() {
		staying++
	}
	for _, id := range r.otherIDs() {
		o := r.others[id]
		behind := func(follower peer.ID) bool { return o.Version.After(r.others[follower].Version) }
		replaced := staying == Copies || staying > 0 && (o.Leaving || r.members[id].Leaving)
		if replaced && !o.Version.IsZero() && !o.released && o.sent == nil && !slices.Contains(followers, id) && !slices.ContainsFunc(followers, behind) {
			o.released = true
			r.send(id, Message{Kind: Release})
		}
	}
}

// UserHas reports whether a job's result is where the user can get it without the cluster's copies.
// One that only the host of --on has written is not, once that host has gone.
func (t *Table) UserHas(rec record.Record) bool {
	if home := rec.Spec.Home; rec.Delivery == record.AtHome && home != nil {
		_, present := t.members[*home]
		return present || *home == t.self.ID
	}
	return rec.Delivery == record.Fetched
}

// prune removes the oldest of the settled jobs that this host leads, here and on their followers.
func (t *Table) prune() {
	var settled []*replica
	for _, r := range t.jobs {
		if r.leads && r.own.Settled() && (r.own.Delivery == record.Undelivered || t.UserHas(*r.own)) {
			settled = append(settled, r)
		}
	}
	slices.SortFunc(settled, func(a, b *replica) int {
		return cmp.Or(b.own.Outcome.Ended.Compare(a.own.Outcome.Ended), cmp.Compare(a.job, b.job))
	})
	for _, r := range settled[min(len(settled), MaxSettled):] {
		// A follower that is fetching would store its copy after the Release, and have no leader for good.
		if slices.ContainsFunc(r.otherIDs(), func(id peer.ID) bool { return r.others[id].sent != nil }) {
			continue
		}
		for _, id := range r.otherIDs() {
			r.send(id, Message{Kind: Release})
		}
		r.drop()
		if r.fetching == nil {
			delete(t.jobs, r.job)
		}
	}
}

package history

import (
	"maps"
	"slices"
	"time"
)

// A detached job's record says how it has ended, and the history only follows that. The two
// can differ: a host may die before it has passed an event on, and the sides of a partition
// may each give the job an end. So hosts keep comparing them.

// lostAfter is how long a host must know nothing of a job that has not ended, before it
// records that the job is lost. A new host hears of the jobs well within that.
const lostAfter = 10 * time.Second

// LostCause is why a detached job has failed if no host has its record.
const LostCause = "every host that had a copy of the job has died or is cut off; it goes on if one of them comes back, or starts again with its cache folder"

// Known is what a host knows of a detached job.
type Known struct {
	// Leads is set if the host has the record that counts. End is then nil unless the job has ended.
	Leads bool
	End   *Event
}

// Reconcile corrects the history of detached jobs. known has all that this host knows of, by their IDs.
func (r *Replica) Reconcile(now time.Time, known map[string]Known) {
	latest := map[string]*entry{} // the start or the takeover that names each job's driver
	for _, e := range r.log.ofJobs {
		if old := latest[e.Job.ID]; e.Job.Detached && !e.Kind.EndsJob() && (old == nil || e.Round > old.Round) {
			latest[e.Job.ID] = e
		}
	}
	unknownSince := map[string]time.Time{}
	for _, id := range slices.Sorted(maps.Keys(latest)) {
		record := func(end Event) {
			end.Node, end.Name, end.UnixMicro = latest[id].Node, latest[id].Name, now.UnixMicro()
			r.correctEnd(now, end.cleaned())
		}
		switch k, isKnown := known[id]; {
		case k.Leads && k.End != nil:
			record(*k.End)
		case k.Leads && r.log.has(endKey(id)):
			withdrawn := r.log.byKey[endKey(id)].Event
			withdrawn.Report = &Report{By: r.self.id, Withdrawn: true}
			record(withdrawn)
		case !isKnown && !r.log.has(endKey(id)):
			since, noticed := r.unknownSince[id]
			if !noticed {
				since = now
			}
			if unknownSince[id] = since; now.Sub(since) >= lostAfter {
				record(Event{Kind: JobFailed, Job: latest[id].Job, Cause: LostCause})
			}
		}
	}
	r.unknownSince = unknownSince
}

// correctEnd adds the end of a detached job, in place of any account that says something else.
func (r *Replica) correctEnd(now time.Time, end Event) {
	if old := r.log.byKey[end.key()]; old != nil {
		if old.Kind == end.Kind && old.Cause == end.Cause && old.withdrawn() == end.withdrawn() {
			return
		}
		end.Round = old.Round + 1
	}
	r.add(now, Dated{end, now})
}

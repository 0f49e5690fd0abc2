package sim

import (
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/replica"
	"github.com/phx-grid/phx/internal/host/distribution"
)

const (
	jobsLast  promise = "a detached job outlives its hosts"
	oneDriver promise = "one driver among the hosts that are in touch"
	oneResult promise = "the first result wins, and is delivered once"
)

// detachedFacts is what the checks go by.
type detachedFacts struct {
	// checkpoints has how far each had come, and handedOver how far each job had at its last graceful stop.
	checkpoints map[distribution.Blob]float64
	handedOver  map[string]float64
	// anyFailure is set once a host has gone, or seemed to, without handing everything over.
	anyFailure bool
	results    []savedResult
}

// savedResult is a result that has been on a host's disk.
type savedResult struct {
	record.Record
	on *node
}

func newDetachedFacts() detachedFacts {
	return detachedFacts{checkpoints: map[distribution.Blob]float64{}, handedOver: map[string]float64{}}
}

func (h *detachedHost) checkSave(r record.Record) {
	for _, blob := range r.Needed() {
		if !h.disk.files[r.Job][blob] {
			h.violate(jobsLast, "%v saves %s without its file %d", h.node, r.Job, blob.Size)
		}
	}
	if old := h.disk.records[r.Job]; old.Version().After(r.Version()) {
		h.violate(jobsLast, "%v replaces its copy of %s by an older one", h.node, r.Job)
	} else if old.Term.Leader == h.node.id && r.Term.Leader == h.node.id && r.Term.Epoch > old.Term.Epoch && h.drives(h.node) {
		h.reach("job taken back by a driver that is further")
	}
	if r.Outcome != nil && r.Outcome.Code == 0 {
		h.results = append(h.results, savedResult{r, h.node})
	}
}

// checkRemoval demands that some other disk has a copy that is as new.
func (h *detachedHost) checkRemoval(job string) {
	mine, has := h.disk.records[job]
	for _, other := range h.hosts {
		if theirs, ok := other.disk.records[job]; !has || other != h && ok && !mine.Version().After(theirs.Version()) {
			return
		}
	}
	h.violate(jobsLast, "%v removes the newest copy of %s", h.node, job)
}

func (h *detachedHost) checkStart(r record.Record, p *jobProcess) {
	if r.Term.Epoch > 1 {
		h.reach("job taken over")
	}
	// A joiner that has yet to meet a holder is as good as cut off from it.
	unmet := slices.ContainsFunc(h.holders(r.Job), func(o *detachedHost) bool { return o != h && !h.node.remote(o.node).present })
	if stopped, ok := h.handedOver[r.Job]; ok && !h.anyFailure && !unmet {
		if h.reach("job handed over"); p.done < stopped {
			h.violate(jobsLast, "%v begins %s at %.3f, though a leaver has handed it over at %.3f", h.node, r.Job, p.done, stopped)
		}
	}
}

// checkFenced demands that no process runs on once its host has heard of a later term.
func (h *detachedHost) checkFenced(m replica.Message) {
	own := h.disk.records[m.Job].Term
	for _, p := range h.processes {
		if p.job == m.Job && m.State.Version.Term.Epoch > own.Epoch {
			h.violate(oneDriver, "%v drives %s in epoch %d, and has heard of epoch %d", h.node, m.Job, own.Epoch, m.State.Version.Term.Epoch)
		}
	}
}

// holders returns the living hosts that have a job on their disks.
func (d *detachedLoad) holders(job string) []*detachedHost {
	return filter(d.hosts, func(h *detachedHost) bool { _, has := h.disk.records[job]; return has && !h.node.dead })
}

// pendingDrivers wants each job that has not ended to have one process, and all its copies.
func (d *detachedLoad) pendingDrivers() string {
	for _, job := range d.jobs {
		holders, processes, ended := d.holders(job), 0, false
		for _, h := range d.hosts {
			processes += len(filter(h.processes, func(p *jobProcess) bool { return p.job == job }))
		}
		for _, h := range holders {
			ended = ended || h.disk.records[job].Outcome != nil
		}
		switch want := min(replica.Copies, len(d.living)); {
		case ended && processes > 0 || !ended && processes != 1:
			return fmt.Sprintf("%s has %d drivers (ended: %t)", job, processes, ended)
		case len(holders) != want:
			return fmt.Sprintf("%s has %d copies, and should have %d", job, len(holders), want)
		}
	}
	return d.pendingMembership()
}

// pendingResults wants all copies of each job to be the same, and to have an outcome.
func (d *detachedLoad) pendingResults() string {
	if pending := d.pendingDrivers(); pending != "" {
		return pending
	}
	for _, job := range d.jobs {
		holders := d.holders(job)
		for _, h := range holders {
			if r := h.disk.records[job]; r.Outcome == nil || r.Version() != holders[0].disk.records[job].Version() {
				return fmt.Sprintf("%v has no outcome of %s, or another than %v", h.node, job, holders[0].node)
			}
		}
		for _, n := range d.living {
			if h := d.hosts[n.index]; len(h.disk.files[job]) > len(h.disk.records[job].Needed()) {
				return fmt.Sprintf("%v keeps files of %s that it does not need", n, job)
			} else if v := h.table.View(job); v.Job != "" && !v.Ended {
				return fmt.Sprintf("%v still lists %s", n, job)
			}
		}
	}
	return ""
}

// forgetLostResults is for the end of the faults. A host may have passed a result on to others that have all
// crashed since, and have been given an older copy afterwards.
func (d *detachedLoad) forgetLostResults() {
	d.results = filter(d.results, func(saved savedResult) bool {
		return !saved.Version().After(d.hosts[saved.on.index].disk.records[saved.Job].Version())
	})
}

// checkResults compares each job's outcome with all that the surviving hosts have had.
func (d *detachedLoad) checkResults() {
	for _, saved := range d.results {
		final := d.holders(saved.Job)[0].disk.records[saved.Job]
		same := final.Outcome.Ended.Equal(saved.Outcome.Ended)
		switch {
		case saved.on.dead:
		case saved.Delivery == record.Fetched && final.Delivery != record.Fetched:
			d.violate(oneResult, "%s was fetched through %v, and would be delivered again", saved.Job, saved.on)
		case final.Delivery != record.Fetched && (final.Outcome.Code != 0 || final.Outcome.Ended.After(saved.Outcome.Ended)):
			d.violate(oneResult, "%v had a result of %s that was finished before the one that has won", saved.on, saved.Job)
		case !same:
			d.reach("two results met")
		}
	}
}

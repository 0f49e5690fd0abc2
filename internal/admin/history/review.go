package history

import (
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
)

// The root of the tree compares the history with the members that it sees, and records what
// is missing. Every node notes the departures, as any may become the root before that is
// done. Two roots, such as those of a partition, give one event the same key.

const (
	// ownWordWait is how long a node's own account of its end gets to arrive, beside the pauses
	// on its way up the tree.
	ownWordWait = time.Second
	// returnWait is how long a node must be back before that is recorded. In that time the
	// two sides of a partition merge their copies.
	returnWait = 2 * time.Second
	// absentWait is how long a node must be absent that the root has not seen go. It may
	// have joined just now, among hundreds.
	absentWait = time.Minute
	// departureMemory is how long a departure is kept in mind.
	departureMemory = 2 * time.Minute
)

type reviewer struct {
	departures map[peer.ID]departure
	// noticed has since when each report has been called for, that is not yet made.
	noticed    map[key]time.Time
	reviewDue  bool
	reviewedAt time.Time
	reportAt   time.Time // when the next of noticed is to be made
}

type departure struct {
	member
	at   time.Time
	died bool
	// abrupt is set if it failed without having been suspect. Then it was the other that
	// gave this node up.
	abrupt bool
}

func (r *Replica) noteDeparture(now time.Time, m member, died bool) {
	maps.DeleteFunc(r.departures, func(_ peer.ID, d departure) bool { return now.Sub(d.at) > departureMemory })
	// A goodbye may come from a node that this one has never had among its members.
	if was, present := r.members[m.id]; (present || m.state == discovery.Left) && m.role != discovery.Child {
		r.departures[m.id] = departure{m, now, died, present && was.state == discovery.Alive && !died}
	}
}

// cause says what is known of why the node has gone.
func (d departure) cause() string {
	switch {
	case d.at.IsZero():
		return "it is no longer among the members"
	case d.state == discovery.Left:
		return "it has left"
	}
	return FailureCause(d.died)
}

// FailureCause says what is known of a node's failure. died is as for [Replica.Member].
func FailureCause(died bool) string {
	if died {
		return "its process was killed, or has crashed"
	}
	return "it stopped answering, so it has crashed, hangs or is cut off"
}

// finding is a report that is called for, and for how long it must be before it is made.
type finding struct {
	Event
	wait time.Duration
	at   time.Time // when it happened, if that is known
}

// review makes the reports that are due, if the node is the root.
func (r *Replica) review(next *alarm) {
	if !r.root || !r.whole {
		r.noticed, r.reportAt, r.reviewDue = nil, time.Time{}, true
		return
	}
	due := !r.reportAt.IsZero() && next.passed(r.reportAt) || r.reviewDue
	if !due || !next.passed(r.reviewedAt.Add(discovery.ReviewPause(1+len(r.members)))) {
		return
	}
	now, noticed, waiting := next.now, map[key]time.Time{}, alarm{now: next.now}
	for _, f := range slices.Concat(r.reviewNodes(), r.reviewJobs()) {
		since, known := r.noticed[f.key()]
		if !known {
			since = now
		}
		if !waiting.passed(since.Add(f.wait)) {
			noticed[f.key()] = since
			continue
		}
		if f.at.IsZero() {
			f.at = since
		}
		if old := r.log.byKey[f.key()]; old != nil && old.Report != nil {
			f.Report.Revision = old.Report.Revision + 1
		}
		f.UnixMicro = f.at.UnixMicro()
		r.add(now, Dated{f.cleaned(), f.at})
	}
	r.noticed, r.reviewDue, r.reviewedAt, r.reportAt = noticed, false, now, waiting.at
	next.passed(r.reportAt)
}

// round returns the number that a node's next or present failure has.
func (r *Replica) round(id peer.ID) (round uint64) {
	for _, e := range r.log.ofNodes {
		if e.Node == id && e.Kind == Returned {
			round = max(round, e.Round+1)
		} else if e.Node == id && e.Kind == Failed {
			round = max(round, e.Round)
		}
	}
	return round
}

// standing is what the history says of a node.
type standing struct {
	name string
	// final is set if it has recorded its own end, or has left.
	final bool
	// failed and returned are its latest, if any.
	failed, returned *entry
}

func (s standing) down() bool {
	return s.failed != nil && (s.returned == nil || s.returned.Round < s.failed.Round)
}

func (r *Replica) standings() map[peer.ID]standing {
	all := map[peer.ID]standing{}
	for _, e := range r.log.ofNodes {
		if e.withdrawn() {
			continue
		}
		s := all[e.Node]
		s.name, s.final = e.Name, s.final || e.Kind == Left || e.Kind == Failed && e.Report == nil
		if e.Kind == Failed && (s.failed == nil || e.Round > s.failed.Round) {
			s.failed = e
		} else if e.Kind == Returned && (s.returned == nil || e.Round > s.returned.Round) {
			s.returned = e
		}
		all[e.Node] = s
	}
	for id, d := range r.departures {
		if _, known := all[id]; !known && d.notable {
			all[id] = standing{name: d.name}
		}
	}
	return all
}

// presence returns a node's state, which is Failed if it is no member.
func (r *Replica) presence(id peer.ID) discovery.State {
	if id == r.self.id {
		return r.self.state
	} else if m, present := r.members[id]; present {
		return m.state
	}
	return discovery.Failed
}

func (r *Replica) reviewNodes() (findings []finding) {
	all := r.standings()
	for _, id := range slices.SortedFunc(maps.Keys(all), peer.ID.Compare) {
		switch s, state := all[id], r.presence(id); {
		case s.final:
		case state == discovery.Failed && !s.down():
			f := r.findGone(id, Event{Kind: Failed, Name: s.name, Round: r.round(id), Cause: r.departures[id].cause()})
			if r.departures[id].state == discovery.Left {
				f.Kind, f.Round, f.Cause = Left, 0, ""
			}
			findings = append(findings, f)
		case state == discovery.Alive && s.down() && mistaken(s.failed, all[s.failed.Report.By]):
			findings = append(findings, withdraw(s.failed))
		case state == discovery.Alive && s.down():
			e := Event{Kind: Returned, Node: id, Name: s.name, Round: s.failed.Round, Cause: "it answers again", Report: &Report{By: r.self.id}}
			findings = append(findings, finding{Event: e, wait: returnWait})
		}
	}
	return findings
}

// mistaken reports whether it was the reporter of a failure that was cut off, from a larger side.
func mistaken(failure *entry, reporter standing) bool {
	if failure.Report.Reach == 0 {
		return true
	}
	other := reporter.failed
	return other != nil && other.Report != nil && other.Report.Reach > failure.Report.Reach &&
		(reporter.down() || reporter.returned.Time.After(failure.Time))
}

func withdraw(e *entry) finding {
	f := finding{Event: e.Event, wait: returnWait, at: e.Time}
	f.Report = &Report{By: e.Report.By, Reach: e.Report.Reach, Withdrawn: true}
	return f
}

// findGone completes the report of an event that follows from a node's going.
func (r *Replica) findGone(id peer.ID, e Event) finding {
	e.Node, e.Report = id, &Report{By: r.self.id}
	d, seen := r.departures[id]
	if r.self.notable && !d.abrupt {
		e.Report.Reach = 1
		for _, m := range r.members {
			if m.notable && m.state != discovery.Suspect {
				e.Report.Reach++
			}
		}
	}
	switch {
	case !seen:
		return finding{Event: e, wait: absentWait}
	case d.died:
		return finding{Event: e, at: d.at}
	}
	climb := time.Duration(bits.Len(uint(len(r.members)))) * r.pause()
	return finding{Event: e, wait: ownWordWait + climb, at: d.at}
}

// reviewJobs ends the jobs whose drivers have gone, and takes that back if they return.
func (r *Replica) reviewJobs() (findings []finding) {
	for _, e := range r.log.ofJobs {
		switch state := r.presence(e.Node); {
		case e.Kind == JobStarted && !e.Job.Detached && state == discovery.Failed && !r.log.has(endKey(e.Job.ID)):
			cause := "its driver " + e.Name + " has gone: " + r.departures[e.Node].cause()
			findings = append(findings, r.findGone(e.Node, Event{Kind: JobFailed, Name: e.Name, Job: e.Job, Cause: cause}))
		case e.Kind.EndsJob() && e.Report != nil && !e.withdrawn() && state == discovery.Alive:
			findings = append(findings, withdraw(e))
		}
	}
	return findings
}

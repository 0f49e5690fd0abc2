package ui

import (
	"cmp"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/inspect"
)

const (
	// maxSamples bounds a job's curve. A longer job gets a coarser one.
	maxSamples = 480
	// recentSamples stay as close as they were taken, as the present rate is read off them.
	recentSamples = 6
	// maxBands is the most nodes that a curve is broken down by.
	maxBands = 12
	// The maxEndedJobs that have ended last are listed. So are the last maxEndedCurves that have
	// figures, which the others lose.
	maxEndedJobs, maxEndedCurves = 50, 8
	// stallAfter is how long a job may get nothing done before it is asked why.
	stallAfter = 3 * time.Second
	// idleCPU is more cores than a process uses that only waits.
	idleCPU = 0.05
)

// job is the latest state of a job, with its curve.
type job struct {
	// Job has the figures, if the job was seen running. Its State may also be an outcome.
	inspect.Job
	User string `json:"user,omitempty"`
	// ElapsedSeconds runs from its start to its end. A program's AgeSeconds does not.
	ElapsedSeconds float64 `json:"elapsed_s"`

	Ended bool `json:"ended,omitempty"`
	// EndedAt is in Unix microseconds. Cause says why it has failed, or was canceled.
	EndedAt     int64  `json:"ended_at,omitempty"`
	Cause       string `json:"cause,omitempty"`
	FailedCheck bool   `json:"failed_check,omitempty"`

	Samples []sample `json:"samples,omitempty"`
	// Why has the reasons while it is stalled.
	Why []string `json:"why,omitempty"`

	movedAt   time.Time
	sentBytes map[string]int64 // by the ID of a program's process
	// spacing is the least time between samples, but for the recent ones.
	spacing float64
}

// sample has running totals, so that any two give the exact rate between them, however
// many were dropped. Unlike a job's Done, they do not go back in a recovery.
type sample struct {
	Seconds float64 `json:"t"`
	Work    float64 `json:"work"`
	Tasks   int64   `json:"tasks"`
	// SentBytes is counted only for a program.
	SentBytes int64 `json:"sent,omitempty"`
	// Bands is Work by the job's nodes, while those are few.
	Bands []float64 `json:"bands,omitempty"`
}

func (j job) stalled() bool {
	return !j.Ended && j.State != inspect.Paused && j.StillSeconds >= stallAfter.Seconds()
}

func indexOf(jobs []job, id string) int {
	return slices.IndexFunc(jobs, func(j job) bool { return j.ID == id })
}

// nextJobs returns the jobs that run, and the latest of those that have ended. Only the history
// says that a job has ended: one that is missing from a poll may be between two drivers.
func nextJobs(before []job, now time.Time, q inspect.Query, c inspect.Cluster, past *past) []job {
	summaries := map[string]history.JobSummary{}
	for _, summary := range past.jobs {
		summaries[summary.ID] = summary
	}
	polled := func(id string) bool {
		return slices.ContainsFunc(c.Jobs, func(j inspect.Job) bool { return j.ID == id })
	}
	jobs := slices.DeleteFunc(slices.Clone(before), func(j job) bool {
		_, recorded := summaries[j.ID] // a measurement of `phx bench` is not
		return !recorded && !j.Ended && !polled(j.ID)
	})
	for _, latest := range c.Jobs {
		i := indexOf(jobs, latest.ID)
		if i < 0 {
			i, jobs = len(jobs), append(jobs, job{Job: latest, movedAt: now})
		}
		if summaries[latest.ID].End == nil || jobs[i].Samples == nil {
			latest.Events = withoutFalseCrashes(latest, c, past.nodes)
			jobs[i] = jobs[i].next(now, latest, c.Nodes)
		}
	}
	for _, summary := range worthListing(past.jobs) {
		if indexOf(jobs, summary.ID) < 0 {
			jobs = append(jobs, job{Job: inspect.Job{ID: summary.ID, App: summary.App}, movedAt: now})
		}
	}
	for i := range jobs {
		j := &jobs[i]
		if summary, recorded := summaries[j.ID]; recorded {
			if j.noteHistory(now, summary); summary.Detached && !j.Ended && !polled(j.ID) {
				j.Waiting = inspect.ForTakeover
			}
		} else if !j.Ended {
			j.ElapsedSeconds = j.AgeSeconds
		}
		j.StillSeconds = now.Sub(j.movedAt).Seconds()
		switch {
		case !j.stalled() || !polled(j.ID):
			j.Why = nil
		case j.ID == q.Job:
			j.Why = inspect.Explain(c, j.ID)
		}
	}
	return pruned(jobs)
}

// worthListing returns the jobs that have not ended, and those that have ended last.
func worthListing(all []history.JobSummary) []history.JobSummary {
	isOpen := func(j history.JobSummary) bool { return j.End == nil }
	ended := slices.DeleteFunc(slices.Clone(all), isOpen)
	slices.SortFunc(ended, func(a, b history.JobSummary) int { return a.End.Time.Compare(b.End.Time) })
	open := slices.DeleteFunc(slices.Clone(all), func(j history.JobSummary) bool { return !isOpen(j) })
	return append(ended[max(0, len(ended)-maxEndedJobs):], open...)
}

// noteHistory adds what only the cluster's history knows of the job.
func (j *job) noteHistory(now time.Time, summary history.JobSummary) {
	if j.Ended || j.State == "" || summary.End != nil {
		j.State, j.Priority = summary.State(), summary.Priority
	}
	j.User, j.Ended, j.EndedAt, j.Cause, j.FailedCheck = summary.User, false, 0, "", false
	if end := summary.End; end != nil {
		j.Ended, j.EndedAt, j.Cause, j.FailedCheck = true, end.Time.UnixMicro(), end.Cause, end.FailedCheck
		now = end.Time
	}
	if j.ElapsedSeconds = j.AgeSeconds; !summary.Began.IsZero() {
		j.ElapsedSeconds = max(0, now.Sub(summary.Began).Seconds())
	}
}

// pruned drops the jobs that ended longest ago, and the figures of some more.
func pruned(jobs []job) []job {
	var ended []*job
	for i := range jobs {
		if jobs[i].Ended {
			ended = append(ended, &jobs[i])
		}
	}
	slices.SortStableFunc(ended, func(a, b *job) int { return cmp.Compare(b.EndedAt, a.EndedAt) })
	curves, dropped := 0, map[string]bool{}
	for i, j := range ended {
		if j.Samples != nil && curves < maxEndedCurves {
			curves++
			continue
		}
		j.Samples, j.Nodes, j.Events, j.Grid = nil, nil, nil, nil
		dropped[j.ID] = i >= maxEndedJobs
	}
	return slices.DeleteFunc(jobs, func(j job) bool { return dropped[j.ID] })
}

// withoutFalseCrashes returns a job's events without the crashes and returns of nodes that
// never failed. To a driver that was cut off itself, all its workers seem to have.
func withoutFalseCrashes(j inspect.Job, c inspect.Cluster, fates map[string]fate) (events []inspect.Event) {
	if !slices.ContainsFunc(j.Events, func(e inspect.Event) bool { return e.Kind == inspect.Crashed }) {
		return j.Events
	}
	mayHaveFailed := map[string]bool{} // by name, which is all that an event has
	for _, n := range j.Nodes {
		if f := fates[n.ID]; f.failures > 0 || !f.left && c.Node(n.ID).Snapshot == nil {
			mayHaveFailed[n.Name] = true
		}
	}
	missed := map[string]bool{}
	for _, e := range j.Events {
		switch {
		case e.Kind == inspect.Crashed && !mayHaveFailed[e.Node]:
			missed[e.Node] = true
		case e.Kind == inspect.Joined && missed[e.Node]:
			missed[e.Node] = false
		default:
			events = append(events, e)
		}
	}
	return events
}

// noteProcesses returns the bytes that a program's processes have sent since the last
// poll, and whether any of them computes. Without cells, it has no other sign of life.
func (j *job) noteProcesses(members []inspect.Node) (sent int64, computes bool) {
	counts := map[string]int64{}
	for _, n := range members {
		if n.Job != j.ID || n.Snapshot == nil {
			continue
		}
		counts[n.ID], computes = n.Snapshot.SentBytes, computes || n.Snapshot.Load.CPU > idleCPU
		if before, ok := j.sentBytes[n.ID]; ok {
			sent += max(0, n.Snapshot.SentBytes-before)
		}
	}
	j.sentBytes = counts
	return sent, computes
}

func (j job) next(now time.Time, latest inspect.Job, members []inspect.Node) job {
	// The figures come from the driver. That of a program is one of its processes, and
	// without it the program seems to have no cells.
	silent := func(n inspect.Node) bool { return n.Job == j.ID && n.Snapshot == nil }
	if latest.AgeSeconds == 0 || len(j.Nodes) > 0 && !latest.HasCells() && slices.ContainsFunc(members, silent) {
		j.Waiting = latest.Waiting
		return j
	}
	// A program's clock and counts begin anew with each of its jobs on cells, and between them.
	if latest.AgeSeconds < j.AgeSeconds || len(latest.Nodes) < len(j.Nodes) {
		j = job{movedAt: now}
	}
	var last sample
	var known []inspect.JobNode
	if len(j.Samples) > 0 {
		last, known = j.Samples[len(j.Samples)-1], j.Nodes
	}
	if latest.Stuck {
		latest.Grid = j.Grid
	}
	j.Job = latest
	s := last.next(known, latest)
	sent, computes := j.noteProcesses(members)
	s.SentBytes = last.SentBytes + sent
	j.add(s)
	switch {
	case latest.HasCells():
		j.movedAt = now.Add(-time.Duration(latest.StillSeconds * float64(time.Second)))
	case sent > 0 || computes:
		j.movedAt = now
	}
	return j
}

// next adds what each node has done since the earlier figures in before.
func (s sample) next(before []inspect.JobNode, latest inspect.Job) sample {
	next := sample{Seconds: latest.AgeSeconds, Work: s.Work, Tasks: s.Tasks}
	if len(latest.Nodes) <= maxBands {
		next.Bands = make([]float64, len(latest.Nodes))
		copy(next.Bands, s.Bands)
	}
	for i, n := range latest.Nodes {
		var was inspect.JobNode
		if i < len(before) {
			was = before[i]
		}
		work := max(0, n.Work-was.Work)
		next.Work, next.Tasks = next.Work+work, next.Tasks+max(0, n.Tasks-was.Tasks)
		if next.Bands != nil {
			next.Bands[i] += work
		}
	}
	return next
}

func (j *job) add(s sample) {
	kept := append(slices.Clone(j.Samples), s)
	if i := len(kept) - 1 - recentSamples; i > 0 && kept[i].Seconds-kept[i-1].Seconds < j.spacing {
		kept = slices.Delete(kept, i, i+1)
	}
	if old := len(kept) - recentSamples; len(kept) > maxSamples {
		halved := make([]sample, 0, maxSamples)
		for i := 0; i < old; i += 2 {
			halved = append(halved, kept[i])
		}
		j.spacing = (s.Seconds - kept[0].Seconds) / float64(len(halved))
		kept = append(halved, kept[old:]...)
	}
	j.Samples = kept
}

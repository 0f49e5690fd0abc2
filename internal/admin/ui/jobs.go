package ui

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

const (
	// maxSamples bounds a job's curve. A longer job gets a coarser one.
	maxSamples = 480
	// recentSamples stay as close as they were taken, as the present rate is read off them.
	recentSamples = 6
	// maxBands is the most nodes that a curve is broken down by.
	maxBands = 12
	// maxEndedJobs is how many jobs are shown after their end.
	maxEndedJobs = 8
	// stallAfter is how long a job may get nothing done before it is asked why.
	stallAfter = 3 * time.Second
	// idleCPU is more cores than a process uses that only waits.
	idleCPU = 0.05
)

// job is the latest state of a job, with its history.
type job struct {
	inspect.Job
	Ended   bool     `json:"ended,omitempty"`
	Samples []sample `json:"samples"`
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

func (j job) stalled() bool { return !j.Ended && j.StillSeconds >= stallAfter.Seconds() }

// nextJobs returns the jobs that run, and the latest of those that have ended.
func nextJobs(before []job, now time.Time, q inspect.Query, c inspect.Cluster) []job {
	jobs := slices.Clone(before)
	for i, j := range jobs {
		// A job is known through its driver, so it is missing while that is silent.
		jobs[i].Ended = j.Ended || !slices.ContainsFunc(c.Nodes, func(n inspect.Node) bool { return n.ID == j.Driver && n.Snapshot == nil })
	}
	for _, latest := range c.Jobs {
		i := slices.IndexFunc(jobs, func(j job) bool { return j.ID == latest.ID })
		if i < 0 {
			i, jobs = len(jobs), append(jobs, job{Job: latest, movedAt: now})
		}
		jobs[i] = jobs[i].next(now, latest, c.Nodes)
	}
	ended := 0
	for i := len(jobs) - 1; i >= 0; i-- {
		j := &jobs[i]
		j.StillSeconds = now.Sub(j.movedAt).Seconds()
		switch {
		case !j.stalled():
			j.Why = nil
		case j.ID == q.Job:
			j.Why = inspect.Explain(c, j.ID)
		}
		if j.Ended {
			if ended++; ended > maxEndedJobs {
				jobs = slices.Delete(jobs, i, i+1)
			}
		}
	}
	return jobs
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
	j.Ended = false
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

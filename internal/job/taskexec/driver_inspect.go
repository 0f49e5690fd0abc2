package taskexec

import (
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job"
)

// Workers returns the members that have worked on the job. The caller must not change them.
func (d *Driver) Workers() []*Member {
	return slices.DeleteFunc(slices.Clone(d.members), func(m *Member) bool { return m.State == job.New })
}

// Inspect describes the job. total is its number of tasks, or 0 if that is not known.
func (d *Driver) Inspect(total int64) inspect.Job {
	now := d.cfg.Clock.Now()
	if d.inputEnded && !d.stopped {
		total = d.next
	}
	counts := &inspect.TaskCounts{Done: d.done, Failed: d.failed}
	view := inspect.Job{
		ID: d.cfg.Job, App: d.cfg.Invitation.App, State: inspect.Running, Priority: d.terms.Priority, Tasks: counts,
		AgeSeconds: now.Sub(d.began).Seconds(), StillSeconds: now.Sub(d.progressAt).Seconds(),
		Done: float64(d.done + d.failed), Total: float64(total), Unit: "tasks", Events: slices.Clone(d.events),
	}
	for _, m := range d.Workers() {
		state := [...]string{job.Working: "working", job.Left: "left", job.Failed: "failed"}[m.State]
		if m.State == job.Working && m.Leaving {
			state = "leaving"
		}
		counts.Running += int64(m.running)
		view.Nodes = append(view.Nodes, inspect.JobNode{ID: m.ID.String(), Name: m.Name, State: state, Tasks: m.Tasks, Work: float64(m.Tasks)})
	}
	counts.Waiting = max(0, max(total, d.next)-counts.Done-counts.Failed-counts.Running)

	switch takers := d.takers(); {
	case d.terms.Paused:
		view.State, view.Waiting = inspect.Paused, inspect.ForResume
	case counts.Running > 0 || counts.Waiting == 0 && d.begun || slices.ContainsFunc(d.members, (*Member).invited):
	case d.refusals() != "":
		view.State, view.Waiting = inspect.Queued, fmt.Sprintf("a node that can run the job (%s)", d.refusals())
	case takers == 0:
		view.State, view.Waiting = inspect.Queued, "a node with workers"
	case !d.begun:
		view.State, view.Waiting = inspect.Queued, fmt.Sprintf("%d nodes with workers, and has %d", d.cfg.MinNodes, takers)
	default:
		for _, m := range d.members {
			if m.waiting != "" && len(m.tasks) > 0 {
				view.State, view.Waiting = inspect.Queued, m.waiting
			}
		}
	}
	return view
}

package ui

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

// state is all that the page shows. Only this package's page reads it, so it may change
// in any release.
type state struct {
	// At is the time of the last poll that worked. Lost is why the latest one failed.
	At   time.Time `json:"at,omitzero"`
	Lost string    `json:"lost,omitempty"`
	// EndMessage is set in the last state of a server.
	EndMessage string `json:"endMessage,omitempty"`
	// OwnJob is the ID of the job that the server's command runs, if any.
	OwnJob string `json:"ownJob,omitempty"`

	Nodes  []node          `json:"nodes,omitempty"`
	Links  []link          `json:"links,omitempty"`
	Relays []inspect.Relay `json:"relays,omitempty"`
	Jobs   []job           `json:"jobs,omitempty"`
	// Abridged is set if the jobs that have ended have only their IDs, as the page has the rest.
	Abridged bool `json:"abridged,omitempty"`
	// Colors numbers the nodes with workers by ID, also those that only a job remembers.
	Colors map[string]int `json:"colors,omitempty"`
}

// tracker makes a state of successive polls, and of the cluster's history. It does no
// I/O, and never changes what an earlier state refers to.
type tracker struct {
	state // its Jobs are in order of appearance
	past  past
	// turn picks among the stalled jobs.
	turn int
}

// note records the answer to a query.
func (t *tracker) note(now time.Time, q inspect.Query, c inspect.Cluster) {
	t.At, t.Lost = now, ""
	t.Jobs = nextJobs(t.Jobs, now, q, c, &t.past)
	t.Nodes = nextNodes(t.Nodes, now, c.Nodes, t.Jobs, t.past.nodes)
	t.Links, t.Relays = linksOf(c.Nodes), c.Relays
	t.recolor()
}

// verdict returns a sentence on how the server's own job has ended.
func (t *tracker) verdict() string {
	var own job
	if i := indexOf(t.Jobs, t.OwnJob); i >= 0 {
		own = t.Jobs[i]
	}
	switch {
	case own.State == inspect.Succeeded:
		return "The job has succeeded, and this dashboard has finished with it."
	case own.State == inspect.Canceled:
		return "The job was canceled: " + own.Cause + "."
	case own.FailedCheck:
		return "The job's result has failed its check."
	case own.State == inspect.Failed:
		return "The job has failed."
	}
	return "The command has ended, and this dashboard with it."
}

// nextStalledJob returns the ID of a job that stands still, or "". A query has the
// details of one job, so several take turns.
func (t *tracker) nextStalledJob() string {
	stalled := slices.DeleteFunc(slices.Clone(t.Jobs), func(j job) bool { return !j.stalled() })
	if len(stalled) == 0 {
		return ""
	}
	t.turn++
	return stalled[t.turn%len(stalled)].ID
}

// recolor lets a node keep its number for as long as it is shown anywhere, and gives
// a new one the lowest that is free: the first colours are the most distinct.
func (t *tracker) recolor() {
	var shown []string
	for _, j := range t.Jobs {
		for _, n := range j.Nodes {
			shown = append(shown, n.ID)
		}
	}
	for _, n := range t.Nodes {
		if n.Workers > 0 {
			shown = append(shown, n.ID)
		}
	}
	colors, taken := map[string]int{}, map[int]bool{}
	for _, id := range shown {
		if color, ok := t.Colors[id]; ok {
			colors[id], taken[color] = color, true
		}
	}
	free := 0
	for _, id := range shown {
		if _, ok := colors[id]; !ok {
			for taken[free] {
				free++
			}
			colors[id], taken[free] = free, true
		}
	}
	t.Colors = colors
}

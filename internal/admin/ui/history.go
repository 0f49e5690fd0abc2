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

	Nodes  []node          `json:"nodes,omitempty"`
	Links  []link          `json:"links,omitempty"`
	Relays []inspect.Relay `json:"relays,omitempty"`
	Jobs   []job           `json:"jobs,omitempty"`
	// Abridged is set if the jobs that have ended have only their IDs, as the page has the rest.
	Abridged bool `json:"abridged,omitempty"`
	// Colors numbers the nodes with workers by ID, also those that only a job remembers.
	Colors map[string]int `json:"colors,omitempty"`
}

// history makes a state of successive polls. It does no I/O, and never changes
// what an earlier state refers to.
type history struct {
	state // its Jobs are in order of appearance
	// turn picks among the stalled jobs.
	turn int
}

// note records the answer to a query.
func (h *history) note(now time.Time, q inspect.Query, c inspect.Cluster) {
	h.At, h.Lost = now, ""
	h.Jobs = nextJobs(h.Jobs, now, q, c)
	h.Nodes = nextNodes(h.Nodes, now, c.Nodes, h.Jobs)
	h.Links, h.Relays = linksOf(c.Nodes), c.Relays
	h.recolor()
}

// nextStalledJob returns the ID of a job that stands still, or "". A query has the
// details of one job, so several take turns.
func (h *history) nextStalledJob() string {
	stalled := slices.DeleteFunc(slices.Clone(h.Jobs), func(j job) bool { return !j.stalled() })
	if len(stalled) == 0 {
		return ""
	}
	h.turn++
	return stalled[h.turn%len(stalled)].ID
}

// recolor lets a node keep its number for as long as it is shown anywhere, and gives
// a new one the lowest that is free: the first colours are the most distinct.
func (h *history) recolor() {
	var shown []string
	for _, j := range h.Jobs {
		for _, n := range j.Nodes {
			shown = append(shown, n.ID)
		}
	}
	for _, n := range h.Nodes {
		if n.Workers > 0 {
			shown = append(shown, n.ID)
		}
	}
	colors, taken := map[string]int{}, map[int]bool{}
	for _, id := range shown {
		if color, ok := h.Colors[id]; ok {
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
	h.Colors = colors
}

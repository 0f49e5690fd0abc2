package ui

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

// state is all that the page shows. It is between this package and its own page,
// and may change with them.
type state struct {
	// At is the time of the last look that worked. Lost is why the latest one failed.
	At   time.Time `json:"at,omitzero"`
	Lost string    `json:"lost,omitempty"`
	// Farewell is set in the last state of a server.
	Farewell string `json:"farewell,omitempty"`

	Nodes  []node          `json:"nodes,omitempty"`
	Links  []link          `json:"links,omitempty"`
	Relays []inspect.Relay `json:"relays,omitempty"`
	Jobs   []job           `json:"jobs,omitempty"`
	// Abridged is set if the jobs that have ended are only named: the page has them.
	Abridged bool `json:"abridged,omitempty"`
	// Colors numbers the nodes with workers by ID, also those that only a job remembers.
	Colors map[string]int `json:"colors,omitempty"`
}

// history makes a state of successive looks. It does no I/O, and never changes
// what an earlier state refers to.
type history struct {
	at     time.Time
	lost   string
	nodes  []node
	links  []link
	relays []inspect.Relay
	jobs   []job // in order of appearance
	colors map[string]int
	// turn picks among the stalled jobs.
	turn int
}

func (h *history) lose(err error) { h.lost = err.Error() }

// note takes in the answer to a query.
func (h *history) note(now time.Time, q inspect.Query, c inspect.Cluster) {
	h.at, h.lost = now, ""
	h.jobs = nextJobs(h.jobs, now, q, c)
	h.nodes = nextNodes(h.nodes, now, c.Nodes, h.jobs)
	h.links, h.relays = linksOf(c.Nodes), c.Relays
	h.recolor()
}

// toExplain returns the ID of a job that stands still, or "". A query has the
// details of one job, so several take turns.
func (h *history) toExplain() string {
	stalled := slices.DeleteFunc(slices.Clone(h.jobs), func(j job) bool { return !j.stalled() })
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
	for _, j := range h.jobs {
		for _, n := range j.Nodes {
			shown = append(shown, n.ID)
		}
	}
	for _, n := range h.nodes {
		if n.Workers > 0 {
			shown = append(shown, n.ID)
		}
	}
	colors, taken := map[string]int{}, map[int]bool{}
	for _, id := range shown {
		if color, ok := h.colors[id]; ok {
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
	h.colors = colors
}

func (h *history) state() state {
	return state{At: h.at, Lost: h.lost, Nodes: h.nodes, Links: h.links, Relays: h.relays, Jobs: h.jobs, Colors: h.colors}
}

package ui

import (
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
)

// past is what the cluster's history says of its jobs and nodes. The zero past is ready.
type past struct {
	reader history.Reader
	jobs   []history.JobSummary
	nodes  map[string]fate // by ID
}

// fate is what has become of a node.
type fate struct {
	left bool
	// failures counts all, and down is set until it has returned from the latest.
	failures int
	down     bool
	cause    string // of its leave or its latest failure
}

func (p *past) add(now time.Time, page history.Page) {
	// Another member sends all that it has, and may be of a later cluster at the same address.
	anew := page.Next.Member != p.reader.Query(0).After.Member
	if anew {
		p.reader = history.Reader{}
	}
	if p.reader.Add(now, page); len(page.Events) == 0 && !anew {
		return
	}
	events := p.reader.Events()
	p.jobs, p.nodes = history.Jobs(events), map[string]fate{}
	returns := map[string]int{}
	for _, e := range events {
		id := e.Node.String()
		f := p.nodes[id]
		switch e.Kind {
		case history.Left:
			f.left, f.cause = true, e.Cause
		case history.Failed:
			f.failures, f.cause = f.failures+1, e.Cause
		case history.Returned:
			returns[id]++
		}
		f.down = f.failures > returns[id]
		p.nodes[id] = f
	}
}

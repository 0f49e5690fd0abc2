package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/routing/rpc"
)

// check holds the history, once it has settled, against what has really happened.
func (h *historyLoad) check() {
	first := h.living[0]
	events := h.keepers[first].Events()
	for _, n := range h.living {
		if !maps.Equal(eventSet(events), eventSet(h.keepers[n].Events())) {
			h.violate(trueHistory, "the copies of %v and %v differ:\n%v\n%v", first, n, events, h.keepers[n].Events())
		}
	}
	h.checkRecorded(first, events)
	h.checkNodes(events)
	h.checkJobs(events)
}

func eventSet(events []history.Dated) map[string]bool {
	set := map[string]bool{}
	for _, e := range events {
		set[string(rpc.Marshal(e.Event))] = true
	}
	return set
}

// checkRecorded demands each event that a living node has recorded, once. Without harsh
// faults it also demands those of the nodes that have left, at about their true time.
func (h *historyLoad) checkRecorded(reader *node, events []history.Dated) {
	for _, r := range h.recorded {
		found := filter(events, func(e history.Dated) bool { return e.Kind == r.Kind && e.Node == r.by.id && e.Job == r.Job })
		if len(found) > 1 || len(found) == 0 && (!r.by.dead || !h.harsh && h.guestOneIn == 0 && !h.leftAlone) {
			h.violate(trueHistory, "it has the event %s %s of %v %d times", r.Kind, r.Job.ID, r.by, len(found))
		}
		for _, e := range found {
			if off := e.Time.Sub(h.keepers[reader].epoch.Add(r.at)).Abs(); !h.harsh && off > 2*time.Minute {
				h.violate(trueHistory, "%v has the event %s %s of %v wrong by %v", reader, r.Kind, r.Job.ID, r.by, off)
			}
		}
	}
}

// checkNodes demands that each node's events alternate, and end with what has become of it.
func (h *historyLoad) checkNodes(events []history.Dated) {
	for _, n := range h.nodes {
		count := map[history.Kind]int{}
		for _, e := range events {
			if e.Node == n.id && e.Job.ID == "" {
				count[e.Kind]++
			}
		}
		down := count[history.Failed] - count[history.Returned]
		switch gone := count[history.Left] > 0 || down > 0; {
		case len(count) > 0 && !history.Notable(h.keepers[n].self):
			h.violate(trueHistory, "it has the events %v of %v, which is a guest", count, n)
		case len(count) > 0 && gone != n.dead, down > 1, count[history.Left] > 1:
			h.violate(trueHistory, "it has the events %v of %v, for which dead is %v", count, n, n.dead)
		case count[history.Returned] > 0:
			h.reach("node that returned")
		}
	}
}

// checkJobs demands that a job has ended if and only if its driver has said so, or has gone.
func (h *historyLoad) checkJobs(events []history.Dated) {
	for _, summary := range history.Jobs(events) {
		driver := h.recorded[slices.IndexFunc(h.recorded, func(r recorded) bool { return r.Job == summary.Job })].by
		running := slices.Contains(h.running, runningJob{summary.Job, driver})
		switch inferred := summary.End != nil && summary.End.Report != nil; {
		case inferred && (summary.Detached || !driver.dead):
			h.violate(trueHistory, "it says that %s of %v has failed: %s", summary.ID, driver, summary.End.Cause)
		case summary.End == nil && (driver.dead && !summary.Detached || !driver.dead && !running):
			h.violate(trueHistory, "it lacks the end of %s of %v", summary.ID, driver)
		case inferred:
			h.reach("job that ended with its driver")
		}
	}
}

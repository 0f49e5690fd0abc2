package metrics

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/inspect"
)

// scrapeTimeout bounds a scrape's wait for a program's process.
const scrapeTimeout = time.Second

// metric is one name. No label is a peer or a cell, so that a cluster's series grow
// with its nodes and not with their pairs.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func newMetric(name, help string, labels ...string) metric {
	m := metric{prometheus.NewDesc("phx_"+name, help, labels, nil), prometheus.GaugeValue}
	if strings.HasSuffix(name, "_total") {
		m.kind = prometheus.CounterValue
	}
	return m
}

// The label "program" is empty for the node itself, and otherwise the job whose
// process runs under it. A job's label is "job_id", as Prometheus has its own "job".
var (
	nodeInfo = newMetric("node_info", "Names the node; always 1.", "name", "id", "role")
	members  = newMetric("members", "Members that the node knows, itself included.", "state")
	workers  = newMetric("workers", "Handlers that may run at once.", "program")
	handlers = newMetric("handlers_running", "Handlers that run now.", "program")
	oldest   = newMetric("oldest_handler_age_seconds", "How long the oldest running handler has run.", "program")
	cells    = newMetric("cells", "Cells that the node holds.", "program")
	memory   = newMetric("memory_used_bytes", "Memory of cells, their messages and copies of checkpoints.", "program")
	budget   = newMetric("memory_budget_bytes", "Memory that those may use.", "program")
	queued   = newMetric("queue_bytes", "Bytes that wait in flows, the relay, mailboxes and outboxes.", "program", "queue")
	links    = newMetric("links", "Links by kind, and by whether they are backbone or shortcut.", "program", "kind", "use")

	jobWork        = newMetric("job_work", "All work of a job that the node drives, in the app's unit.", "job_id", "app")
	jobDone        = newMetric("job_work_done", "The work that is done. It goes back in a recovery.", "job_id", "app")
	jobNodes       = newMetric("job_nodes", "Nodes that work on the job.", "job_id", "app")
	jobStill       = newMetric("job_still_seconds", "Time since one of the job's handlers ended.", "job_id", "app")
	jobMoves       = newMetric("job_moves_total", "Times that a cell has changed nodes.", "job_id", "app")
	jobCheckpoints = newMetric("job_checkpoints_total", "Checkpoints that were completed.", "job_id", "app")
	jobRecoveries  = newMetric("job_recoveries_total", "Times that the job has gone back after losing a node.", "job_id", "app")
)

// collector takes a snapshot for each scrape, and keeps nothing.
type collector struct {
	members *discovery.Membership
	control *control.Server
}

// Describe sends nothing, which has the registry check each scrape instead.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	self := c.members.Self()
	out := output(ch)
	out.put(nodeInfo, 1, self.Name, self.ID.String(), self.Role.String())
	states := map[string]int{"alive": 0, "leaving": 0, "suspect": 0}
	for _, m := range c.members.Members() {
		states[m.State.String()]++
	}
	for state, n := range states {
		out.put(members, float64(n), state)
	}

	here := c.control.InspectHere(context.Background(), inspect.Query{Timeout: scrapeTimeout})
	reported := map[string]bool{} // a process that has just been replaced may still be a member
	for _, n := range here.Nodes {
		if n.Snapshot != nil && !reported[n.Job] {
			reported[n.Job] = true
			out.process(n)
		}
	}
	for _, j := range here.Jobs {
		// Zeros in place of figures that are missing would look like counters that were reset.
		if j.Driver == here.Seed && j.HasCells() {
			out.job(j)
		}
	}
}

type output chan<- prometheus.Metric

func (out output) put(m metric, value float64, labels ...string) {
	for i, label := range labels { // users choose names, and Prometheus takes only UTF-8
		labels[i] = strings.ToValidUTF8(label, "\uFFFD")
	}
	out <- prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
}

func (out output) process(n inspect.Node) {
	s, program := n.Snapshot, n.Job
	var held, age float64
	for _, w := range s.Workers {
		if held += float64(w.Cells); len(w.Running) > 0 {
			age = max(age, w.Running[0].AgeSeconds)
		}
	}
	out.put(workers, float64(n.Workers), program)
	out.put(handlers, float64(s.Load.Handlers), program)
	out.put(oldest, age, program)
	out.put(cells, held, program)
	out.put(memory, float64(s.Load.MemoryBytes), program)
	out.put(budget, float64(s.Load.BudgetBytes), program)
	out.put(queued, float64(s.Queues.FlowBytes), program, "flow")
	out.put(queued, float64(s.Queues.RelayBytes), program, "relay")
	out.put(queued, float64(s.Queues.MailboxBytes), program, "mailbox")
	out.put(queued, float64(s.Queues.OutboxBytes), program, "outbox")
	for _, kind := range []string{"shm", "tcp", "quic"} {
		byBackbone := map[bool]float64{}
		for _, l := range s.Links {
			if l.Kind == kind {
				byBackbone[l.Backbone]++
			}
		}
		out.put(links, byBackbone[true], program, kind, "backbone")
		out.put(links, byBackbone[false], program, kind, "shortcut")
	}
}

func (out output) job(j inspect.Job) {
	out.put(jobWork, j.Total, j.ID, j.App)
	out.put(jobDone, j.Done, j.ID, j.App)
	out.put(jobNodes, float64(len(j.Present())), j.ID, j.App)
	out.put(jobStill, j.StillSeconds, j.ID, j.App)
	out.put(jobMoves, float64(j.Moves), j.ID, j.App)
	out.put(jobCheckpoints, float64(j.Checkpoints), j.ID, j.App)
	out.put(jobRecoveries, float64(j.Recoveries), j.ID, j.App)
}

package metrics

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/inspect"
)

// scrapeTimeout bounds a scrape's wait for a program's process.
const scrapeTimeout = time.Second

// collector takes a snapshot for each scrape, and keeps nothing.
type collector struct {
	members *discovery.Membership
	control *control.Server
}

// Describe sends nothing, which has the registry check each scrape instead.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	self := c.members.Self()
	out := output{ch, prometheus.Labels{}}
	out.with("name", self.Name).with("id", self.ID.String()).with("role", self.Role.String()).put("node_info", 1, "Names the node; always 1.")
	states := map[string]float64{"alive": 0, "leaving": 0, "suspect": 0}
	for _, m := range c.members.Members() {
		states[m.State.String()]++
	}
	for state, n := range states {
		out.with("state", state).put("members", n, "Members that the node knows, itself included.")
	}

	here := c.control.InspectHere(context.Background(), inspect.Query{Timeout: scrapeTimeout})
	reported := map[string]bool{} // a process that has just been replaced may still be a member
	for _, n := range here.Nodes {
		if n.Snapshot != nil && !reported[n.Job] {
			reported[n.Job] = true
			// The label is empty for the node itself, and otherwise the job whose process runs under it.
			out.with("program", n.Job).process(n)
		}
	}
	for _, j := range here.Jobs {
		// Zeros in place of figures that are missing would look like counters that were reset.
		if j.Driver == here.Seed && j.HasCells() {
			out.with("job_id", j.ID).with("app", j.App).job(j) // Prometheus has its own label "job"
		}
	}
}

// output takes metrics that have the same labels. No label is a peer or a cell, so that
// a cluster's series grow with its nodes and not with their pairs.
type output struct {
	to     chan<- prometheus.Metric
	labels prometheus.Labels
}

// with returns an output that has one more label.
func (out output) with(label, value string) output {
	out.labels = maps.Clone(out.labels)
	out.labels[label] = strings.ToValidUTF8(value, "\uFFFD") // users choose names, and Prometheus takes only UTF-8
	return out
}

func (out output) put(name string, value float64, help string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	out.to <- prometheus.MustNewConstMetric(prometheus.NewDesc("phx_"+name, help, nil, out.labels), kind, value)
}

func (out output) process(n inspect.Node) {
	s, q := n.Snapshot, n.Snapshot.Queues
	var held, age float64
	for _, w := range s.Workers {
		if held += float64(w.Cells); len(w.Running) > 0 {
			age = max(age, w.Running[0].AgeSeconds)
		}
	}
	out.put("workers", float64(n.Workers), "Handlers that may run at once.")
	out.put("handlers_running", float64(s.Load.Handlers), "Handlers that run now.")
	out.put("oldest_handler_age_seconds", age, "How long the oldest running handler has run.")
	out.put("cells", held, "Cells that the node holds.")
	out.put("memory_used_bytes", float64(s.Load.MemoryBytes), "Memory of cells, their messages and copies of checkpoints.")
	out.put("memory_budget_bytes", float64(s.Load.BudgetBytes), "Memory that those may use.")
	for queue, bytes := range map[string]int64{"flow": q.FlowBytes, "relay": q.RelayBytes, "mailbox": q.MailboxBytes, "outbox": q.OutboxBytes} {
		out.with("queue", queue).put("queue_bytes", float64(bytes), "Bytes that wait in flows, the relay, mailboxes and outboxes.")
	}
	links := map[inspect.Link]float64{}
	for _, l := range s.Links {
		links[inspect.Link{Kind: l.Kind, Backbone: l.Backbone}]++
	}
	for _, kind := range []string{"shm", "tcp", "quic"} {
		for use, backbone := range map[string]bool{"backbone": true, "shortcut": false} {
			count := links[inspect.Link{Kind: kind, Backbone: backbone}]
			out.with("kind", kind).with("use", use).put("links", count, "Links by kind, and by whether they are backbone or shortcut.")
		}
	}
}

func (out output) job(j inspect.Job) {
	out.put("job_work", j.Total, "All work of a job that the node drives, in the app's unit.")
	out.put("job_work_done", j.Done, "The work that is done. It goes back in a recovery.")
	out.put("job_nodes", float64(len(j.Present())), "Nodes that work on the job.")
	out.put("job_still_seconds", j.StillSeconds, "Time since one of the job's handlers ended.")
	out.put("job_moves_total", float64(j.Moves), "Times that a cell has changed nodes.")
	out.put("job_checkpoints_total", float64(j.Checkpoints), "Checkpoints that were completed.")
	out.put("job_recoveries_total", float64(j.Recoveries), "Times that the job has gone back after losing a node.")
}

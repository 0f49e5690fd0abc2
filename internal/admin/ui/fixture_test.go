package ui

import (
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/routing/peer"
)

// nodeRate is the work that each node of a [scene] does in a second.
const nodeRate = 1e9

// scene is a made-up cluster with one job, which the first node drives, and its tracker.
type scene struct {
	tracker
	now     time.Time
	members []inspect.Node
	job     *inspect.Job // nil once it has ended
	stalled bool
	others  []inspect.Job // that are listed beside it
}

func newScene(names ...string) *scene {
	s := &scene{now: time.Unix(1e9, 0), job: &inspect.Job{ID: "lu-1", App: "lu", State: inspect.Running, Total: 1e4 * nodeRate, Unit: "FLOP"}}
	for _, name := range names {
		s.join(name)
	}
	s.job.Driver = s.members[0].ID
	s.pass(time.Second)
	return s
}

func crowd(size int) (names []string) {
	for i := range size {
		names = append(names, fmt.Sprintf("gpu-%d", i+1))
	}
	return names
}

func (s *scene) join(name string) {
	number := len(s.job.Nodes) + 1
	id := peer.ID{byte(number), 0xc0, byte(number >> 8)}.String()
	s.members = append(s.members, inspect.Node{Member: inspect.Member{ID: id, Name: name, Role: "host", State: "alive", Workers: 2}})
	s.job.Nodes = append(s.job.Nodes, inspect.JobNode{ID: id, Name: name, State: "working"})
	s.happen(inspect.Joined, name)
}

// depart takes a node away, as state "left" or "failed".
func (s *scene) depart(name, state string) {
	s.members = slices.DeleteFunc(s.members, func(m inspect.Node) bool { return m.Name == name })
	part := &s.job.Nodes[slices.IndexFunc(s.job.Nodes, func(n inspect.JobNode) bool { return n.Name == name })]
	part.State = state
	s.recordOf(part.ID, history.Kind(state))
	s.happen(map[string]inspect.EventKind{"left": inspect.Left, "failed": inspect.Crashed}[state], name)
}

// record puts events into the cluster's history, a microsecond apart.
func (s *scene) record(events ...history.Event) {
	var page history.Page
	for _, e := range events {
		s.now = s.now.Add(time.Microsecond)
		e.UnixMicro = s.now.UnixMicro()
		page.Events = append(page.Events, history.Aged{Event: e})
	}
	s.past.add(s.now, page)
}

func (s *scene) recordOf(node string, kind history.Kind) {
	id, _ := peer.Parse(node) // join has made it
	s.record(history.Event{Kind: kind, Node: id})
}

// end ends the job with an error, which may be nil.
func (s *scene) end(err error) {
	s.record(history.Job{ID: s.job.ID, User: "ada"}.Ended(err))
	s.job = nil
}

func (s *scene) happen(kind inspect.EventKind, name string) {
	s.job.Events = append(s.job.Events, inspect.Event{Seconds: s.job.AgeSeconds, Kind: kind, Node: name})
}

// pass lets time go by, with a look after each half second.
func (s *scene) pass(d time.Duration) {
	for range d / pollEvery {
		s.now = s.now.Add(pollEvery)
		c := s.look()
		if c.Jobs = slices.Clone(s.others); s.job != nil {
			c.Jobs = append(c.Jobs, s.work(pollEvery.Seconds()))
		}
		s.note(s.now, inspect.Query{Job: s.nextStalledJob()}, c)
	}
}

// work deals four cells to each node that works, in a row.
func (s *scene) work(seconds float64) inspect.Job {
	j := s.job
	j.AgeSeconds, j.StillSeconds, j.Nodes = j.AgeSeconds+seconds, j.StillSeconds+seconds, slices.Clone(j.Nodes)
	var holders []uint16
	for i := range j.Nodes {
		n := &j.Nodes[i]
		if n.Cells = 0; n.State != "working" {
			continue
		}
		n.Cells, holders = 4, append(holders, slices.Repeat([]uint16{uint16(i + 1)}, 4)...)
		if !s.stalled {
			n.Tasks, n.Work, j.Done, j.StillSeconds = n.Tasks+1, n.Work+nodeRate*seconds, j.Done+nodeRate*seconds, 0.01
		}
	}
	if j.AgeSeconds < 60 { // packing would slow a long scene down
		j.Grid = inspect.NewGrid(1, len(holders), holders)
	}
	look := *j
	look.Nodes = slices.Clone(j.Nodes)
	return look
}

// look links the members in a line, by TCP and then by QUIC. The second relays. A
// crowd has three more links for each member, as a backbone would.
func (s *scene) look() inspect.Cluster {
	c := inspect.Cluster{Nodes: slices.Clone(s.members)}
	for i := range c.Nodes {
		snap := &inspect.Snapshot{
			Load:      inspect.Load{CPU: 1.5, Handlers: 1, MemoryBytes: 1 << 30, BudgetBytes: 4 << 30},
			Queues:    inspect.Queues{MailboxBytes: int64(i) << 20},
			SentBytes: s.now.UnixMilli() * 2,
		}
		for _, peer := range []int{i - 1, i + 1} {
			if peer >= 0 && peer < len(c.Nodes) {
				first := min(i, peer)
				snap.Links = append(snap.Links, inspect.Link{
					Peer: c.Nodes[peer].ID, Kind: []string{"tcp", "quic"}[first%2], Backbone: true, RTTMicros: 250 + 2000*int64(first),
				})
			}
		}
		for k := 1; k <= 3 && len(c.Nodes) > 100; k++ {
			peer := c.Nodes[(i+1+(i*i+37*k*i+k)%(len(c.Nodes)-1))%len(c.Nodes)]
			snap.Links = append(snap.Links, inspect.Link{Peer: peer.ID, Kind: "tcp", Backbone: true, RTTMicros: 250})
		}
		c.Nodes[i].Snapshot = snap
	}
	if n := c.Nodes; len(n) > 2 {
		c.Relays = []inspect.Relay{{From: n[0].ID, To: n[2].ID, Via: []string{n[1].ID}}, {From: n[2].ID, To: n[0].ID, Via: []string{n[1].ID}}}
	}
	return c
}

package ui

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

const (
	// loadSamples is the length of a node's line of recent load.
	loadSamples = 40
	// departedFor is how long a node with workers is shown after it has gone.
	departedFor = 20 * time.Second
	// verdictWait is how long the history gets to say how a node went.
	verdictWait = 3 * time.Second
)

// node is a member, or lately was one.
type node struct {
	// Member has no addresses. Its State may also be silent, and that of a former member
	// is left, failed or gone.
	inspect.Member
	Departed bool `json:"departed,omitempty"`
	// Cause says why it has departed, if that is known.
	Cause string `json:"cause,omitempty"`

	// Load and Queues are nil unless the node has answered.
	Load   *inspect.Load   `json:"load,omitempty"`
	Queues *inspect.Queues `json:"queues,omitempty"`
	Cells  int             `json:"cells"`
	Ready  int             `json:"ready"`
	// SendRate is in bytes a second, and CPU in cores, the oldest first.
	SendRate int64     `json:"send_rate"`
	CPU      []float64 `json:"cpu,omitempty"`

	seen      time.Time
	sentBytes int64
}

// nextNodes returns the members, and after them those of before that have lately gone.
func nextNodes(before []node, now time.Time, members []inspect.Node, jobs []job, fates map[string]fate) (nodes []node) {
	missing := map[string]node{}
	for _, n := range before {
		missing[n.ID] = n
	}
	for _, m := range members {
		nodes = append(nodes, missing[m.ID].next(now, m))
		delete(missing, m.ID)
	}
	for _, n := range before {
		if _, gone := missing[n.ID]; !gone || n.Workers == 0 || now.Sub(n.seen) >= departedFor {
			continue
		}
		// That a program's processes end with it is no news.
		if end := n.howItWent(now, jobs, fates[n.ID]); n.Role != "child" || end == "failed" {
			n.State = end
			nodes = append(nodes, node{Member: n.Member, Departed: true, Cause: fates[n.ID].cause, seen: n.seen})
		}
	}
	return nodes
}

func (n node) next(now time.Time, m inspect.Node) node {
	m.Addrs = nil // the page has no password
	next := node{Member: m.Member, CPU: n.CPU, seen: now}
	s := m.Snapshot
	if s == nil {
		if m.State == "alive" {
			next.State = "silent"
		}
		return next
	}
	next.Load, next.Queues, next.sentBytes = new(s.Load), new(s.Queues), s.SentBytes
	next.CPU = append(slices.Clone(n.CPU[max(0, len(n.CPU)+1-loadSamples):]), math.Round(100*s.Load.CPU)/100)
	if n.Load != nil && now.After(n.seen) {
		// The count drops when a receiver goes.
		next.SendRate = int64(float64(max(0, s.SentBytes-n.sentBytes)) / now.Sub(n.seen).Seconds())
	}
	for _, w := range s.Workers {
		next.Cells, next.Ready = next.Cells+w.Cells, next.Ready+w.Ready
	}
	return next
}

// howItWent returns a former member's state. The history has it for all but a program's
// processes, of which their job knows.
func (n node) howItWent(now time.Time, jobs []job, f fate) string {
	switch {
	case f.left:
		return "left"
	case f.down:
		return "failed"
	case n.Role != "child" && now.Sub(n.seen) < verdictWait:
		return n.State
	}
	for _, j := range slices.Backward(jobs) {
		for _, part := range j.Nodes {
			if part.ID == n.ID && part.Gone() {
				return part.State
			}
		}
	}
	switch n.State {
	case "leaving", "left":
		return "left"
	case "suspect", "failed":
		return "failed"
	}
	return "gone"
}

// link joins two nodes, given by their indexes in the state, which keeps a large cluster's many links small.
type link struct {
	A         int    `json:"a"`
	B         int    `json:"b"`
	Kind      string `json:"kind"`
	Backbone  bool   `json:"backbone,omitempty"`
	RTTMicros int64  `json:"rtt_us"`
}

// linksOf makes one link of what its two ends report.
func linksOf(members []inspect.Node) (links []link) {
	place := map[string]int{}
	for i, m := range members {
		place[m.ID] = i
	}
	listed := map[[2]int]int{}
	for i, m := range members {
		if m.Snapshot == nil {
			continue
		}
		for _, end := range m.Snapshot.Links {
			peer, member := place[end.Peer]
			if !member {
				continue
			}
			pair := [2]int{min(i, peer), max(i, peer)}
			if at, ok := listed[pair]; ok {
				l := &links[at]
				l.Backbone, l.RTTMicros = l.Backbone || end.Backbone, cmp.Or(l.RTTMicros, end.RTTMicros)
				continue
			}
			listed[pair] = len(links)
			links = append(links, link{pair[0], pair[1], end.Kind, end.Backbone, end.RTTMicros})
		}
	}
	return links
}

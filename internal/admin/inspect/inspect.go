// Package inspect has the read-only view of a cluster that `phx status`, `phx why`,
// the dashboard and the metrics share.
//
// Each part of a node fills in its own piece of a [Snapshot], in its file
// inspect.go. Package control puts those together, and gathers the snapshots of all
// members into a [Cluster]. This package imports none of them.
//
// The types are in inspect.go, job.go and detail.go. assemble.go makes a Cluster of
// snapshots, and view.go picks one job out of it. explain.go and explain_spaces.go find
// why that job hangs, and format.go has the wording that they share.
//
// Nodes go by their IDs in hexadecimal, as names need not be unique. Times are ages
// in seconds, as the nodes' clocks need not agree.
package inspect

import "time"

// Query says what is wanted beyond what every snapshot has.
type Query struct {
	// Grids asks for [Job.Grid].
	Grids bool `json:"grids,omitempty"`
	// Job, if set, asks for the [Detail] of all that belongs to this job, or to the
	// space of this name. That costs a pass over its unread messages.
	Job string `json:"job,omitempty"`
	// Stacks, if set, asks for [Snapshot.Stacks] from the members with this name or ID.
	Stacks string `json:"stacks,omitempty"`
	// FreshCPU asks for a [Load.CPU] of the last seconds. A member that has not been asked
	// lately takes a moment to measure it.
	FreshCPU bool `json:"fresh_cpu,omitempty"`
	// Timeout is how long a member may take before it counts as silent. The
	// default is two seconds.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Cluster is all members at about one moment.
type Cluster struct {
	// Seed is the member that gathered it.
	Seed string `json:"seed"`
	// Nodes is in the order of their names.
	Nodes []Node `json:"nodes"`
	// Relays has the pairs that have recently exchanged messages without a link of their own.
	Relays []Relay `json:"relays"`
	// Jobs is in the order of their IDs.
	Jobs []Job `json:"jobs"`
}

// Member is what every node knows of a member, without asking it. `phx status --json`
// prints it, so its fields must stay.
type Member struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// State is alive, leaving or suspect.
	State string `json:"state"`
	// Away is set for a suspect that drives a job, and that the job's workers wait for.
	Away    bool     `json:"away,omitempty"`
	Workers int      `json:"workers"`
	Addrs   []string `json:"addrs"`
	// Role is host, guest, child or library.
	Role   string            `json:"role"`
	Labels map[string]string `json:"labels,omitempty"`
	// Job is the program that a child was started for. A child has its parent's name.
	Job string `json:"job,omitempty"`
}

// Node is a member, with only its first few addresses, and what it says about itself.
type Node struct {
	Member
	// Snapshot is nil if the member was silent.
	Snapshot *Snapshot `json:"snapshot"`
}

// Relay is the path of one node's messages to another.
type Relay struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Via is the relays in order. It ends early if one of them was silent.
	Via []string `json:"via"`
}

// Snapshot is what one node says about itself.
type Snapshot struct {
	// Version is the node's release of phx.
	Version string `json:"version"`
	Load    Load   `json:"load"`
	Queues  Queues `json:"queues"`
	Links   []Link `json:"links"`
	// SentBytes counts what the node has sent to those that are still members.
	SentBytes int64 `json:"sent_bytes"`
	// Workers has the node's part in each job on cells, and Spaces its processes in
	// the spaces that programs have opened.
	Workers []Worker `json:"workers,omitempty"`
	Spaces  []Space  `json:"spaces,omitempty"`
	// Stacks is the process's goroutines, as a panic prints them.
	Stacks string `json:"stacks,omitempty"`

	// The seed makes [Cluster.Relays] and [Cluster.Jobs] of the fields below, and
	// then clears them.

	RelayedFlows []RelayedFlow `json:"relayed_flows,omitempty"`
	// NextHops has, by neighbour, the farther nodes that frames are passed to it
	// for. Both go by their short IDs.
	NextHops map[string][]string `json:"next_hops,omitempty"`
	// Drives has the jobs that the node is the driver of.
	Drives []Job `json:"drives,omitempty"`
}

// Load is how busy a node is. `phx status --json` prints it, so its fields must stay.
type Load struct {
	// CPU is the cores that the process has used, on average since an earlier
	// snapshot or else its start.
	CPU float64 `json:"cpu"`
	// Handlers counts those that run now, of [Node.Workers] at most.
	Handlers int `json:"handlers"`
	// MemoryBytes is what cells, their messages and copies of checkpoints take of
	// BudgetBytes.
	MemoryBytes int64 `json:"memory_bytes"`
	BudgetBytes int64 `json:"budget_bytes"`
}

// Queues is the bytes that wait in a node.
type Queues struct {
	// FlowBytes have been sent to other nodes, and not acknowledged.
	FlowBytes int64 `json:"flow_bytes"`
	// RelayBytes are being passed on for others.
	RelayBytes int64 `json:"relay_bytes"`
	// MailboxBytes are messages that wait here for a handler.
	MailboxBytes int64 `json:"mailbox_bytes"`
	// OutboxBytes are messages from here that their receivers have yet to take.
	OutboxBytes int64 `json:"outbox_bytes"`
}

// Add adds the mailboxes and outboxes of one part of the node.
func (q *Queues) Add(part Queues) {
	q.MailboxBytes += part.MailboxBytes
	q.OutboxBytes += part.OutboxBytes
}

// Link is one end of a link.
type Link struct {
	Peer string `json:"peer"`
	// Kind is shm, tcp or quic.
	Kind string `json:"kind"`
	// Backbone is false for a shortcut.
	Backbone bool `json:"backbone"`
	// RTTMicros is the least round-trip time, and 0 until one has been measured.
	RTTMicros int64 `json:"rtt_us"`
}

// RelayedFlow is a node's traffic to one that it has no link to.
type RelayedFlow struct {
	To string `json:"to"`
	// Via is the first relay.
	Via       string `json:"via"`
	SentBytes int64  `json:"sent_bytes"`
}

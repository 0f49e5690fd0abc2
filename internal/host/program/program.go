// Package program runs users' programs on a cluster.
//
// The node of `phx run` drives the job, much as mpirun does. It starts the first process, and asks each
// member for another, over one stream for each process. The member fetches the
// binary, runs it as its child, and passes on what the two ends have to say. All
// decisions are the driver's: a process lasts no longer than its stream.
//
// source.go gets the binary for each platform, and binary.go checks it. driver.go runs
// a job, with first.go for the first process, others.go for the rest, and
// participants.go to decide when it begins. interrupt.go stops it for the user. server.go is the member's side. Both sides
// run a process with process.go, and talk to it through package parentconn.
package program

import (
	"cmp"
	"log/slog"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

// service runs one process. The driver sends its orders for the process, of which the
// last is to end.
var service = rpc.Service[processSpec, parentconn.Order, event]{Name: "program"}

// Node is the node that starts a process.
type Node struct {
	*node.Node
	Files *distribution.Service
	// Platform is the node's, such as "linux/amd64", and LogLevel is for its processes.
	Platform string
	LogLevel slog.Level
}

// setup describes the process of a spec. Its node is like this one but for the number of
// workers, and joins through it.
func (n Node) setup(spec processSpec, workers int) parentconn.Setup {
	cfg := n.Config()
	seed, listen := host.ChildAddrs(n.Net().Bound())
	return parentconn.Setup{Job: spec.Job, First: spec.First, Options: spec.Options, LogLevel: n.LogLevel, Node: node.Config{
		Seeds: []string{seed}, Listen: listen, Token: cfg.Token, Name: n.Name(), Zone: cfg.Zone, Links: cfg.Links, Labels: cfg.Labels,
		Workers: cmp.Or(workers, node.NoWorkers), Memory: cfg.Memory, LeaveTimeout: cfg.LeaveTimeout,
		Scope: discovery.ScopeOf(spec.Job, spec.Attempt), WaitForRoom: spec.WaitForRoom, CheckpointCopies: spec.CheckpointCopies,
	}}
}

// dismiss tells the cluster that a process of a finished job has exited. If it said no
// goodbye, nodes that leave or join would otherwise wait seconds for it.
func (n Node) dismiss(process string) {
	if id, err := peer.Parse(process); err == nil { // one that never joined has no ID
		n.Net().Dismiss(id)
	}
}

// processSpec asks for a process.
type processSpec struct {
	Job, Attempt string
	Binary       distribution.Blob
	Args         []string // with the program's name
	First        bool
	// These are for the first process. The others get only the options on sharing a host.
	Options          cell.Options
	WaitForRoom      bool
	CheckpointCopies int
}

// event goes from a member to the driver, with one field set. An Outcome is the last.
type event struct {
	Stdout, Stderr []byte
	Report         *parentconn.Report
	Outcome        *outcome
}

// outcome is what became of a process.
type outcome struct {
	// Refusal says why the member cannot run the program.
	Refusal string
	// Left is set if the member is leaving. Exit then says nothing about the program.
	Left bool
	Exit child.Exit
}

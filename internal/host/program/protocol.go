// Package program runs users' programs on a cluster.
//
// The node of `phx run` drives the job. It starts the first process, and asks each
// member for another, over one stream for each process. The member fetches the
// binary, runs it as its child, and passes on what the two ends have to say. All
// decisions are the driver's: a process lasts no longer than its stream.
package program

import (
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

var service = rpc.Service[request, news]{Name: "program"}

// Node is the node that starts a process.
type Node struct {
	Net          *routing.Overlay
	Members      *discovery.Membership
	Control      *control.Server
	Token, Zone  string
	Links        []string
	Workers      int
	Memory       int64
	Spreader     *distribution.Spreader
	Platform     string
	LeaveTimeout time.Duration
	LogLevel     slog.Level
}

// child describes a node like this one, which joins through it.
func (n Node) child() parentconn.Node {
	self, seed := n.Members.Self(), n.Net.Bound()
	host := seed.Addr().String()
	if seed.Addr().IsUnspecified() {
		host, seed = "", netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), seed.Port())
	}
	return parentconn.Node{
		Seed: seed.String(), Listen: net.JoinHostPort(host, "0"),
		Token: n.Token, Name: self.Name, Zone: n.Zone, Links: n.Links, Labels: self.Labels,
		Workers: n.Workers, Memory: n.Memory, LeaveTimeout: n.LeaveTimeout, LogLevel: n.LogLevel,
	}
}

// dismiss is for a process that has exited, of a job that is over. If it said no
// goodbye, leavers and joiners would wait seconds for it.
func (n Node) dismiss(process string) {
	if id, err := peer.Parse(process); err == nil { // one that never joined has no ID
		n.Net.Dismiss(id)
	}
}

// request goes from the driver to a member. The first of a stream is a Task, and
// the rest are Orders.
type request struct {
	Task  *task
	Order parentconn.Order
}

// task asks for a process.
type task struct {
	Job     string
	Binary  distribution.Blob
	Args    []string // with the program's name
	First   bool
	Options parentconn.Options
}

// news goes from a member to the driver, with one field set. An Outcome is the last.
type news struct {
	Stdout, Stderr []byte
	Report         *parentconn.Report
	Outcome        *outcome
}

// outcome is what became of a task.
type outcome struct {
	// Refusal says why the member cannot run the program.
	Refusal string
	// Left is set if the member is leaving. Exit then says nothing about the program.
	Left bool
	Exit child.Exit
}

// Package phoenix makes a process a node of a phx cluster.
//
// [Start] founds a cluster, or joins one through the address of any member. A
// node then offers two ways to compute: [Node.Space] opens a space of virtual
// node IDs for a program that hands its IDs over by itself, and [Node.Run]
// runs a job on cells, which the runtime moves as nodes come and go. Packages
// vnode/task and vnode/rank build on Run, for independent calls and MPI-style functions.
//
// A node is one operating-system process, and a member is a node as the others in its
// cluster see it. A virtual node ID is no node: it is an address that nodes take turns
// to stand for. docs/reference/glossary.md has all the terms, and docs/internals/architecture.md the layers.
//
// [Main] runs a program that `phx run` ships to the members of a cluster.
package phoenix

import (
	"context"

	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// Errors to be tested with [errors.Is].
var (
	// ErrToken reports that a seed answered, but has another token.
	ErrToken = routing.ErrToken
	// ErrClosed reports that the node was closed, or has left.
	ErrClosed = node.ErrClosed
)

// Node is a member of a cluster. It is safe for concurrent use.
type Node opaque

// opaque has no exported fields. Defining Node by it lets package celltest make
// one from a node on a simulated network.
type opaque = node.Node

func (n *Node) inner() *node.Node { return (*node.Node)(n) }

var _ cell.Cluster = (*Node)(nil)

// Start returns a node that is a member of a cluster: that of cfg.Seeds or
// cfg.Rendezvous, or a new one. ctx bounds only the start. The node runs until
// [Node.Leave] or [Node.Close].
func Start(ctx context.Context, cfg Config) (*Node, error) {
	n, err := node.Start(ctx, cfg.inner())
	return (*Node)(n), err
}

// Name returns what people call the node.
func (n *Node) Name() string { return n.inner().Name() }

// Addr returns a host:port that other nodes can use as their seed.
func (n *Node) Addr() string { return n.inner().Addr() }

// Space opens an ID space. The same name is the same space on every node. Under
// [Main], it is that on every node of the job, and on no other.
//
// Each call returns a handle of its own on the node's one process of the space.
// The process stays until all are closed.
func (n *Node) Space(name string) (*vnode.Space, error) { return n.inner().Space(name) }

// Run runs a job with this node as its driver; see [cell.Cluster]. The nodes
// that have workers and were started with the job's app work on it.
func (n *Node) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	return n.inner().Run(ctx, spec)
}

// Leave takes the node out of its cluster without loss, and closes it. It waits
// for the jobs that the node drives, and hands its cells, copies of checkpoints,
// IDs and messages to nodes that stay. If that takes long, it logs what it waits for.
//
// The time for that ends with ctx, or after [Config.LeaveTimeout] if ctx has no
// deadline. Shortly before, the node gives up the IDs that it still holds in
// spaces. If anything else is unfinished, Leave says what in an error that is a
// [context.DeadlineExceeded]: the others see the node fail, and the jobs that it
// worked on recover. It is closed in any case.
//
// A node leaves once. Later calls wait for that leave, and return its result.
func (n *Node) Leave(ctx context.Context) error { return n.inner().Leave(ctx) }

// Leaving returns a channel that is closed when the node begins to leave,
// through [Node.Leave] or because somebody ran `phx leave`. Call Leave to wait
// for the end.
func (n *Node) Leaving() <-chan struct{} { return n.inner().Leaving() }

// Close stops the node at once, which the others see as a crash. It cuts short
// a leave that is under way, and does nothing after one.
func (n *Node) Close() error { return n.inner().Close() }

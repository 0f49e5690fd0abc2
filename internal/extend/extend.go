// Package extend lets the rest of this module build on a phoenix.Node, without
// adding to what that package exports. Its options travel in the context of
// phoenix.Start, as those of the standard library's nettrace do in a dial's.
package extend

import (
	"context"
	"log/slog"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/vnode/cell"
)

// Options go beyond a node's public configuration. Each is optional.
type Options struct {
	// Role and Scope are as in [discovery.Traits].
	Role  discovery.Role
	Scope string
	// JobID is the ID of the first job that the node drives.
	JobID string
	// Network takes the place of the machine's sockets.
	Network link.Network
	// Attach is called before the node listens.
	Attach func(Parts) []Service
	// Run stands between Node.Run and the engine.
	Run func(ctx context.Context, spec cell.Spec, run RunFunc) (cell.Report, error)
}

// RunFunc runs a job.
type RunFunc = func(context.Context, cell.Spec) (cell.Report, error)

// Parts is the inside of a node.
type Parts struct {
	Net     *routing.Overlay
	Members *discovery.Membership
	Engine  *engine.Engine
	Control *control.Server
	Logger  *slog.Logger

	// These are the node's configuration, with the defaults filled in.
	Workers     int
	Memory      int64
	Zone, Token string
	Links       []string
}

// Service is something that lives and ends with a node.
type Service interface {
	// Leave is part of the node's leave, side by side with the hand-over of its
	// cells. The node says goodbye only after it, and only if it succeeds.
	Leave(ctx context.Context) error
	// Close comes before the node closes its streams and its overlay. The
	// services are closed in reverse order.
	Close()
}

// Waiter is a [Service] that can hold a leave up.
type Waiter interface {
	// Waiting says what a leave would wait for, in a phrase for each thing.
	Waiting() []string
}

// Drainer is a [Service] that drives jobs. A leave waits for those first, as for the
// node's own, and the node works on meanwhile.
type Drainer interface {
	Waiter
	// Drain takes no more jobs, and ends those that are running when ctx ends.
	Drain(ctx context.Context) error
}

type contextKey struct{}

// With returns a context for phoenix.Start that carries o.
func With(ctx context.Context, o Options) context.Context {
	return context.WithValue(ctx, contextKey{}, o)
}

// From returns the options that ctx carries, if any.
func From(ctx context.Context) Options {
	o, _ := ctx.Value(contextKey{}).(Options)
	return o
}

// Package phoenix makes a process a node of a phx cluster.
//
// [Start] founds a cluster, or joins one through the address of any member. A
// node then offers two ways to compute: [Node.Space] opens a space of virtual
// node IDs for a program that hands its IDs over by itself, and [Node.Run]
// runs a job on cells, which the runtime moves as nodes come and go.
package phoenix

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/benchmark"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/extend"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/space"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// Errors to be tested with [errors.Is].
var (
	// ErrToken reports that a seed answered, but has another token.
	ErrToken = routing.ErrToken
	// ErrClosed reports that the node was closed, or has left.
	ErrClosed = errors.New("the node is closed")
)

// Node is a member of a cluster. It is safe for concurrent use.
type Node struct {
	net     *routing.Overlay
	members *discovery.Membership
	spaces  *space.Host
	engine  *engine.Engine
	control *control.Server
	log     *slog.Logger
	scope   string
	// services and run are what the phx command and [Main] add.
	services []extend.Service
	run      extend.RunFunc

	// life ends when the node begins to shut down.
	life     context.Context
	end      context.CancelFunc
	shutdown func() error   // runs once; later calls wait for the first
	seeking  sync.WaitGroup // what may still join the node to others

	leaveTimeout time.Duration
	leaveOnce    sync.Once
	leaving      chan struct{} // closed when a leave begins
	left         chan struct{} // closed when it has ended, or none can begin
	leaveErr     error         // set before left is closed
}

var _ cell.Cluster = (*Node)(nil)

// Start returns a node that is a member of a cluster: that of cfg.Seeds or
// cfg.Rendezvous, or a new one. ctx bounds only the start. The node runs until
// [Node.Leave] or [Node.Close].
func Start(ctx context.Context, cfg Config) (*Node, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	n, err := assemble(cfg, extend.From(ctx))
	if err != nil {
		return nil, err
	}
	n.seeking.Add(1) // before anybody can ask the node to leave
	n.net.Start()
	if err := n.enter(ctx, cfg); err != nil {
		n.withdraw()
		return nil, err
	}
	return n, nil
}

// assemble binds the port and wires the parts together, from the bottom up.
func assemble(cfg Config, ext extend.Options) (*Node, error) {
	net, err := routing.New(routing.Config{
		Listen: cfg.Listen, Advertise: cfg.Advertise, Token: cfg.Token, Links: cfg.Links, Logger: cfg.Logger,
		Network: ext.Network,
	})
	if err != nil {
		return nil, err
	}
	members, err := discovery.New(net, discovery.Config{
		Name: cmp.Or(cfg.Name, defaultName(net.ID())), Workers: cfg.Workers, SeedWait: cfg.SeedWait, Logger: cfg.Logger,
		Traits: discovery.Traits{
			Role: ext.Role, Scope: ext.Scope, Platform: runtime.GOOS + "/" + runtime.GOARCH, Labels: maps.Clone(cfg.Labels),
		},
	})
	if err != nil {
		return nil, errors.Join(err, net.Close())
	}
	n := &Node{
		net: net, members: members, log: cfg.Logger, scope: ext.Scope,
		leaveTimeout: cfg.LeaveTimeout, leaving: make(chan struct{}), left: make(chan struct{}),
	}
	n.life, n.end = context.WithCancel(context.Background())
	n.spaces = space.NewHost(net, members, cfg.Logger)
	n.engine = engine.New(engine.Config{
		Net: net, Members: members, FirstJobID: ext.JobID,
		Apps: cfg.Apps, Workers: cfg.Workers, Memory: cfg.Memory, Zone: cfg.Zone, Logger: cfg.Logger,
	})
	n.control = control.Serve(net, members, n.engine, func() { n.beginLeave(context.Background()) })
	n.control.HandleBench(n.serveBench)
	n.control.HandleInspect(n.engine.Inspect, n.spaces.Inspect)
	if n.run = n.engine.Run; ext.Run != nil {
		n.run = func(ctx context.Context, spec cell.Spec) (cell.Report, error) {
			return ext.Run(ctx, spec, n.engine.Run)
		}
	}
	if ext.Attach != nil {
		n.services = ext.Attach(extend.Parts{
			Net: net, Members: members, Engine: n.engine, Control: n.control, Logger: cfg.Logger,
			Workers: cfg.Workers, Memory: cfg.Memory, Zone: cfg.Zone, Token: cfg.Token, Links: cfg.Links,
		})
	}
	n.shutdown = sync.OnceValue(func() error {
		defer n.control.Close() // its measurements end with the spaces
		n.end()
		n.seeking.Wait()
		for _, s := range slices.Backward(n.services) {
			s.Close()
		}
		n.engine.Close()
		n.spaces.Close()
		return errors.Join(members.Close(), net.Close())
	})
	return n, nil
}

// serveBench is the far end of `phx bench`.
func (n *Node) serveBench(name string) {
	space, err := n.Space(name)
	if err == nil {
		err = errors.Join(benchmark.Serve(n.life, space), space.Close(n.life))
	}
	if err != nil {
		n.log.Info("a measurement was cut short", "why", err)
	}
}

// Name returns what people call the node.
func (n *Node) Name() string { return n.members.Self().Name }

// Addr returns a host:port that other nodes can use as their seed.
func (n *Node) Addr() string { return n.net.Addr() }

// Space opens an ID space. The same name is the same space on every node. Under
// [Main], it is that on every node of the job, and on no other.
//
// Each call returns a handle of its own on the node's one process of the space.
// The process stays until all are closed.
func (n *Node) Space(name string) (*vnode.Space, error) {
	if n.life.Err() != nil {
		return nil, ErrClosed
	}
	if n.scope != "" && name != "" {
		name = n.scope + "/" + name
	}
	s, err := n.spaces.Open(name)
	return (*vnode.Space)(s), err
}

// Run runs a job with this node as its driver; see [cell.Cluster]. The nodes
// that have workers and were started with the job's app work on it.
func (n *Node) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	if n.life.Err() != nil {
		return cell.Report{}, ErrClosed
	}
	if err := checkAppName(spec.App); err != nil {
		return cell.Report{}, err
	}
	return n.run(ctx, spec)
}

// Close stops the node at once, which the others see as a crash. It cuts short
// a leave that is under way, and does nothing after one.
func (n *Node) Close() error {
	n.leaveOnce.Do(func() {
		n.leaveErr = ErrClosed
		close(n.left)
	})
	err := n.shutdown()
	<-n.left
	return err
}

// Package node wires the runtime's parts into a member of a cluster. Package
// phoenix is its public face, and the phx command uses it directly.
//
// [New] assembles a node from a [Config] (config.go), [Node.Attach] adds services
// to it, and [Node.Start] gets it into its cluster (join.go). leave.go takes it out
// again, lifetime.go says when a node with a time limit must leave, and members.go
// shows it the other members. jobs.go runs its jobs.
//
// The packages below serve the phx command: bootstrap starts its nodes, guest is the
// node of a verb that only acts on a cluster, and local starts worker processes.
package node

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/benchmark"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/job/taskengine"
	"github.com/phx-grid/phx/internal/machine"
	"github.com/phx-grid/phx/internal/space"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// ErrClosed reports that the node was closed, or has left.
var ErrClosed = errors.New("the node is closed")

// Service is something that lives and ends with a node. If it has a method Joined, that is
// called once the node is a member.
type Service interface {
	// Leave is part of the node's leave, and runs while the node hands its cells
	// over. The node says goodbye only after it, and only if it succeeds.
	Leave(ctx context.Context) error
	// Close is called before the node closes its overlay, in the reverse of the
	// order in which the services were attached.
	Close()
}

// waiter is a [Service] that can hold a leave up.
type waiter interface {
	// Waiting says what a leave would wait for, in a phrase for each thing.
	Waiting() []string
}

// drainer is a [Service] that drives jobs. A leave waits for those first, as for the
// node's own, and the node works on meanwhile.
type drainer interface {
	waiter
	// Drain takes no more jobs, and ends those that are running when ctx ends.
	Drain(ctx context.Context) error
}

// Node is a member of a cluster. It is safe for concurrent use.
type Node struct {
	cfg      Config
	net      *routing.Overlay
	members  *discovery.Membership
	spaces   *space.Manager
	engine   *engine.Engine
	tasks    *taskengine.Engine
	control  *control.Server
	history  *history.Service
	services []Service

	// life ends when the node begins to shut down.
	life     context.Context
	end      context.CancelFunc
	shutdown func() error   // runs once; later calls wait for the first
	joining  sync.WaitGroup // what may still join the node to others

	leaveOnce  sync.Once
	leaving    context.Context // ends when a leave begins
	setLeaving context.CancelFunc
	left       chan struct{} // closed when it has ended, or none can begin
	leaveCause atomic.Pointer[string]
	leaveErr   error // set before left is closed
}

var _ cell.Cluster = (*Node)(nil)

// New binds the node's port and wires its parts together, from the bottom up. The
// node answers nobody until [Node.Start].
func New(cfg Config) (*Node, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	net, err := routing.New(routing.Config{
		Listen: cfg.Listen, Advertise: cfg.Advertise, Token: cfg.Token, Links: cfg.Links, Logger: cfg.Logger,
		Network: cfg.Network,
	})
	if err != nil {
		return nil, err
	}
	members, err := discovery.New(net, discovery.Config{
		Name: cmp.Or(cfg.Name, defaultName(net.ID())), Workers: cfg.Workers, SeedWait: cfg.SeedWait, Hosted: cfg.Hosted, Logger: cfg.Logger,
		Traits: discovery.Traits{
			Role: cfg.Role, Scope: cfg.Scope, Platform: runtime.GOOS + "/" + runtime.GOARCH, Labels: maps.Clone(cfg.Labels),
			DriverWait: cfg.DriverWait,
		},
	})
	if err != nil {
		return nil, errors.Join(err, net.Close())
	}
	n := &Node{cfg: cfg, net: net, members: members, left: make(chan struct{})}
	n.leaving, n.setLeaving = context.WithCancel(context.Background())
	n.life, n.end = context.WithCancel(context.Background())
	n.spaces = space.NewManager(net, members, cfg.Logger)
	n.engine = engine.New(engine.Config{
		Net: net, Members: members, Parent: cfg.Parent, FirstJobID: cfg.JobID, WaitForRoom: cfg.WaitForRoom, CheckpointCopies: cfg.CheckpointCopies,
		Apps: slices.Concat(cfg.Apps, benchmark.Apps), Workers: cfg.Workers, Memory: cfg.Memory, Withheld: cfg.Withheld,
		AwaitRoom: machine.AwaitRoom, Zone: cfg.Zone, Machine: machine.Name(), Logger: cfg.Logger,
	})
	n.tasks = taskengine.New(taskengine.Config{Net: net, Members: members, Cells: n.engine, Workers: cfg.Workers, WaitForRoom: cfg.WaitForRoom, Logger: cfg.Logger})
	for _, app := range cfg.Apps {
		if app.Task != nil {
			n.tasks.Offer(taskengine.AppOf(app))
		}
	}
	n.history = history.Serve(net, members, cfg.Logger)
	n.control = control.Serve(net, members, allJobs{n.engine, n.tasks}, n.history, n.leaveOnRequest)
	n.control.HandleBench(n.serveBench)
	n.control.HandleInspect(n.engine.Inspect, n.tasks.Inspect, n.spaces.Inspect)
	n.shutdown = sync.OnceValue(func() error {
		defer n.control.Close() // its measurements end with the spaces
		n.end()
		n.joining.Wait()
		n.tasks.Close() // its tasks may use the services
		for _, s := range slices.Backward(n.services) {
			s.Close()
		}
		n.engine.Close()
		n.spaces.Close()
		n.history.Close()
		return errors.Join(members.Close(), net.Close())
	})
	return n, nil
}

// Attach adds services. It must be called before [Node.Start].
func (n *Node) Attach(services ...Service) { n.services = append(n.services, services...) }

// Config returns the node's configuration with the defaults filled in, in which
// Workers is a plain count.
func (n *Node) Config() Config { return n.cfg }

// Net returns the node's overlay.
func (n *Node) Net() *routing.Overlay { return n.net }

// Membership returns the node's view of the whole cluster.
func (n *Node) Membership() *discovery.Membership { return n.members }

// Control returns the server that answers the phx command's questions.
func (n *Node) Control() *control.Server { return n.control }

// History returns the cluster's history, in which jobs are recorded.
func (n *Node) History() *history.Service { return n.history }

// Tasks returns the node's part in all jobs of tasks.
func (n *Node) Tasks() *taskengine.Engine { return n.tasks }

// Engine returns the node's part in all jobs on cells.
func (n *Node) Engine() *engine.Engine { return n.engine }

// serveBench is the far end of `phx bench`.
func (n *Node) serveBench(name string) {
	space, err := n.Space(name)
	if err == nil {
		err = errors.Join(benchmark.Serve(n.life, space), space.Close(n.life))
	}
	if err != nil {
		n.cfg.Logger.Info("a measurement was cut short", "why", err)
	}
}

// Name returns what people call the node.
func (n *Node) Name() string { return n.members.Self().Name }

// Addr returns a host:port that other nodes can use as their seed.
func (n *Node) Addr() string { return n.net.Addr() }

// Space opens an ID space. The same name is the same space on every node of one scope.
func (n *Node) Space(name string) (*vnode.Space, error) {
	if n.life.Err() != nil {
		return nil, ErrClosed
	}
	if n.cfg.Scope != "" && name != "" {
		name = n.cfg.Scope + "/" + name
	}
	s, err := n.spaces.Open(name)
	return (*vnode.Space)(s), err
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

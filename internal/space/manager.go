// Package space implements vnode.Space. A space is a named set of IDs, like an MPI
// communicator whose ranks can move. A process is a node's part in one space, so a node
// has one for each space that it has opened.
//
// The package puts locks, timers and the network around a state machine, package port. That joins
// a space, and runs three more: delivery (messages to IDs that move), ownership (the log of
// who holds them) and splitbrain (merging after a split).
//
// What an app calls is in space.go, messages.go and watch.go. A [Manager] (manager.go)
// has the node's processes, and finds a space by its name (search.go). A process's
// life is in process.go and leave.go, and its traffic in frames.go. For rarer events, see
// mail_holder.go (the last process leaves), merge.go (a partition heals) and pause.go
// (the node was stopped). inspect.go serves phx why.
package space

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/port"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

// maxProcesses bounds the spaces that a node is in at one time.
const maxProcesses = 1024

var (
	errNodeStopped   = fmt.Errorf("%w: the node has left or is leaving", delivery.ErrClosed)
	errTooManySpaces = fmt.Errorf("the node is in %d spaces, which is the limit: close one first", maxProcesses)
)

// Manager has the processes of one node. Each has a port, to which the others send.
type Manager struct {
	net         *routing.Overlay
	members     *discovery.Membership
	log         *slog.Logger
	unsubscribe func()
	pauses      pauseDetector
	recent      atomic.Pointer[process] // the last process that was looked up by its port

	life  context.Context // ends with Close
	end   context.CancelFunc
	tasks sync.WaitGroup

	// A process may take mu under its own lock. So the Manager never calls a process
	// while it holds mu.
	mu        sync.Mutex
	changed   cond.Var
	ports     map[uint64]*process
	lastPort  uint64
	leaving   bool
	replacing int // how many evicted mail holders are being replaced
	searchState
}

// NewManager takes the overlay's space channel, so it must be called before the overlay starts.
func NewManager(net *routing.Overlay, members *discovery.Membership, log *slog.Logger) *Manager {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	m := &Manager{net: net, members: members, log: log, ports: map[uint64]*process{}}
	m.life, m.end = context.WithCancel(context.Background())
	m.searches, m.referrals = map[string]*search{}, map[string]referral{}
	net.Handle(routing.ChannelSpace, routing.Handler{Receive: m.receive, Place: m.place, Dropped: m.lose})
	findSpace.Handle(net.RPC(), m.answerQuery)
	holdMail.Handle(net.RPC(), m.startMailHolder)
	mergeSides.Handle(net.RPC(), m.receiveMerge)
	referTo.Handle(net.RPC(), m.receiveReferral)
	m.unsubscribe = members.Subscribe(m.memberChanged)
	return m
}

// stopped reports whether it is too late to start a process. One that takes over
// held mail may still start while the node leaves.
func (m *Manager) stopped(held *delivery.HeldMail) bool {
	return m.life.Err() != nil || m.leaving && held == nil
}

// refusal returns why no process can start, or nil.
func (m *Manager) refusal(held *delivery.HeldMail) error {
	switch {
	case m.stopped(held):
		return errNodeStopped
	case len(m.ports) >= maxProcesses && held == nil:
		return errTooManySpaces
	}
	return nil
}

// spawn runs f in a goroutine that Close waits for, unless Close has begun. The caller holds mu.
func (m *Manager) spawn(f func()) {
	if m.life.Err() == nil {
		m.tasks.Go(f)
	}
}

func (m *Manager) newProcess(name string, mailHolder bool, held *delivery.HeldMail) (*process, error) {
	me := ownership.Member{Name: m.members.Self().Name, MailHolder: mailHolder}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.refusal(held); err != nil {
		return nil, err
	}
	m.pauses.run(true)
	m.lastPort++
	p := &process{manager: m, name: name, port: m.lastPort, mailHolder: mailHolder}
	me.Node, me.Port = m.net.ID(), p.port
	p.proc = port.Process{Owner: owner{p}, Member: me, Limits: delivery.DefaultLimits, Kept: held}
	m.ports[p.port] = p
	return p, nil
}

func (m *Manager) closePort(port uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.ports, port)
	m.recent.Store(nil)
	m.pauses.run(len(m.ports) > 0)
}

// at returns the process with a port, or nil.
func (m *Manager) at(port uint64) *process {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.ports[port]
	m.recent.Store(p)
	return p
}

func (m *Manager) processes() []*process {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.ports))
}

func (m *Manager) memberChanged(member discovery.Member) {
	switch member.State {
	case discovery.Left, discovery.Failed:
		m.lose(member.ID)
	case discovery.Alive, discovery.Leaving:
		for _, p := range m.processes() { // the node may be in another side of the space
			p.do(func() { p.proc.Announce(member.ID) })
		}
	default:
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changed.Raise()
}

// lose tells the processes that frames to or from a node may have been lost.
func (m *Manager) lose(node peer.ID) {
	for _, p := range m.processes() {
		p.do(func() { p.proc.Lose(func(at ownership.Endpoint) bool { return at.Node == node }) })
	}
}

// Close ends every process at once.
func (m *Manager) Close() {
	m.mu.Lock()
	m.end()
	m.changed.Raise()
	m.mu.Unlock()
	m.unsubscribe()
	for _, p := range m.processes() {
		p.do(p.proc.Discard)
	}
	m.tasks.Wait()
}

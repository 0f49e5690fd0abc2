package engine

import (
	"maps"
	"slices"
	"sync"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// sliceNews is a datagram, so that it overtakes the jobs' own messages and opens no link.
var sliceNews = rpc.Notice[arbiter.Message]{Name: "time slices", Datagram: true}

// hostArbiter runs the node's [arbiter.Arbiter]. Its lock is taken under no other of the engine's.
type hostArbiter struct {
	mu    sync.Mutex
	clock Clock
	state *arbiter.Arbiter
	self  peer.ID
	// hosts are the members that could lead the time slices. The one with the lowest ID does.
	hosts  map[peer.ID]bool
	leader peer.ID
	closed bool
}

func (e *Engine) newArbiter() *hostArbiter {
	net := e.cfg.Net
	a := &hostArbiter{self: net.ID(), hosts: map[peer.ID]bool{}}
	a.clock = NewClock(func() { a.do(func() { a.state.Tick() }) })
	a.state = arbiter.New(arbiter.Config{
		Node: a.self, Cores: e.cfg.Workers, Memory: e.cfg.Memory, Clock: a.clock,
		Send: func(to peer.ID, m arbiter.Message) { sliceNews.Send(net.RPC(), to, m) },
	})
	sliceNews.Handle(net.RPC(), func(from peer.ID, m arbiter.Message) { a.do(func() { a.state.Receive(from, m) }) })
	return a
}

// do calls the state machine.
func (a *hostArbiter) do(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		f()
	}
}

func (a *hostArbiter) close() {
	a.do(func() {
		a.closed = true
		a.clock.Stop()
	})
}

func (a *hostArbiter) memberChanged(m discovery.Member) {
	a.do(func() {
		switch {
		case m.State == discovery.Alive && m.Workers > 0 && m.Role != discovery.Child:
			if a.hosts[m.ID] = true; len(a.hosts) == 1 || m.ID.Compare(a.leader) < 0 {
				a.leader = m.ID
			}
		case m.ID != a.leader:
			delete(a.hosts, m.ID)
			return
		default:
			if delete(a.hosts, m.ID); len(a.hosts) == 0 {
				a.leader = a.self
			} else {
				a.leader = slices.MinFunc(slices.Collect(maps.Keys(a.hosts)), peer.ID.Compare)
			}
		}
		a.state.SetLeader(a.leader)
	})
}

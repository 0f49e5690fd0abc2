package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// sliceNews is a datagram, so that it overtakes the jobs' own messages and opens no link.
var sliceNews = rpc.Notice[arbiter.Message]{Name: "time slices", Datagram: true}

// hostArbiter runs the node's [arbiter.Arbiter]. Its lock is taken under no other of the engine's.
type hostArbiter struct {
	mu    sync.Mutex
	clock host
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
	a.clock = e.newHost(func() { a.do(func() { a.state.Tick() }) })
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
		a.clock.timer.Stop()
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

// Lend shares the node's cores and memory with the process at the other end of conn.
// Call takeBack once that process has ended.
func (e *Engine) Lend(conn *ArbiterConn) (takeBack func()) {
	return e.lend(conn, func(g arbiter.Grant) { conn.Grants.Put(g) })
}

// lend calls grant under the arbiter's lock.
func (e *Engine) lend(conn *ArbiterConn, grant func(arbiter.Grant)) (takeBack func()) {
	a := e.arbiter
	e.recount()
	var process *arbiter.Process
	a.do(func() { process = a.state.Attach(grant) })
	stop := cond.Go(context.Background(), func(ctx context.Context) {
		conn.Requests.Drain(ctx, func(requests []arbiter.Request) {
			a.do(func() {
				for _, r := range requests {
					a.state.Request(process, r)
				}
			})
		})
	})
	return func() {
		stop()
		a.do(func() { a.state.Detach(process) })
	}
}

// connect has the node's jobs ask its parent's arbiter, or else its own.
func (e *Engine) connect() (disconnect func()) {
	takeBack := func() {}
	if e.cfg.Parent == nil {
		takeBack = e.lend(e.conn, func(g arbiter.Grant) {
			if g.Lease == 0 { // at once, so that the budget is right when a recount returns
				e.memory.Receive(g.Memory)
			}
			e.conn.Grants.Put(g)
		})
	}
	stop := cond.Go(context.Background(), func(ctx context.Context) { e.conn.Grants.Drain(ctx, e.takeGrants) })
	return func() {
		stop()
		takeBack()
	}
}

// otherLease is a lease of a job that does not run on cells.
type otherLease struct {
	onGrant  func(arbiter.CoreGrant)
	onMemory func()
}

// OpenLease lets a job that does not run on cells ask the host's arbiter. claim is for
// [arbiter.NewLease]. Until end is called, onGrant gets the answers, and onMemory is
// called when [Engine.Memory] has news.
func (e *Engine) OpenLease(onGrant func(arbiter.CoreGrant), onMemory func()) (claim func(arbiter.CoreClaim), end func()) {
	e.recount()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastLease++
	number := e.lastLease
	e.otherLeases[number] = otherLease{onGrant, onMemory}
	return func(c arbiter.CoreClaim) { e.conn.Requests.Put(arbiter.Request{Lease: number, Cores: c}) }, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.otherLeases, number)
	}
}

func (e *Engine) takeGrants(grants []arbiter.Grant) {
	e.mu.Lock()
	others := maps.Clone(e.otherLeases)
	e.mu.Unlock()
	for _, g := range grants {
		if g.Lease == 0 {
			if e.cfg.Parent != nil {
				e.memory.Receive(g.Memory)
			}
			for _, l := range others {
				l.onMemory()
			}
		} else if l, ok := others[g.Lease]; ok {
			l.onGrant(g.Cores)
		}
		for _, w := range e.allWorkers() {
			switch g.Lease {
			case 0:
				w.do(w.state.MemoryChanged)
			case w.leaseNo:
				w.tellLease(func() { w.lease.Receive(g.Cores) })
			}
		}
	}
}

package engine

import (
	"context"
	"maps"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/job/arbiter"
)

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

package netsim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/backbone"
	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/peer"
)

// node does for a table and a policy what the overlay does.
type node struct {
	sim    *Sim
	index  int
	id     peer.ID
	table  *dsdv.Table
	policy *backbone.Policy
	ends   []*end

	alive    bool
	side     int
	flushing bool
	nextTick time.Duration
}

func newNode(s *Sim, index int) *node {
	n := &node{sim: s, index: index, id: s.identity(index)}
	n.table = dsdv.New(n.id)
	n.policy = backbone.New(n.id, n.table, rand.New(rand.NewPCG(s.rng.Uint64(), 0)))
	return n
}

func (n *node) start() {
	n.alive = true
	n.tickIn(n.sim.upTo(idleTick))
}

// join dials the seed until it answers, and then trades member lists with it. The
// members that a list lacks are learnt when their routes come, as gossip would.
func (n *node) join(seed *node) {
	n.dial(seed, func() { n.join(seed) }, func(e *end) {
		e.send(func() {
			var list []peer.ID
			for _, other := range n.sim.nodes {
				if other == seed || seed.policy.Knows(other.id) {
					list = append(list, other.id)
				}
			}
			seed.learn(n.id)
			e.far.send(func() {
				for _, id := range list {
					n.learn(id)
				}
			})
		})
	})
}

func (n *node) learn(id peer.ID) {
	if !n.policy.Knows(id) {
		n.policy.Learn(id)
	}
}

func (n *node) dial(to *node, failed func(), linked func(*end)) {
	s := n.sim
	s.Dials++
	took := 4*s.delay(n.index, to.index) + s.upTo(s.cfg.Handshake)
	s.After(min(took, dialTimeout), func() {
		switch {
		case !n.alive:
		case took > dialTimeout || !s.permits(n, to):
			s.After(dialTimeout-min(took, dialTimeout), func() { n.do(failed) })
		default:
			linked(connect(n, to))
		}
	})
}

func (n *node) tickIn(d time.Duration) {
	at := n.sim.now + d
	n.nextTick = at
	n.sim.After(d, func() {
		if n.nextTick == at {
			n.do(n.tick)
		}
	})
}

func (n *node) tick() {
	n.table.Tick(n.sim.now)
	n.policy.Tick(n.sim.now)
	for _, e := range n.ends {
		if n.policy.Wants(e.far.node.id) {
			e.lastWanted = n.sim.now
		} else if n.sim.now-e.lastWanted > idleLink {
			e.close()
		}
	}
	n.tickIn(idleTick)
}

// do runs one step of a node, and acts on all that has come of it.
func (n *node) do(step func()) {
	if !n.alive {
		return
	}
	s := n.sim
	step()
	for _, id := range n.table.Changed() {
		if s.mirror(n, id) {
			n.learn(id)
		}
		n.policy.RouteChanged(id)
	}
	for _, a := range n.policy.Actions() {
		n.act(a)
	}
	if !n.flushing && n.table.Pending() {
		n.flushing = true
		s.underWay++
		s.After(flushDelay, n.flush)
	}
	if (n.policy.Busy() || n.table.Busy()) && n.nextTick > s.now+busyTick {
		n.tickIn(busyTick)
	}
}

func (n *node) act(a backbone.Action) {
	to := n.sim.nodes[indexOf(a.Peer)]
	if a.Dial {
		n.dial(to, func() { n.policy.DialFailed(to.id) }, func(*end) {})
		return
	}
	e := n.end(to.index)
	e.send(func() {
		to.policy.Receive(n.id, a.Send)
		if e.far.recount() && e.joined {
			n.sim.checkRelease(n, to)
		}
	})
}

func (n *node) flush() {
	n.flushing = false
	n.sim.underWay--
	for _, e := range n.ends {
		to := e.far.node
		if m, ok := n.table.Flush(to.id); ok {
			n.sim.Messages++
			n.sim.Entries += len(m.Updates) + len(m.Requests)
			e.send(func() { to.table.Receive(n.id, m) })
		}
	}
}

func (n *node) end(to int) *end {
	if i := slices.IndexFunc(n.ends, func(e *end) bool { return e.far.node.index == to }); i >= 0 {
		return n.ends[i]
	}
	return nil
}

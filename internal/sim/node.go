package sim

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/backbone"
	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

// node is one run of the program. It drives its state machines as
// [routing.Overlay] does.
type node struct {
	world *world
	index int
	rank  int // in the network's shape
	side  int // of a partition
	id    peer.ID
	// machine is the same for nodes that can witness each other's deaths, unless it is 0.
	machine uint64

	encoder flow.Encoder
	table   *dsdv.Table
	policy  *backbone.Policy
	links   []*link
	remotes []*remote // by index
	active  []*remote // those whose flows may have work to do
	membership

	startedAt time.Duration
	nextTick  time.Duration
	routesDue bool

	leaving, departing, dead bool
	refusing                 bool          // its machine refuses dials, since its process has ended or by a firewall
	firewallEnd              time.Duration // when the last firewall was lifted

	stopped              bool
	stoppedAt, resumedAt time.Duration
	slept                time.Duration // the time that its own clock has skipped while it was stopped
	overdue              []func()      // the steps that wait for it to be continued
}

func (n *node) String() string { return fmt.Sprint("n", n.index) }

// addNode starts a node, which joins through the oldest node that it may dial.
func (w *world) addNode() *node {
	n := &node{world: w, index: len(w.nodes), rank: len(w.living), startedAt: w.now}
	// The identity begins at random, so that any node may have the lowest.
	binary.BigEndian.PutUint64(n.id[:], w.rng.Uint64())
	binary.BigEndian.PutUint32(n.id[8:], uint32(n.index))
	if w.machines > 0 {
		n.machine = 1 + w.rng.Uint64N(w.machines)
	}
	n.table, n.detector = dsdv.New(n.id), discovery.NewDetector()
	n.policy = backbone.New(n.id, n.table, rand.New(rand.NewPCG(w.rng.Uint64(), 0)))
	w.note("%v starts", n)
	if i := slices.IndexFunc(w.living, func(seed *node) bool { return w.shape(n.rank, seed.rank, w.size) }); i >= 0 {
		n.side = w.living[i].side
		n.joinThrough(w.living[i])
	}
	w.nodes, w.living = append(w.nodes, n), append(w.living, n)
	n.tickIn(w.upTo(routing.IdleTickInterval))
	return n
}

func (w *world) node(id peer.ID) *node { return w.nodes[binary.BigEndian.Uint32(id[8:])] }

// awake is the time by the node's own clock.
func (n *node) awake() time.Duration { return n.world.now - n.slept }

// do runs one step of the node, and acts on all that has come of it.
func (n *node) do(step func()) {
	switch {
	case n.dead:
		return
	case n.stopped:
		n.overdue = append(n.overdue, step)
		return
	}
	step()
	w := n.world
	for _, id := range n.table.Changed() {
		n.remote(w.node(id)).reroute()
		n.policy.RouteChanged(id)
	}
	for _, a := range n.policy.Actions() {
		n.act(a)
	}
	for _, r := range n.active {
		r.transmit()
	}
	if !n.routesDue && n.table.Pending() {
		n.routesDue = true
		n.expect(routing.RouteDelay, n.sendRoutes)
	}
	if (n.policy.Busy() || n.table.Busy() || len(n.active) > 0) && n.nextTick > w.now+routing.TickInterval {
		n.tickIn(routing.TickInterval)
	}
}

func (n *node) after(d time.Duration, step func()) { n.world.after(d, func() { n.do(step) }) }

// expect is after for a step before which the network does not count as quiet.
func (n *node) expect(d time.Duration, step func()) {
	n.world.underWay++
	n.world.after(d, func() {
		n.world.underWay--
		n.do(step)
	})
}

// tickIn sets the time of the next tick, in place of any earlier setting.
func (n *node) tickIn(d time.Duration) {
	at := n.world.now + d
	n.nextTick = at
	n.world.after(d, func() {
		if n.nextTick == at {
			n.do(n.tick)
		}
	})
}

func (n *node) tick() {
	n.tickIn(routing.IdleTickInterval)
	n.table.Tick(n.awake())
	n.policy.Tick(n.awake())
	for _, l := range n.links {
		l.tick()
	}
	n.active = slices.DeleteFunc(n.active, func(r *remote) bool { return !r.busy() })
	for _, r := range n.active {
		r.tick(n.awake())
	}
	if n.departing && len(n.active) == 0 {
		n.sayGoodbye()
	}
}

// act does what the backbone policy asks for.
func (n *node) act(a backbone.Action) {
	to := n.world.node(a.Peer)
	if a.Dial {
		n.dial(to, func(*link) {}, func() { n.policy.DialFailed(to.id) })
		return
	}
	l := n.remote(to).link
	if l == nil { // it has gone down in the same step
		return
	}
	l.carry(0, func() {
		to.policy.Receive(n.id, a.Send)
		l.back.followPolicy()
	})
}

func (n *node) sendRoutes() {
	n.routesDue = false
	for _, l := range n.links {
		if m, ok := n.table.Flush(l.to.id); ok {
			n.world.stats.messages++
			n.world.stats.entries += len(m.Updates) + len(m.Requests)
			l.carry(0, func() { l.to.table.Receive(n.id, m) })
		}
	}
}

// end removes the node. Its links close, or else only fall silent.
func (n *node) end(silently bool) {
	w := n.world
	for _, l := range w.links() {
		if l.from == n || l.to == n {
			l.cut(silently)
		}
	}
	n.dead, n.refusing, w.living = true, !silently, without(w.living, n)
	if w.load == nil {
		return
	}
	// The ranks close up, so that only a partition keeps a workload's nodes apart for long.
	w.size--
	for rank, other := range w.living {
		other.rank = rank
	}
	w.load.ended(n)
}

package sim

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	tickInterval = 100 * time.Millisecond
	routeDelay   = 10 * time.Millisecond
	loopDelay    = 20 * time.Microsecond // of a message from a node to itself
)

// node is one run of the program on one machine. It does for its table and its
// flows what the overlay does.
type node struct {
	world   *world
	index   int
	id      peer.ID
	side    int // of a partition
	table   *dsdv.Table
	remotes []*remote // by index

	awake     time.Duration // skips the time for which it was stopped
	routesDue bool

	leaving, departing, dead bool

	stopped   bool
	stoppedAt time.Duration
	overdue   []func() // the steps that wait for it to be continued
}

func (n *node) String() string { return fmt.Sprint("n", n.index) }

func (w *world) addNode() *node {
	n := &node{world: w, index: len(w.nodes)}
	binary.BigEndian.PutUint64(n.id[:], w.rng.Uint64())
	n.id[len(n.id)-1] = byte(n.index)
	n.table = dsdv.New(n.id)
	if len(w.living) > 0 {
		n.side = pick(w, w.living...).side
	}
	w.nodes = append(w.nodes, n)
	w.living = slices.Insert(w.living, w.rng.IntN(len(w.living)+1), n)
	w.note("%v starts", n)
	n.after(w.upTo(tickInterval), n.tick)
	n.do(func() { w.load.start(n) })
	return n
}

func (w *world) node(id peer.ID) *node { return w.nodes[id[len(id)-1]] }

// do runs one step of the node, and sends what has come of it.
func (n *node) do(step func()) {
	switch {
	case n.dead:
		return
	case n.stopped:
		n.overdue = append(n.overdue, step)
		return
	}
	step()
	for _, id := range n.table.Changed() {
		n.remote(n.world.node(id))
	}
	for _, r := range n.remotes {
		r.steer()
		r.transmit()
	}
	if !n.routesDue && n.table.Pending() {
		n.routesDue = true
		n.after(routeDelay, n.sendRoutes)
	}
}

func (n *node) after(d time.Duration, step func()) { n.world.After(d, func() { n.do(step) }) }

func (n *node) tick() {
	n.awake += tickInterval
	n.table.Tick(n.awake)
	for _, r := range n.remotes {
		if r.flow != nil {
			r.flow.Tick(n.awake)
		}
		r.review()
	}
	if n.departing && !slices.ContainsFunc(n.remotes, (*remote).busy) {
		n.sayGoodbye()
	}
	n.after(tickInterval, n.tick)
}

func (n *node) sendRoutes() {
	n.routesDue = false
	for _, r := range n.remotes {
		if r.link == nil {
			continue
		}
		if m, ok := n.table.Flush(r.far.id); ok {
			r.link.carry(0, func() { r.far.table.Receive(n.id, m) })
		}
	}
}

// send queues a message for a node, which may be this one. It copies head.
func (n *node) send(to *node, head, body []byte) {
	if to != n {
		n.remote(to).post(head, body)
		return
	}
	head, body = bytes.Clone(head), bytes.Clone(body)
	n.after(loopDelay, func() { n.world.load.receive(n, n, head, body) })
}

// depart has the node say goodbye and end, once all its messages are handled.
func (n *node) depart() { n.departing = true }

func (n *node) sayGoodbye() {
	w := n.world
	w.note("%v says goodbye", n)
	for _, r := range n.remotes {
		if r.via != nil {
			r.far.after(w.upTo(4*w.latency), r.far.remote(n).goodbye)
		}
	}
	n.end(false)
}

func (n *node) end(silently bool) {
	w := n.world
	w.cutLinks(silently, func(a, _ *node) bool { return a == n })
	n.dead = true
	w.living = filter(w.living, func(other *node) bool { return other != n })
	w.load.ended(n)
}

func (n *node) stoppedFor() time.Duration {
	if !n.stopped {
		return 0
	}
	return n.world.Now() - n.stoppedAt
}

func (n *node) resume() {
	if !n.stopped {
		return
	}
	n.world.note("%v is continued", n)
	overdue := n.overdue
	n.stopped, n.overdue = false, nil
	for _, step := range overdue {
		n.do(step)
	}
}

package cellexec

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// crew is the driver's view of the cluster.
type crew struct {
	members []peer.ID // all that are present
	nodes   []*node   // all with workers that ever were
	byID    map[peer.ID]*node
	// arrivals has the indices of the nodes that have taken part, in order.
	arrivals []int
}

// node is a member with workers.
type node struct {
	id    peer.ID
	index int
	name  string
	// refusal is why it sits the job out.
	refusal                        string
	arrived, leaving, left, failed bool
	past                           counters // of earlier seats
	meter                          placement.Meter
	measuredAt                     time.Time
	*seat                          // nil unless it is invited
}

// seat is a node's place in a generation.
type seat struct {
	port      uint64
	invitedAt time.Time
	self      uint64 // 0 until it is in the space
	cells     int
	// standing and shares are as last reported.
	standing
	shares []holding
	// involved is set once it may have something that the job needs, and so
	// cannot go without a word.
	involved bool
	// A leaver is retiring once it has nothing but its last messages to pass on.
	retiring    bool
	leavingFrom time.Time
	// order and wave are the latest that it was sent.
	order, wave uint64
}

func (n *node) endpoint() ownership.Endpoint { return ownership.Endpoint{Node: n.id, Port: n.port} }

// pending reports whether the node has yet to answer its invitation.
func (n *node) pending() bool { return n.seat != nil && n.self == 0 }

// present reports whether the node takes orders.
func (n *node) present() bool { return n.seat != nil && n.self != 0 && !n.retiring }

// staying reports whether the node takes cells and shares.
func (n *node) staying() bool { return n.present() && !n.leaving }

func (n *node) hasCells() bool { return n.seat != nil && n.cells > 0 }

func (n *node) evacuating() bool { return n.hasCells() && n.leaving }

func (n *node) total() counters {
	if n.seat == nil {
		return n.past
	}
	return counters{tally: n.past.plus(n.tally), Work: n.past.Work + n.Work, BytesIn: n.past.BytesIn + n.BytesIn}
}

func (n *node) unseat() { n.past, n.seat = n.total(), nil }

// where returns the nodes that match.
func (c *crew) where(match func(*node) bool) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return !match(n) })
}

func (c *crew) anyNode(match func(*node) bool) bool { return slices.ContainsFunc(c.nodes, match) }

func (c *crew) bySelf(self uint64) *node {
	if i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.seat != nil && n.self == self }); i >= 0 && self != 0 {
		return c.nodes[i]
	}
	return nil
}

// Join tells the driver of a member of the cluster. One that is not to work on the
// job is invited too, so that it can tell of it.
func (d *Driver) Join(id peer.ID, name string, works bool) {
	if d.ended() || slices.Contains(d.members, id) {
		return
	}
	d.members = append(d.members, id)
	if !works {
		d.sendInvitation(id, true)
		return
	}
	n := d.byID[id]
	if n == nil {
		n = &node{id: id, index: len(d.nodes), name: name}
		d.nodes, d.byID[id] = append(d.nodes, n), n
	}
	d.invite(n)
}

// Lost tells the driver that a member has gone, or frames to or from it may have.
func (d *Driver) Lost(id peer.ID) {
	d.members = slices.DeleteFunc(d.members, func(other peer.ID) bool { return other == id })
	if n := d.byID[id]; n != nil && n.seat != nil && !d.ended() {
		d.drop(n)
		d.step()
	}
}

// drop takes a node out of the generation, through the space if it is in there.
func (d *Driver) drop(n *node) {
	if n.pending() {
		d.workerGone(n, true)
	} else {
		d.gen.proc.lose(n.endpoint())
	}
}

func (d *Driver) sendInvitation(id peer.ID, bystander bool) {
	d.ports++
	inv := invitation{App: d.cfg.Spec.App.Name, Rows: d.layout.Rows, Cols: d.layout.Cols, Keep: d.latest.inMemory(), Bystander: bystander}
	d.env.SendFrame(job.DriverPort, ownership.Endpoint{Node: id, Port: d.ports}, job.KindInvite, encode(inv), d.cfg.Spec.Params)
}

// invite gives a seat to a node that could use one.
func (d *Driver) invite(n *node) {
	if n.seat == nil && n.refusal == "" && !n.left && slices.Contains(d.members, n.id) {
		d.sendInvitation(n.id, false)
		n.seat = &seat{port: d.ports, invitedAt: d.env.Now()}
	}
}

// hear takes a frame from a node's seat.
func (d *Driver) hear(n *node, f job.Frame) {
	var r report
	var e excuse
	switch {
	case f.Kind == job.KindSpace:
		d.gen.proc.receive(f)
	case f.Kind == job.KindReport && json.Unmarshal(f.Payload, &r) == nil && d.plausible(r):
		d.takeReport(n, r)
	case f.Kind == job.KindQuit && json.Unmarshal(f.Payload, &e) == nil:
		n.leaving = e.Leaving
		d.drop(n)
	case f.Kind == job.KindDecline && json.Unmarshal(f.Payload, &e) == nil && n.Workers == 0:
		n.refusal, n.leaving, n.left = e.Error, e.Leaving, e.Leaving && !n.failed
		n.unseat()
		d.gen.unbalanced = true
	case f.Kind == job.KindFailure && json.Unmarshal(f.Payload, &e) == nil:
		d.fail(&remoteError{n.name, e})
	default:
		d.fail(fmt.Errorf("node %s: %w", n.name, wire.ErrMalformed))
	}
}

// plausible reports whether a report names only cells that there are.
func (d *Driver) plausible(r report) bool {
	stray := func(id vnode.ID) bool { return !d.layout.cells.Contains(id) }
	strayCost := func(c cellCost) bool { return stray(c.ID) }
	return r.Workers > 0 && !slices.ContainsFunc(r.Costs, strayCost) && !slices.ContainsFunc(r.Saved, strayCost) &&
		!slices.ContainsFunc(r.Gave, func(g gift) bool { return slices.ContainsFunc(g.Cells, stray) })
}

func (d *Driver) takeReport(n *node, r report) {
	g := d.gen
	if n.Workers == 0 {
		g.proc.Admit(ownership.Member{Endpoint: n.endpoint(), Name: n.name})
		if n.failed = false; !n.arrived {
			n.arrived, d.arrivals = true, append(d.arrivals, n.index)
		}
	}
	if r.Leaving && !n.Leaving {
		n.leaving, n.leavingFrom = true, d.env.Now()
		g.unbalanced, g.unchecked, g.newLeaver = true, true, g.newLeaver || n.involved
	}
	// Memory that comes free calls for a new plan only if it may have been short.
	cramped := n.Capacity < d.layout.bytes+d.layout.overhead()
	freed := r.Capacity > n.Capacity
	if cramped && freed || g.waiting != "" && (freed || len(r.Costs) > 0) {
		g.unbalanced = true
	}
	if r.Dropped != n.Dropped {
		g.spoiled, g.short = true, true
	}
	g.unchecked = g.unchecked || !slices.Equal(r.Shares, n.shares)
	d.noteSpeed(n, r)
	g.unhandled -= r.InputDone - n.InputDone
	for _, c := range r.Costs {
		d.noteCost(c)
	}
	if len(r.Saved) > 0 && g.cutting != nil {
		g.cutting.noteSaved(n.port, r.Saved)
	}
	for _, given := range r.Gave {
		if taker := d.bySelf(given.To); taker != nil {
			for _, id := range given.Cells {
				d.locate(d.position[id], taker)
			}
			d.moves += len(given.Cells)
		}
	}
	n.standing, n.shares = r.standing, r.Shares
}

// follow acts on what has happened in the space.
func (d *Driver) follow() bool {
	g := d.gen
	news := g.proc.news(&d.env)
	for _, a := range news.Admitted {
		n := d.byID[a.Joiner.Node]
		if !n.pending() || n.endpoint() != a.Joiner {
			g.proc.lose(a.Joiner)
			continue
		}
		for _, m := range g.proc.Table().Members() {
			if m.Endpoint == a.Joiner {
				n.self, g.unbalanced, g.unchecked = m.Self, true, true
			}
		}
		d.env.SendFrame(job.DriverPort, a.Joiner, job.KindWelcome, nil, a.Snapshot)
	}
	for _, e := range news.Events {
		n := d.bySelf(e.Process.Self)
		if d.gen == g && n != nil && (e.Kind == delivery.Left || e.Kind == delivery.Failed) {
			d.workerGone(n, e.Kind == delivery.Failed || n.cells > 0)
		}
	}
	return len(news.Admitted)+len(news.Events) > 0
}

func (d *Driver) workerGone(n *node, failed bool) {
	g, involved := d.gen, n.involved
	g.departed, g.unbalanced, g.unchecked = g.departed.plus(n.tally), true, true
	n.left, n.failed = !failed, failed && n.arrived
	if failed && involved && d.lastWave == 0 {
		d.recover("node " + n.name + " failed")
		return
	}
	// A leaver in a hurry does not wait for what is being copied.
	g.spoiled = g.spoiled || involved && !n.retiring
	n.unseat()
	// If it was only evicted, it comes back to work.
	d.invite(n)
}

// remoteError is a worker's error, of which only the text and one kind travel.
type remoteError struct {
	node string
	excuse
}

func (e *remoteError) Error() string { return fmt.Sprintf("node %s: %s", e.node, e.excuse.Error) }

func (e *remoteError) Is(target error) bool { return e.Memory && target == cell.ErrMemory }

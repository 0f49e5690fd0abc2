package cellexec

import (
	"fmt"
	"maps"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// maxSetbacks is how often a job goes back to one checkpoint. A cell that
	// kills whichever node it is on must not take the whole cluster down.
	maxSetbacks = 16
	// Copying may hold up a leaver that has cells for a fifth of its time, and at
	// most maxLeaverWait.
	maxLeaverWait = 5 * time.Second
)

// generation is all of a driver's state that a recovery throws away.
type generation struct {
	proc   *process
	outbox outbox
	// running is set once the cells are in place. Until then, cause says why
	// they are not, and waiting what they lack.
	running        bool
	cause, waiting string
	// fitsSince is when the nodes were first found able to hold the job.
	fitsSince time.Time

	// The driver does one thing at a time with its workers: it places, moves,
	// saves or copies. Each is a chain of steps, and this is the next.
	until func() bool
	then  func()
	// undo ends the chain early, if it relies on workers' shares or on the disk.
	// One of those has let it down if spoiled is set: with short, for lack of memory.
	undo           func()
	spoiled, short bool
	// restUntil puts off planning that has just been in vain.
	restUntil time.Time

	// unbalanced is set when a new plan may differ from the last, and unchecked
	// when the checkpoint may lack copies.
	unbalanced, unchecked bool
	// moving is set during moves. They are halted for a leaver that is new since
	// their plan, since any of the cells could be in a long handler.
	moving, newLeaver bool

	colour  uint32
	cutting *cutting
	archive *archive

	// tally has the driver's own messages: Sent to cells, and Output heard from
	// them. departed is that of the workers who have left.
	tally, departed tally
	// unhandled is the credit of the input, less what the workers have reported done.
	unhandled int64
	feeding
	lanes map[vnode.ID]*lane
	heard marks
	// behind counts the cells that have yet to repeat some of their output.
	behind int
	polling
}

// newGeneration starts the job afresh from its latest checkpoint.
func (d *Driver) newGeneration() {
	if d.gen != nil {
		d.gen.dropArchive()
	}
	me := ownership.Member{Endpoint: ownership.Endpoint{Node: d.cfg.Node, Port: job.DriverPort}, Name: "the driver"}
	proc := delivery.Found(me, d.cfg.Limits, d.env.SpaceSender(job.DriverPort))
	proc.Assume(setOf(cell.Driver)) // granted at once, since we are the registrar
	d.gen = &generation{proc: &process{Process: proc}, unbalanced: true}
	for _, n := range d.nodes {
		n.unseat()
		d.invite(n)
	}
	d.rewind()
}

// rewind has a generation that has no cells yet start from the latest checkpoint.
func (d *Driver) rewind() {
	g, s := d.gen, d.latest
	d.reset(s.costs)
	g.fed, g.heard, g.lanes, g.behind = s.fed, maps.Clone(s.heard), map[vnode.ID]*lane{}, 0
	for from, seen := range d.output.seen {
		if g.heard[from].count < seen.count {
			g.behind++
		}
	}
	d.input.replayEnd = d.input.journal.End()
}

// recover takes the job back to its latest checkpoint.
func (d *Driver) recover(cause string) {
	d.recoveries++
	if d.setbacks++; d.setbacks > maxSetbacks {
		d.fail(fmt.Errorf("%w: %s, and the job has gone back %d times without reaching a checkpoint; "+
			"see the nodes' logs for why they fail, or take checkpoints more often", cell.ErrNodeLost, cause, maxSetbacks))
		return
	}
	d.cfg.Logger.Warn("recovering", "because", cause)
	d.newGeneration()
	d.gen.cause, d.gen.waiting = cause, "its cells to be restored: "+cause
}

// operate takes the next step with the workers, and reports whether there was one.
func (d *Driver) operate() bool {
	g := d.gen
	switch {
	case d.lastWave != 0:
		return false
	case d.retireLeavers():
	case g.undo != nil && (g.spoiled || d.holdsUpLeaver()):
		undo := g.undo
		g.until, g.then, g.undo = nil, nil, nil
		undo()
	case g.moving && g.newLeaver:
		g.newLeaver = false
		for _, n := range d.where((*node).present) {
			d.env.SendFrame(job.DriverPort, n.endpoint(), job.KindOrder, encode(order{Kind: orderHalt}), nil)
		}
	case g.until != nil:
		if !g.until() {
			return false
		}
		then := g.then
		g.until, g.then = nil, nil
		then()
	case !g.running:
		return d.env.Passed(g.restUntil) && d.place()
	default:
		return d.rebalance() || d.env.Passed(g.restUntil) && (d.mend() || d.checkpointIfDue()) || d.keepPace()
	}
	return true
}

// rest is the outcome of a plan that has to wait, and would be as vain in each step.
func (d *Driver) rest() bool {
	d.gen.restUntil = d.env.Now().Add(reportEvery)
	d.env.WakeBy(d.gen.restUntil)
	return false
}

// holdsUpLeaver reports whether copying should give way to a leaver's cells.
func (d *Driver) holdsUpLeaver() bool {
	g := d.gen
	return g.running && (g.cutting == nil || !g.cutting.parks) && d.anyNode(func(n *node) bool {
		return n.evacuating() && g.unbalanced && d.env.Passed(n.leavingFrom.Add(min(n.Patience/5, maxLeaverWait)))
	})
}

// await has the chain go on with then, once until holds.
func (g *generation) await(until func() bool, then func()) { g.until, g.then = until, then }

// undoWith makes the chain one that can be spoiled, from here on.
func (g *generation) undoWith(undo func()) { g.undo, g.spoiled, g.short = undo, false, false }

// command gives workers their orders, and has the chain go on with then once each
// has obeyed or is no longer there. It returns the orders' number.
func (d *Driver) command(orders map[*node]order, then func()) uint64 {
	d.orders++
	no := d.orders
	for _, n := range d.nodes {
		if o, ok := orders[n]; ok && n.present() {
			o.No, n.order = no, no
			d.env.SendFrame(job.DriverPort, n.endpoint(), job.KindOrder, encode(o), nil)
		}
	}
	d.gen.await(func() bool {
		return !d.anyNode(func(n *node) bool { return n.present() && n.order == no && n.Done < no })
	}, then)
	return no
}

// same returns one order for each of the nodes.
func same(o order, nodes []*node) map[*node]order {
	orders := map[*node]order{}
	for _, n := range nodes {
		orders[n] = o
	}
	return orders
}

// retireLeavers lets the leavers go that have nothing which the job needs. Each
// goes in its own time, and holds up no plan.
func (d *Driver) retireLeavers() (retired bool) {
	for _, n := range d.nodes {
		if !n.present() || !n.leaving || n.cells > 0 {
			continue
		}
		needed := n.involved || len(n.shares) > 0
		if needed && (d.gen.until != nil || d.needsSharesOf(n)) {
			continue
		}
		d.orders++
		d.env.SendFrame(job.DriverPort, n.endpoint(), job.KindOrder, encode(order{Kind: orderRetire, No: d.orders}), nil)
		n.retiring, retired = true, true
	}
	return retired
}

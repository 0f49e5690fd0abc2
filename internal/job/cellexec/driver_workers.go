package cellexec

import (
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Join tells the driver of a member of the cluster, and whether it is to work on the job.
func (d *Driver) Join(id peer.ID, name string, works bool) {
	if !d.ended() && !d.replaying {
		d.members.Add(id, name, works)
	}
}

// Lost tells the driver that a member has gone, or that frames to or from it may be lost.
func (d *Driver) Lost(id peer.ID) {
	d.members.Remove(id)
	if m := d.members.InSession(id); m != nil && !d.ended() {
		d.evict(m)
		d.step()
	}
}

// evict takes a member out of the generation, through the space if it is in there.
func (d *Driver) evict(m *job.Member) {
	if m.Pending() {
		d.workerGone(m, job.Failed)
	} else {
		d.gen.space.Lose(m.Endpoint())
	}
}

func (d *Driver) invitation(observer bool) (payload, body []byte) {
	inv := invitation{App: d.cfg.Spec.App.Name, Rows: d.layout.Rows, Cols: d.layout.Cols, Keep: d.latest.inMemory(), Observer: observer}
	return rpc.Marshal(inv), d.cfg.Spec.Params
}

// Receive takes a frame. It keeps the body, and not the payload.
func (d *Driver) Receive(f job.Frame) {
	m := d.members.InSession(f.From.Node)
	if d.ended() || m == nil || m.Port != f.From.Port {
		return
	}
	var r report
	var e exitError
	switch {
	case f.Kind == job.KindSpace:
		d.gen.space.ReceiveFrame(&f)
	case f.Kind == job.KindReport && rpc.Unmarshal(f.Payload, &r) == nil && d.valid(r):
		d.takeReport(m, r)
	case f.Kind == job.KindQuit && rpc.Unmarshal(f.Payload, &e) == nil:
		m.Leaving = e.Leaving
		d.evict(m)
	case f.Kind == job.KindDecline && rpc.Unmarshal(f.Payload, &e) == nil && m.Phase == job.Invited:
		d.members.Decline(m, e.Reason, e.Leaving)
		d.gen.needsPlan = true
	case f.Kind == job.KindFailure && rpc.Unmarshal(f.Payload, &e) == nil:
		d.fail(fmt.Errorf("node %s: %w", m.Name, e))
	default:
		d.fail(fmt.Errorf("node %s: %w", m.Name, wire.ErrMalformed))
	}
	d.step()
}

// valid reports whether a report names only cells that the job has.
func (d *Driver) valid(r report) bool {
	unknownCost := func(c cellCost) bool { return d.layout.lacks(c.ID) }
	return r.Workers > 0 && !slices.ContainsFunc(r.Costs, unknownCost) && !slices.ContainsFunc(r.Saved, unknownCost) &&
		!slices.ContainsFunc(r.Moved, func(t transfer) bool { return slices.ContainsFunc(t.Cells, d.layout.lacks) })
}

func (d *Driver) takeReport(m *job.Member, r report) {
	g := d.gen
	if m.Phase == job.Invited {
		d.members.Accept(m, g.space)
	}
	if r.WantsToLeave && !m.WantsToLeave {
		m.Leaving, m.LeavingSince = true, d.env.Now()
		g.needsPlan, g.needsRepair, g.op.newLeaver = true, true, g.op.newLeaver || m.Involved
	}
	// Memory that comes free calls for a new plan only if it may have been short.
	wasShort, freed := m.Capacity < d.layout.bytes+d.overhead(m), r.Capacity > m.Capacity
	g.needsPlan = g.needsPlan || wasShort && freed || g.waiting != "" && (freed || len(r.Costs) > 0)
	g.needsRepair = g.needsRepair || !slices.Equal(r.Shards, m.Shards)
	if r.Dropped != m.Dropped {
		g.noteFault(faultMemory)
	}
	if r.Tasks != m.Tasks {
		d.members.RecordProgress()
	}
	for _, c := range r.Costs {
		d.placer.SetCost(c.ID, c.Tasks, c.placement())
		d.placer.SetLoad(c.ID, c.Load)
	}
	if g.checkpoint != nil {
		g.checkpoint.noteSaved(m, r.Saved)
	}
	for _, t := range r.Moved {
		if to := d.members.At(t.To); to != nil {
			for _, id := range t.Cells {
				d.placer.SetOwner(id, to)
			}
			d.moves += len(t.Cells)
		}
	}
	d.placer.Measure(m, r.Status)
	g.creditUsed -= r.InputDone - g.traffic[m.Port].InputDone
	m.Status, m.Shards, g.traffic[m.Port] = r.Status, r.Shards, r.traffic
}

// pollSpace acts on the workers that have entered or left the generation's space.
func (d *Driver) pollSpace() bool {
	g := d.gen
	news := g.space.Poll(&d.env)
	for _, a := range news.Admitted {
		if d.members.Welcome(a, g.space) {
			g.needsPlan, g.needsRepair = true, true
		}
	}
	for _, e := range news.Events {
		switch m := d.members.At(e.Process.Self); {
		case d.gen != g || m == nil:
		case e.Kind == delivery.Left && m.Cells == 0:
			d.workerGone(m, job.Left)
		case e.Kind == delivery.Left || e.Kind == delivery.Failed:
			d.workerGone(m, job.Failed)
		}
	}
	return len(news.Admitted)+len(news.Events) > 0
}

func (d *Driver) workerGone(m *job.Member, state job.State) {
	d.gen.needsPlan, d.gen.needsRepair = true, true
	d.members.SetState(m, state)
	if state == job.Failed && m.Involved && d.stage < stageCollecting {
		d.recover("node " + m.Name + " failed")
		return
	}
	if m.Involved && m.Phase != job.Retiring { // a leaver in a hurry does not wait for its shards to be copied
		d.gen.noteFault(faultLost)
	}
	m.EndSession()
	d.members.Invite(m) // if it was only evicted, it comes back to work
}

// retireLeavers dismisses the leavers that have nothing which the job needs. Each
// goes in its own time, and holds up no operation.
func (d *Driver) retireLeavers() (retired bool) {
	for _, m := range d.members.All {
		if !m.Active() || !m.Leaving || m.Cells > 0 {
			continue
		}
		if (m.Involved || len(m.Shards) > 0) && (d.gen.busy() || d.needsShardsOf(m)) || d.awaitsUpload(m) {
			continue
		}
		d.lastOrder++
		d.sendOrder(m, order{Kind: orderRetire, No: d.lastOrder})
		m.Phase, retired = job.Retiring, true
	}
	return retired
}

// orders is one step's order for each of some members.
type orders map[*job.Member]*order

// of returns a member's order, which it adds with the given kind if there is none.
func (cmds orders) of(m *job.Member, kind orderKind) *order {
	if cmds[m] == nil {
		cmds[m] = &order{Kind: kind}
	}
	return cmds[m]
}

// sameOrder returns one order for all of the members.
func sameOrder(o order, members []*job.Member) orders {
	cmds := orders{}
	for _, m := range members {
		cmds[m] = &o
	}
	return cmds
}

// command sends orders under one new number, and has the operation go on with next
// once each worker has carried its order out or is gone.
func (d *Driver) command(cmds orders, next func()) {
	d.lastOrder++
	no := d.lastOrder
	for _, m := range d.members.All {
		if o := cmds[m]; o != nil && m.Active() {
			o.No, m.LastOrder = no, no
			d.sendOrder(m, *o)
		}
	}
	d.gen.await(func() bool {
		return !d.members.Any(func(m *job.Member) bool { return m.Active() && m.LastOrder == no && m.Done < no })
	}, next)
}

func (d *Driver) sendOrder(m *job.Member, o order) {
	d.env.SendFrame(job.DriverPort, m.Endpoint(), job.KindOrder, rpc.Marshal(o), nil)
}

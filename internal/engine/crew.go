package engine

import (
	"fmt"
	"slices"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// invitation is the driver's record of one member of the cluster.
type invitation struct {
	name string
	// pending is set while a node with workers has not answered.
	pending bool
	refusal string
	gone    bool
}

// member is the driver's record of one worker.
type member struct {
	self vnode.ID
	// report is its latest, and zero until its hello.
	report
	// involved is set once it may have been given a cell, and so cannot go
	// without a word.
	involved bool
	// A leaver is retiring once it has no cells, and retired once it has
	// passed on its last messages too.
	leaving, retiring, retired, gone bool
}

func (m *member) ready() bool { return m.Workers > 0 }

// present reports whether the member takes orders.
func (m *member) present() bool { return m.ready() && !m.retired && !m.gone }

// staying reports whether the member takes cells.
func (m *member) staying() bool { return m.present() && !m.leaving }

// memberChanged invites every member, so that all can tell of the job.
func (d *driver) memberChanged(m discovery.Member) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.invite(m)
}

func (d *driver) invite(m discovery.Member) {
	inv := d.invited[m.ID]
	switch {
	case d.invited == nil: // the job has ended
	case gone(m) && inv != nil:
		inv.pending, inv.gone = false, true
		d.changed.Raise()
	case !gone(m) && (inv == nil || inv.gone):
		d.invited[m.ID] = &invitation{name: m.Name, pending: m.Workers > 0}
		d.engine.tell(m.ID, notice{
			Kind: noticeInvite, Job: d.id, Port: d.port, Driver: d.space.Self(),
			App: d.spec.App.Name, Rows: d.layout.Rows, Cols: d.layout.Cols, params: d.spec.Params,
		})
	}
}

func (d *driver) noticed(from peer.ID, n notice) {
	d.mu.Lock()
	defer d.mu.Unlock()
	inv := d.invited[from]
	switch {
	case inv == nil:
	case n.Kind == noticeFailure:
		d.fail(&remoteError{inv.name, n})
	case n.Kind == noticeDecline:
		inv.pending, inv.refusal = false, n.Error
		d.changed.Raise()
	}
}

// member returns the index of the worker with the given address, which it adds
// if need be: its hello and the news of its joining may come in either order.
func (d *driver) member(self vnode.ID) int {
	i := slices.IndexFunc(d.crew, func(m *member) bool { return m.self == self })
	if i < 0 {
		i, d.crew = len(d.crew), append(d.crew, &member{self: self})
	}
	return i
}

// watch follows the workers' leaves and failures.
func (d *driver) watch() error {
	for event, err := range d.space.Watch(d.ctx) {
		if err != nil {
			return err
		}
		if err := d.observe(event); err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) observe(event vnode.Event) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.changed.Raise()
	for _, p := range event.Processes {
		if p.Leaving && p.Self != d.space.Self() {
			if m := d.crew[d.member(p.Self)]; !m.leaving {
				m.leaving, d.unbalanced = true, true
			}
		}
	}
	if event.Kind != vnode.Left && event.Kind != vnode.Failed {
		return nil
	}
	m := d.crew[d.member(event.Process.Self)]
	m.gone = true
	switch {
	case !m.involved:
		return nil
	case event.Kind == vnode.Failed:
		return fmt.Errorf("%w: %s failed while it had a part in the job", cell.ErrNodeLost, m.Name)
	case m.retired:
		return nil
	case d.waiting != "":
		return fmt.Errorf("%w: %s ran out of time to leave while the job was waiting for %s", cell.ErrNodeLost, m.Name, d.waiting)
	}
	return fmt.Errorf("%w: %s ran out of time to leave before it had handed over its cells", cell.ErrNodeLost, m.Name)
}

func (d *driver) readReports() error {
	for {
		from, r, err := recvControl[report](d.ctx, d.space)
		if err != nil {
			return err
		}
		d.mu.Lock()
		d.takeReport(d.crew[d.member(from)], r)
		d.mu.Unlock()
	}
}

func (d *driver) takeReport(m *member, r report) {
	// Memory that comes free calls for a new plan only if it may have been short.
	cramped := m.Capacity < d.layout.bytes+d.layout.overhead()
	freed := r.Capacity > m.Capacity
	if !m.ready() || cramped && freed || d.waiting != "" && (freed || len(r.Costs) > 0) {
		d.unbalanced = true
	}
	if inv := d.invited[r.Node]; inv != nil {
		inv.pending = false
	}
	d.input.unhandled -= r.InputDone - m.InputDone
	for _, c := range r.Costs {
		if d.layout.cells.Contains(c.ID) && c.Tasks >= d.tasks[c.ID] {
			known := &d.cells[d.position[c.ID]]
			known.Bytes, known.Work, d.tasks[c.ID] = c.Bytes, c.Work, c.Tasks
		}
	}
	for _, g := range r.Gave {
		taker := d.member(g.To)
		for _, id := range g.Cells {
			d.cells[d.position[id]].Node = taker
		}
		d.moves += len(g.Cells)
	}
	r.Costs, r.Gave = nil, nil
	m.report = r
	d.changed.Raise()
}

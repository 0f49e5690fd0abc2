package cellexec

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/vnode/cell"
)

// Ages is [job.Members.Ages]. It alone may be called without the driver's lock.
func (d *Driver) Ages(now time.Time) (age, still float64) { return d.members.Ages(now) }

// Inspect returns what the driver knows of its job, and adds its bytes to queues.
// With detail, it sums up the output that waits in the space for Drive.
func (d *Driver) Inspect(queues *inspect.Queues, detail bool) inspect.Job {
	g, p := d.gen, d.Progress()
	view := inspect.Job{
		ID: d.cfg.Job, App: d.cfg.Spec.App.Name, Waiting: p.Waiting, Doing: d.doing(),
		Done: inspect.Finite(p.Done), Total: inspect.Finite(p.Total), Unit: p.Unit,
		Moves: d.moves, Checkpoints: p.Checkpoints, Recoveries: p.Recoveries, Events: slices.Clone(d.members.Events),
	}
	view.State, _ = d.state()
	view.Priority = d.cfg.Spec.Priority
	view.AgeSeconds, view.StillSeconds = d.Ages(d.env.Now())
	if !d.diskBegan.IsZero() {
		view.DiskSeconds = d.env.Now().Sub(d.diskBegan).Seconds()
	}
	for i, r := range p.Nodes {
		n := inspect.JobNode{ID: d.members.Arrived[i].ID.String(), Name: r.Name, State: "working", Cells: r.Cells, Tasks: r.Tasks, Work: inspect.Finite(r.Work)}
		switch {
		case r.Failed:
			n.State = "failed"
		case r.Left:
			n.State = "left"
		case r.Leaving:
			n.State = "leaving"
		}
		view.Nodes = append(view.Nodes, n)
	}
	for _, m := range d.members.All {
		if m.Pending() || m.Active() && g.busy() && m.Done < m.LastOrder {
			view.Awaited = append(view.Awaited, m.ID.String())
		}
	}
	if detail {
		var unread inspect.Tally
		for label, data := range g.space.Unread {
			var e envelope
			if t, _, err := e.readLabel(label, cell.Driver); err == nil {
				e.data = data
				unread.Add(summary(message{payload: e.payload, target: t}))
			}
		}
		view.Unread = unread.Mail()
	}
	if !d.closed {
		view.UnreadBytes = g.space.InboxBytes() + d.output.unread()
	}
	queues.MailboxBytes += view.UnreadBytes
	queues.OutboxBytes += g.outbox.Bytes + g.space.OutboxBytes()
	return view
}

var activities = map[phase]string{
	phasePlanning: "moving cells", phaseMigrating: "moving cells",
	phaseCheckpointing: "taking a checkpoint", phaseCopying: "copying a checkpoint",
}

func (d *Driver) doing() string {
	switch g := d.gen; {
	case d.stage >= stageVerifying:
		return "finishing"
	case g.running():
		return activities[g.phase]
	case g.cause != "":
		return "restoring cells"
	}
	return "placing cells"
}

// Holders returns the job's grid; see [inspect.NewGrid].
func (d *Driver) Holders() (rows, cols int, holders []uint16) {
	numbers := make([]uint16, len(d.members.All))
	for i, m := range d.members.Arrived[:min(len(d.members.Arrived), math.MaxUint16)] {
		numbers[m.Index] = uint16(i + 1)
	}
	holders = make([]uint16, len(d.placer.Cells))
	for id, c := range d.placer.ByID() {
		if c.Node != placement.Nowhere {
			holders[id] = numbers[c.Node]
		}
	}
	return d.layout.Rows, d.layout.Cols, holders
}

// Inspect fills in what the worker knows of view, and adds its bytes to queues. It
// reports whether the node has a part in the job.
func (w *Worker) Inspect(view *inspect.Worker, queues *inspect.Queues, detail bool) bool {
	s := w.session
	if view.App = w.app; s == nil {
		return w.tasks > 0
	}
	view.Cells, view.Ready, view.Slowed = s.cells, len(s.ready), s.slowed()
	switch {
	case len(s.ready)+s.turns == 0 && view.Slowed > 0:
		view.Paused = inspect.ForOthers
	case len(s.ready) == 0 || s.mayStart():
	case s.unsent() < s.maxUnsent:
		view.Paused = inspect.ForCheckpoint
	case s.toDriver.Bytes >= s.lanes.bytes:
		view.Paused = inspect.ForDriver
	default:
		view.Paused = inspect.ForOthers
	}
	queues.MailboxBytes += s.messageBytes
	queues.OutboxBytes += s.lanes.bytes + s.toDriver.Bytes + s.bulk.Bytes + s.toDisk.Bytes
	if s.space != nil {
		queues.OutboxBytes += s.space.OutboxBytes()
	}
	if detail {
		view.Detail = s.detail()
	}
	return true
}

// slowed counts the cells that wait for a receiver or for its process.
func (s *session) slowed() (cells int) {
	paused := map[*localCell]bool{}
	for _, l := range s.lanes.all {
		for _, c := range l.paused {
			paused[c] = true
		}
	}
	for _, c := range s.allCells() {
		if c.pressure != nil && c.pressure.stopped || paused[c] {
			cells++
		}
	}
	return cells
}

// detail sums up the mailboxes without calling the app's Priority. A cell that is neither
// held nor ready has put off all its messages. Those of any other cell count as unread.
func (s *session) detail() inspect.Detail {
	var unread, later inspect.Tally
	var waits []inspect.Wait
	for _, c := range s.allCells() {
		if len(waits) < inspect.MaxWaits {
			waits = c.appendWait(waits)
		}
		for m, inOrder := range c.mail {
			if inOrder && c.asleep() {
				later.Add(summary(m))
			} else {
				unread.Add(summary(m))
			}
		}
	}
	slices.SortFunc(waits, func(a, b inspect.Wait) int { return cmp.Compare(a.Cell, b.Cell) })
	return inspect.Detail{Unread: unread.Mail(), Later: later.Mail(), Waits: waits}
}

func summary(m message) inspect.Mail {
	return inspect.Mail{Tag: m.tag, Count: 1, Bytes: int64(len(m.data)), From: uint64(m.from), To: uint64(m.to)}
}

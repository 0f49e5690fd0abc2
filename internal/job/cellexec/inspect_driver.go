package cellexec

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/job/placement"
	"github.com/phx-grid/phx/vnode/cell"
)

// Chronicle is a job's past, for those who come to look later. It follows a driver
// from outside, so that the protocol has no part in it.
type Chronicle struct {
	began  time.Time
	events []inspect.Event
	// handledAt is when a handler last ended, in nanoseconds after began.
	handledAt atomic.Int64
	// The rest is as last seen.
	present                 []bool // by the index of a node
	checkpoints, recoveries int
	handled                 int64
}

// NewChronicle begins that of a job which was given to its driver at the time.
func NewChronicle(now time.Time) *Chronicle { return &Chronicle{began: now} }

// Ages returns the seconds since the job began, and since a handler last ended. It
// alone needs no lock, so that the clocks of a driver which is stuck run on.
func (c *Chronicle) Ages(now time.Time) (age, still float64) {
	since := now.Sub(c.began)
	return since.Seconds(), max(0, since-time.Duration(c.handledAt.Load())).Seconds()
}

// Follow notes what has changed in d. Its owner calls it after each batch of calls.
func (c *Chronicle) Follow(d *Driver) {
	note := func(kind inspect.EventKind, node string) {
		if len(c.events) == inspect.MaxEvents {
			c.events = c.events[1:]
		}
		c.events = append(c.events, inspect.Event{Seconds: d.env.Now().Sub(c.began).Seconds(), Kind: kind, Node: node})
	}
	var handled int64
	for len(c.present) < len(d.nodes) {
		c.present = append(c.present, false)
	}
	for i, n := range d.nodes {
		if handled += n.past.Handled; n.seat != nil {
			handled += n.Handled
		}
		switch present := n.arrived && !n.left && !n.failed; {
		case present == c.present[i]:
			continue
		case present:
			note(inspect.Joined, n.name)
		case n.failed:
			note(inspect.Crashed, n.name)
		default:
			note(inspect.Left, n.name)
		}
		c.present[i] = !c.present[i]
	}
	for ; c.recoveries < d.recoveries; c.recoveries++ {
		note(inspect.Recovered, "")
	}
	for ; c.checkpoints < d.taken; c.checkpoints++ {
		note(inspect.Checkpointed, "")
	}
	if handled != c.handled {
		c.handled = handled
		c.handledAt.Store(int64(d.env.Now().Sub(c.began)))
	}
}

// Inspect returns what the driver knows of its job, and adds its bytes to queues.
func (d *Driver) Inspect(c *Chronicle, queues *inspect.Queues) inspect.Job {
	g, p := d.gen, d.Progress()
	age, still := c.Ages(d.env.Now())
	job := inspect.Job{
		Waiting: p.Waiting, AgeSeconds: age, StillSeconds: still,
		Done: inspect.Finite(p.Done), Total: inspect.Finite(p.Total), Unit: p.Unit,
		Moves: d.moves, Checkpoints: p.Checkpoints, Recoveries: p.Recoveries,
		Events: slices.Clone(c.events), Doing: d.doing(),
	}
	for i, r := range p.Nodes {
		n := inspect.JobNode{ID: d.nodes[d.arrivals[i]].id.String(), Name: r.Name, Cells: r.Cells, Tasks: r.Tasks, Work: inspect.Finite(r.Work)}
		switch {
		case r.Failed:
			n.State = "failed"
		case r.Left:
			n.State = "left"
		case r.Leaving:
			n.State = "leaving"
		default:
			n.State = "working"
		}
		job.Nodes = append(job.Nodes, n)
	}
	for _, n := range d.nodes {
		if n.pending() || n.present() && g.until != nil && n.Done < n.order {
			job.Awaited = append(job.Awaited, n.id.String())
		}
	}
	if !d.closed {
		job.UnreadBytes = g.proc.InboxBytes() + int64(d.output.backlog.End()-d.output.read)
	}
	queues.MailboxBytes += job.UnreadBytes
	queues.OutboxBytes += g.outbox.bytes + g.proc.OutboxBytes()
	return job
}

// Unread sums up the output that waits in the space for Drive.
func (d *Driver) Unread() []inspect.Mail {
	var unread inspect.Tally
	for label, data := range d.gen.proc.Unread {
		if p, _, err := readLabel(label); err == nil {
			p.data = data
			unread.Add(letter{parcel: &p, target: target{to: cell.Driver}}.summary())
		}
	}
	return unread.Mail()
}

func (d *Driver) doing() string {
	switch g := d.gen; {
	case d.finishing:
		return "finishing"
	case g.cutting != nil:
		return "taking a checkpoint"
	case g.moving:
		return "moving cells"
	case !g.running && g.cause != "":
		return "restoring cells"
	case !g.running:
		return "placing cells"
	case g.until != nil:
		return "copying a checkpoint"
	}
	return ""
}

// Holders returns the job's grid; see [inspect.NewGrid].
func (d *Driver) Holders() (rows, cols int, holders []uint16) {
	numbers := make([]uint16, len(d.nodes))
	for i, index := range d.arrivals[:min(len(d.arrivals), math.MaxUint16)] {
		numbers[index] = uint16(i + 1)
	}
	holders = make([]uint16, len(d.cells))
	for i, c := range d.cells {
		if c.Node != placement.Nowhere {
			holders[d.curve[i]] = numbers[c.Node]
		}
	}
	return d.layout.Rows, d.layout.Cols, holders
}

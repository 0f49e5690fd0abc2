package cellexec

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/spool"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// output is what the cells have sent to the driver, in all generations.
//
// After a recovery the cells repeat some of their output, which Drive must get only
// once. That is right only if it is the same again, so the driver checks.
type output struct {
	// backlog has it in order. Drive has received what is before read, which is
	// kept only as long as the history is.
	backlog *spool.Spool
	read    spool.Position
	// seen has each cell's furthest mark, and unlogged those that the journal lacks.
	seen, unlogged marks
	// unverified is set while the backlog has new output, and some of the old has
	// yet to be repeated: the two may turn out not to belong together.
	unverified bool
}

func (o *output) unread() int64 { return int64(o.backlog.End() - o.read) }

// collector is how far the output has come in one generation.
type collector struct {
	received marks
	queues   map[vnode.ID]*reorderQueue
	// outputs counts the messages received, and behind the cells that have output to repeat.
	outputs int64
	behind  int
}

// cellsBehind returns the cells that have yet to repeat some of their output.
func (d *Driver) cellsBehind() []vnode.ID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.output.seen)), func(id vnode.ID) bool {
		return d.gen.received[id].count >= d.output.seen[id].count
	})
}

// Recv returns the next output, if there is one.
func (d *Driver) Recv() (cell.Message, bool) {
	out := &d.output
	taken := false
	for out.unread() == 0 && !d.ended() && d.receiveOutput() {
		taken = true
	}
	if taken {
		d.step()
	}
	if out.unread() == 0 || d.ended() {
		if d.replaying && !d.input.repeating() {
			d.gen.waiting = "Drive to return: it has had all the output of the earlier run, which had finished"
		}
		return cell.Message{}, false
	}
	data, body, next, err := out.backlog.Read(out.read)
	head, _ := readOutputHead(data) // the driver wrote it, or resume has checked it
	// An earlier run's output must not come before the input that it answers.
	if d.fail(err); err != nil || head.inputs > d.input.count {
		return cell.Message{}, false
	}
	if d.input.repeating() || d.replaying {
		d.earlier = max(d.earlier, head.elapsed)
	}
	if out.unread() > maxUnread {
		d.env.WakeBy(d.env.Now()) // a checkpoint may be waiting
	}
	out.read = next
	if d.limitHistory(); d.keepsHistory() {
		body = bytes.Clone(body) // or a Drive that works in place would change what a resume repeats
	} else {
		out.backlog.Trim(next)
	}
	return cell.Message{From: head.from, To: cell.Driver, Tag: head.tag, Data: body}, true
}

// receiveFromSpace takes one message out of the space, and reports whether there was
// one. Output normally waits there for Drive, and so holds the cells back. It is taken
// early only if a cut, a replay or a leaver has to wait for it.
func (d *Driver) receiveFromSpace() bool {
	g := d.gen
	if d.receiveShard() {
		return true
	}
	needed := g.checkpoint != nil && !g.checkpoint.sealed || g.behind > 0 || g.fed.at < d.input.replayEnd ||
		d.members.Any(func(m *job.Member) bool { return m.Session != nil && m.Phase == job.Retiring })
	return needed && d.receiveOutput()
}

var outputOnly = delivery.Match{Tags: []int{tagOutput}}

func (d *Driver) receiveOutput() bool {
	g := d.gen
	msg, ok := g.space.Recv(outputOnly)
	if !ok {
		return false
	}
	var e envelope
	t, _, err := e.readLabel(msg.Label, cell.Driver)
	if d.fail(err); err != nil {
		return false
	}
	e.data = slices.Clip(msg.Data)
	q := g.queues[e.from]
	if q == nil {
		q = new(newReorderQueue(uint32(g.received[e.from].count)))
		g.queues[e.from] = q
	}
	for q.add(&queued{message: message{payload: e.payload, target: t}}); q.first != nil; {
		d.fail(d.addOutput(&q.pop().payload))
	}
	return true
}

// addOutput takes the next output of a cell, and adds it to the backlog if it is new.
func (d *Driver) addOutput(p *payload) error {
	g, out := d.gen, &d.output
	m, seen := g.received[p.from].after(p), out.seen[p.from]
	g.received[p.from] = m
	g.outputs++
	if c := g.checkpoint; c != nil && p.colour < g.colour {
		c.output[p.from] = m
		c.inTransit--
	}
	switch {
	case m.count < seen.count:
		return nil
	case m.count == seen.count && m != seen:
		return notRepeated(p.from)
	case m.count == seen.count:
		g.behind--
		out.unverified = out.unverified && g.behind > 0
		return nil
	}
	out.seen[p.from], out.unlogged[p.from], out.unverified = m, m, g.behind > 0
	return out.backlog.Append(outputHead{d.Elapsed(), p.from, p.tag, m.count, d.input.count}.encode(), p.data)
}

func notRepeated(id vnode.ID) error {
	return fmt.Errorf("%w: after the recovery, cell %d did not send the driver the same messages again; "+
		"all of a cell's state must be in the cell and its encoding, not in a global variable, "+
		"and its output must not depend on timing, or on the order in which different senders reach it", cell.ErrNodeLost, id)
}

package cellexec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/phx-grid/phx/internal/job/spool"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// output is what the cells have sent to the driver, in all generations.
//
// Cells that go back repeat their output, which Drive must get only once. That
// is right only if it is the same again, so the driver checks.
type output struct {
	// backlog has it in order. Drive has received what is before read, which is
	// kept only if checkpoints outlive the driver.
	backlog *spool.Spool
	read    spool.Position
	// seen has each cell's furthest mark, and unmarked those that the journal lacks.
	seen, unmarked marks
	// unproven is set while the backlog has new output, and some of the old has
	// yet to be repeated: the two may turn out not to belong together.
	unproven bool
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (m mark) after(p *parcel) mark {
	var head [16]byte
	binary.LittleEndian.PutUint64(head[:], uint64(p.tag))
	binary.LittleEndian.PutUint64(head[8:], uint64(len(p.data)))
	return mark{m.count + 1, crc32.Update(crc32.Update(m.sum, castagnoli, head[:]), castagnoli, p.data)}
}

// Recv returns the next output, if there is one.
func (d *Driver) Recv() (cell.Message, bool) {
	out := &d.output
	taken := false
	for out.read == out.backlog.End() && !d.ended() && d.takeOutput() {
		taken = true
	}
	if taken {
		d.step()
	}
	if out.read == out.backlog.End() || d.ended() {
		return cell.Message{}, false
	}
	data, body, next, err := out.backlog.Read(out.read)
	head, _ := readOutputHead(data) // we wrote it, or resume has checked it
	// An earlier run's output must not come before the input that it answers.
	if d.fail(err); err != nil || head.inputs > d.input.count {
		return cell.Message{}, false
	}
	if d.input.repeating() {
		d.stopwatch.before = max(d.stopwatch.before, head.clock)
	}
	if out.backlog.End()-out.read > maxUnread {
		d.env.WakeBy(d.env.Now()) // a checkpoint may be waiting
	}
	if out.read = next; !d.cfg.Durable {
		out.backlog.Trim(next)
	} else {
		body = bytes.Clone(body) // or a Drive that works in place would change what a resume repeats
	}
	return cell.Message{From: head.from, To: cell.Driver, Tag: head.tag, Data: body}, true
}

// takeIn takes one message out of the space, and reports whether there was one.
// Output waits there for Drive, and so holds the cells back, unless the runtime
// needs it through: for a cut, a replay or a leaver.
func (d *Driver) takeIn() bool {
	g := d.gen
	if msg, ok := g.proc.Recv(delivery.Match{Tags: shareTags}); ok {
		d.takeShare(msg)
		return true
	}
	needed := g.cutting != nil && !g.cutting.sealed || g.behind > 0 || g.fed.at < d.input.replayEnd ||
		d.anyNode(func(n *node) bool { return n.seat != nil && n.retiring })
	return needed && d.takeOutput()
}

var outputOnly = delivery.Match{Tags: []int{tagOutput}}

func (d *Driver) takeOutput() bool {
	g := d.gen
	msg, ok := g.proc.Recv(outputOnly)
	if !ok {
		return false
	}
	p, t, err := openEnvelope(msg)
	if d.fail(err); err != nil {
		return false
	}
	ln := g.lanes[p.from]
	if ln == nil {
		ln = &lane{next: uint32(g.heard[p.from].count)}
		g.lanes[p.from] = ln
	}
	for ln.add(letter{parcel: &p, target: t}); len(ln.queue) > 0; {
		d.fail(d.hearOutput(ln.pop().parcel))
	}
	return true
}

// hearOutput takes the next output of a cell.
func (d *Driver) hearOutput(p *parcel) error {
	g, out := d.gen, &d.output
	m, seen := g.heard[p.from].after(p), out.seen[p.from]
	g.heard[p.from] = m
	g.tally.Output++
	if c := g.cutting; c != nil && p.colour < g.colour {
		c.heard[p.from] = m
		c.open--
	}
	switch {
	case m.count < seen.count:
		return nil
	case m.count == seen.count && m != seen:
		return notRepeated(p.from)
	case m.count == seen.count:
		g.behind--
		out.unproven = out.unproven && g.behind > 0
		return nil
	}
	out.seen[p.from], out.unmarked[p.from] = m, m
	out.unproven = g.behind > 0
	return out.backlog.Append(outputHead{d.Elapsed(), p.from, p.tag, m.count, d.input.count}.encode(), p.data)
}

func notRepeated(id vnode.ID) error {
	return fmt.Errorf("%w: after the recovery, cell %d did not send the driver the same messages again; "+
		"a cell's AppendBinary must keep all of its state, and its output must not depend on timing, or on the order in which different senders reach it", cell.ErrNodeLost, id)
}

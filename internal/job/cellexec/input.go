package cellexec

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/phx-grid/phx/internal/job/spool"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// input is what Drive has sent.
//
// Drive does not go back with the cells. So its input goes into a journal, and
// the cells are fed from there: after a recovery, from the checkpoint's place in
// it. Drive may have sent an input only because of some output, or because all
// was quiet. The journal has those too, and the feeding waits for them again.
type input struct {
	journal *spool.Spool
	// replayEnd is where the journal ended at the last recovery.
	replayEnd spool.Position
	next      map[vnode.ID]uint32 // the next number for each cell
	count     uint64
	// quiet is set while the last entry says so.
	quiet bool
	// sections stand in for data that can be read again. fresh is that of the last
	// one, until it has been fed.
	sections []section
	fresh    []byte

	// digests has an inputHead for each input, if checkpoints outlive the driver.
	// A job that resumes has toRepeat of them, and has compared those before repeated.
	digests  *spool.Spool
	toRepeat uint64
	repeated spool.Position
}

// The first byte of an entry of the journal.
const (
	entryInput  = iota // the body is an envelope
	entryOutput        // marks follow
	entryQuiet
	entrySection // an index of sections follows, and the body is an envelope without its data
)

// feeding is how far a generation has come through the journal.
type feeding struct {
	fed cursor
	// The entry at fed may wait for output or for quiet. afterWait is the next.
	awaited     marks
	awaitsQuiet bool
	afterWait   spool.Position
}

// cursor is a place in the journal, behind so many inputs of the whole job.
type cursor struct {
	at     spool.Position
	inputs uint64
}

func (in *input) repeating() bool { return in.count < in.toRepeat }

// Send takes an input, and reports false if it must wait. It does not keep data.
func (d *Driver) Send(to vnode.Set, tag int, data []byte) (sent bool, err error) {
	return d.send(to, tag, data, func(e envelope) error { return d.input.journal.Append([]byte{entryInput}, e.encode()) })
}

// send leaves it to enter to put the input into the journal.
func (d *Driver) send(to vnode.Set, tag int, data []byte, enter func(envelope) error) (sent bool, err error) {
	if err := cmp.Or(d.layout.checkTargets(to), checkSize(data)); err != nil || to.Empty() {
		return err == nil, err
	}
	g, in := d.gen, &d.input
	room := in.repeating() || g.hasCredit(d.layout) && g.fed.at == in.journal.End()
	if d.ended() || !room {
		return false, d.err
	}
	e := envelope{parcel: &parcel{from: cell.Driver, tag: tag, data: data}}
	for id := range to.All() {
		e.targets = append(e.targets, target{id, in.next[id]})
		in.next[id]++
	}
	if in.repeating() {
		d.fail(d.repeat(e))
	} else {
		d.fail(d.record(e, enter))
	}
	in.count++
	d.step()
	return d.err == nil, d.err
}

func (g *generation) hasCredit(l *layout) bool {
	return g.running && g.outbox.empty() && g.unhandled < l.inputCredit
}

func (e envelope) digest() [16]byte {
	var w wire.Writer
	w.Count(len(e.targets))
	for _, t := range e.targets {
		w.Uint(uint64(t.to))
	}
	w.Int(int64(e.tag))
	h := sha256.New()
	h.Write(w)
	h.Write(e.data)
	return [16]byte(h.Sum(nil))
}

func (d *Driver) record(e envelope, enter func(envelope) error) error {
	in := &d.input
	if d.cfg.Durable {
		if err := in.digests.Append(inputHead{d.Elapsed(), e.digest()}.encode(), nil); err != nil {
			return err
		}
	}
	if unmarked := d.output.unmarked; len(unmarked) > 0 {
		entry := wire.Writer{entryOutput}
		unmarked.write(&entry)
		d.output.unmarked = marks{}
		if err := in.journal.Append(entry, nil); err != nil {
			return err
		}
	}
	in.quiet = false
	return enter(e)
}

// repeat compares an input with the one that the resumed checkpoint has had.
func (d *Driver) repeat(e envelope) error {
	in := &d.input
	data, _, next, err := in.digests.Read(in.repeated)
	if err != nil {
		return err
	}
	head, _ := readInputHead(data) // resume has checked it
	if head.digest != e.digest() {
		return d.otherInput(fmt.Sprintf("message %d of the input differs", in.count+1))
	}
	if in.repeated, d.stopwatch.before = next, max(d.stopwatch.before, head.clock); in.count+1 == in.toRepeat {
		d.stopwatch.before = d.base.clock
	}
	return nil
}

// feed takes the next entry of the journal, and reports whether it could.
func (d *Driver) feed() bool {
	g := d.gen
	if g.awaitsOutput() || g.awaitsQuiet || g.fed.at == d.input.journal.End() || !g.hasCredit(d.layout) {
		return false
	}
	head, body, next, err := d.input.journal.Read(g.fed.at)
	if err != nil {
		d.fail(err)
		return false
	}
	switch head[0] {
	case entryInput, entrySection:
		e, err := readEnvelope(d.layout, body, g.colour)
		if err == nil && head[0] == entrySection {
			e.data, err = d.input.sectionData(head)
		}
		if d.fail(err); err != nil {
			return false
		}
		g.sendToCells(e)
		g.fed = cursor{next, g.fed.inputs + 1}
	case entryOutput:
		g.awaited, g.afterWait = readMarks(wire.NewReader(head[1:])), next
	default:
		g.awaitsQuiet, g.afterWait = true, next
	}
	return true
}

// awaitsOutput reports whether the feeding waits for output to be repeated, and
// moves it on once that has happened.
func (g *generation) awaitsOutput() bool {
	if g.awaited == nil {
		return false
	}
	for from, m := range g.awaited {
		if g.heard[from].count < m.count {
			return true
		}
		delete(g.awaited, from)
	}
	g.awaited, g.fed.at = nil, g.afterWait
	return false
}

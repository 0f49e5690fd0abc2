package cellexec

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/spool"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// input is what Drive has sent.
//
// A recovery takes the cells back, but not Drive. So its input goes into a journal,
// and the cells are fed from there: after a recovery, from the checkpoint's place in
// it. Drive may have sent an input only because of some output, or because all was
// quiet. The journal records those events too, and a replay waits for them again.
type input struct {
	journal *spool.Spool
	// replayEnd is where the journal ended at the last recovery.
	replayEnd spool.Position
	next      sequences
	count     uint64
	// endsQuiet is set while the last entry is an entryQuiet.
	endsQuiet bool
	// sources stand in for data that can be read again, by the place of its entry.
	sources map[spool.Position]*source

	// digests has an inputHead for each input, while the history is kept. A job
	// that resumes must repeat toRepeat of them, and has compared those before compared.
	digests  *spool.Spool
	toRepeat uint64
	compared spool.Position
}

// The first byte of an entry of the journal.
const (
	entryInput  = iota // the body is a message's record, without its data if that has a source
	entryOutput        // marks follow
	entryQuiet
)

// minSourceBytes is the smallest input that is read again instead of being kept.
// Sources stay in memory, and a great many small ones would outgrow it.
const minSourceBytes = 16 << 10

// source is the place from which an input's data can be read again.
type source struct {
	*io.SectionReader
	sum  uint32
	data []byte // until it has first been fed
}

// feeder is how far one generation has come through the journal.
type feeder struct {
	fed cursor
	// The entry at fed may wait for output or for quiet. afterWait is the next entry.
	awaitedOutput marks
	awaitsQuiet   bool
	afterWait     spool.Position
	// sent counts the driver's messages to cells. creditUsed is the credit of the
	// input, less what the workers have reported as handled.
	sent, creditUsed int64
}

// cursor is a place in the journal, and the number of inputs before it in the whole job.
type cursor struct {
	at     spool.Position
	inputs uint64
}

// repeating reports whether a resumed Drive has yet to reach the checkpoint.
func (in *input) repeating() bool { return in.count < in.toRepeat }

// Send takes an input, and reports false if it must wait. It does not keep data.
// If from is not nil, the data can be read from there again.
func (d *Driver) Send(to vnode.Set, tag int, data []byte, from *io.SectionReader) (sent bool, err error) {
	if err := cmp.Or(d.layout.checkTargets(to), checkSize(data)); err != nil || to.Empty() {
		return err == nil, err
	}
	in := &d.input
	if d.replaying && !in.repeating() && !d.ended() {
		d.fail(d.otherInput("the input is longer"))
	}
	room := in.repeating() || d.hasCredit() && d.gen.fed.at == in.journal.End()
	if d.ended() || !room {
		return false, d.err
	}
	e := &envelope{payload: payload{from: cell.Driver, tag: tag, data: data}, targets: make([]target, 0, to.Len())}
	for id := range to.All() {
		e.targets = append(e.targets, in.next.next(id))
	}
	if in.repeating() {
		d.fail(d.compareInput(e))
	} else {
		d.fail(d.logInput(e, from))
	}
	in.count++
	d.step()
	return d.err == nil, d.err
}

func (d *Driver) hasCredit() bool {
	return d.gen.running() && d.gen.outbox.Empty() && d.gen.creditUsed < d.layout.inputCredit
}

// logInput adds an input to the journal, after the output that Drive may have reacted to.
func (d *Driver) logInput(e *envelope, from *io.SectionReader) error {
	in := &d.input
	readAgain := from != nil && len(e.data) >= minSourceBytes
	var dataSum uint32
	if readAgain || !d.cfg.Durable && d.keepsHistory() {
		dataSum = crc32.Checksum(e.data, castagnoli)
	}
	if err := d.rememberInput(e, dataSum); err != nil {
		return err
	}
	if unlogged := d.output.unlogged; len(unlogged) > 0 {
		entry := wire.Writer{entryOutput}
		unlogged.write(&entry)
		d.output.unlogged = marks{}
		if err := in.journal.Append(entry, nil); err != nil {
			return err
		}
	}
	if in.endsQuiet = false; readAgain {
		in.sources[in.journal.End()] = &source{from, dataSum, slices.Clone(e.data)}
		e.data = nil
	}
	return in.journal.Append([]byte{entryInput}, e.record())
}

// compareInput checks an input against the one that the resumed checkpoint has had.
func (d *Driver) compareInput(e *envelope) error {
	in := &d.input
	data, _, next, err := in.digests.Read(in.compared)
	if err != nil {
		return err
	}
	head, _ := readInputHead(data) // resume has checked it
	if !head.matches(e) {
		return d.otherInput(fmt.Sprintf("message %d of the input differs", in.count+1))
	}
	if in.compared, d.earlier = next, max(d.earlier, head.elapsed); in.count+1 == in.toRepeat && !d.replaying {
		d.earlier = d.base.elapsed
	}
	return nil
}

// feed takes the next entry of the journal, and reports whether it could.
func (d *Driver) feed() bool {
	g := d.gen
	if g.awaitsOutput() || g.awaitsQuiet || g.fed.at == d.input.journal.End() || !d.hasCredit() {
		return false
	}
	head, body, next, err := d.input.journal.Read(g.fed.at)
	switch {
	case err != nil:
	case head[0] == entryOutput:
		g.awaitedOutput, g.afterWait = readMarks(wire.NewReader(head[1:])), next
	case head[0] == entryQuiet:
		g.awaitsQuiet, g.afterWait = true, next
	default:
		var e *envelope
		if e, err = readEnvelope(d.layout, body); err == nil && d.input.sources[g.fed.at] != nil {
			e.data, err = d.input.sources[g.fed.at].read()
		}
		if err == nil {
			g.sendToCells(e)
			g.fed = cursor{next, g.fed.inputs + 1}
		}
	}
	d.fail(err)
	return err == nil
}

func (g *generation) sendToCells(e *envelope) {
	g.sent, g.creditUsed = g.sent+int64(len(e.targets)), g.creditUsed+e.credit()
	e.colour = g.colour
	g.outbox.Add(e.packet(tagData))
}

// awaitsOutput reports whether the replay waits for output to be repeated, and
// moves it on once that has happened.
func (g *generation) awaitsOutput() bool {
	if g.awaitedOutput == nil {
		return false
	}
	for from, m := range g.awaitedOutput {
		if g.received[from].count < m.count {
			return true
		}
		delete(g.awaitedOutput, from)
	}
	g.awaitedOutput, g.fed.at = nil, g.afterWait
	return false
}

func (s *source) read() ([]byte, error) {
	if data := s.data; data != nil {
		s.data = nil
		return data, nil
	}
	_, offset, size := s.Outer()
	data := make([]byte, size)
	err := job.Protect(func() error {
		_, err := io.ReadFull(io.NewSectionReader(s, 0, size), data)
		return err
	})
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || err == nil && crc32.Checksum(data, castagnoli) != s.sum {
		err = errors.New("it has changed since the job first read it")
	}
	if err != nil {
		return nil, fmt.Errorf("read the input at byte %d again, to recover: %w", offset, err)
	}
	return data, nil
}

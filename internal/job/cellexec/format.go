package cellexec

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// The records of a checkpoint's file, in formats 1 and 2. Users keep these files, so any
// change needs a new version in package checkpoint, and a reader for the old. That
// holds for the fields of package wire too, and for how digests and marks are summed.
//
// Records may come in any order, but inputs and outputs each keep theirs. Below, a
// field is an unsigned varint, unless it is marked as signed (zigzag), a float (8
// bytes), text (a length and the bytes) or with its size. Times are in nanoseconds.
//
// The record of a finished job has only inputs, outputs and the manifest.
const (
	// One for each cell. The body has its ID, the count of its tasks, its cost's bytes
	// (signed) and work (float), two lists, and the cell's own encoding behind its length
	// (8 bytes). Each list is a count and then pairs of an ID and the next number: to
	// each destination, and from each sender. The driver's ID is 2^32-1 there.
	//
	// A cell that moves travels as this record too. Its queued messages are no part of
	// it, so that cells can go on sharing their data.
	recordCell checkpoint.Kind = iota + 1
	// One for each message that crossed the cut. The body has its data, and then
	// little-endian words: for each target in ascending order, its cell (4 bytes) and
	// number (4); the tag (8), the sending cell (4), the colour (4) and the count of targets (4).
	recordMessage
	// One for each Send before the cut. The head has its time (signed), and the first
	// 16 bytes of the SHA-256 of: the count of its cells, each of them, its tag (signed)
	// and its data. From format 2, it may have in their place the CRC-32C (4 bytes,
	// little-endian) of the data and then those other fields.
	recordInput
	// One for each output before the cut. The head has its time (signed), its cell, its
	// tag (signed), its number among that cell's from 1, and the count of inputs before
	// it. The body is its data.
	recordOutput
	// Exactly one. The head has the app's name and parameters (text), the rows and
	// columns, the time of the cut (signed), the count of inputs, the marks, and for each
	// cell in turn its cost's bytes (signed) and work (float).
	//
	// The marks are a count, and for each cell that has sent output its ID, the count of
	// its outputs, and a CRC-32C over the tag (8 bytes), length (8) and data of each.
	recordManifest
)

// recordHead returns a cell's record up to its own encoding; see appendState.
func (c *localCell) recordHead() (w wire.Writer) {
	w.Uint(uint64(c.id))
	w.Uint(c.tasks)
	w.Int(c.cost.Bytes)
	w.Float(c.cost.Work)
	w.Count(c.sent.count)
	for _, to := range c.sent.sorted() {
		w.Uint(uint64(to.id()))
		w.Uint(uint64(to.next))
	}
	w.Count(c.queues.count)
	for _, from := range c.queues.sorted() {
		if from.value != nil {
			from.next = from.value.next
		}
		w.Uint(uint64(from.id()))
		w.Uint(uint64(from.next))
	}
	return w
}

func readCellID(l *layout, in *wire.Reader) vnode.ID {
	id := vnode.ID(in.Uint())
	if l.lacks(id) {
		in.Fail()
	}
	return id
}

// readCell returns a cell that is yet to be loaded, and its own encoding.
func readCell(l *layout, in *wire.Reader) (c *localCell, state []byte, err error) {
	c = newLocalCell(readCellID(l, in))
	c.tasks, c.cost = in.Uint(), keep(clamp(cell.Cost{Bytes: in.Int(), Work: in.Float()}))
	for range in.Count() {
		to := unpackID(uint32(in.Uint()))
		c.sent.at(to).next = uint32(in.Uint())
	}
	for range in.Count() {
		from := unpackID(uint32(in.Uint()))
		c.queues.at(from).next = uint32(in.Uint())
	}
	return c, in.Take(in.Word()), in.Err()
}

const (
	targetSize = 8
	footerSize = 20
	// maxData leaves room in a message's record for the longest list of targets. Its label
	// on the wire is no longer: at most 6 bytes for each of so many.
	maxData = vnode.MaxMessage - footerSize - targetSize*cell.MaxCells
)

// record returns the body of a message's record.
func (e *envelope) record() []byte {
	le := binary.LittleEndian
	b := append(make([]byte, 0, len(e.data)+targetSize*len(e.targets)+footerSize), e.data...)
	for _, t := range e.targets {
		b = le.AppendUint32(le.AppendUint32(b, packID(t.to)), t.seq)
	}
	b = le.AppendUint64(b, uint64(e.tag))
	b = le.AppendUint32(le.AppendUint32(b, packID(e.from)), e.colour)
	return le.AppendUint32(b, uint32(len(e.targets)))
}

// readEnvelope decodes the record of a message for cells, without a copy of its data.
func readEnvelope(l *layout, b []byte) (*envelope, error) {
	le := binary.LittleEndian
	if len(b) < footerSize {
		return nil, wire.ErrMalformed
	}
	b, footer := b[:len(b)-footerSize], b[len(b)-footerSize:]
	count := le.Uint32(footer[16:])
	if count == 0 || uint64(count) > uint64(len(b)/targetSize) {
		return nil, wire.ErrMalformed
	}
	end := len(b) - int(count)*targetSize
	e := &envelope{payload: payload{tag: int(le.Uint64(footer)), from: unpackID(le.Uint32(footer[8:])), colour: le.Uint32(footer[12:]), data: b[:end:end]}}
	e.targets = make([]target, 0, count)
	for field := range slices.Chunk(b[end:], targetSize) {
		t := target{unpackID(le.Uint32(field)), le.Uint32(field[4:])}
		if l.lacks(t.to) || len(e.targets) > 0 && t.to <= e.targets[len(e.targets)-1].to {
			return nil, wire.ErrMalformed
		}
		e.targets = append(e.targets, t)
	}
	return e, nil
}

func (d *Driver) manifest(s *snapshot) (w wire.Writer) {
	w.Text(d.cfg.Spec.App.Name)
	w.Bytes(d.cfg.Spec.Params)
	w.Count(d.layout.Rows)
	w.Count(d.layout.Cols)
	w.Int(int64(s.elapsed))
	w.Uint(s.input.inputs)
	s.output.write(&w)
	for _, cost := range s.costs {
		w.Int(cost.Bytes - cellOverhead)
		w.Float(cost.Work)
	}
	return w
}

// resume plans a job that goes on from a checkpoint, and loads that checkpoint's history.
func (d *Driver) resume() error {
	s, spec := d.base, &d.cfg.Spec
	var manifests [][]byte
	err := cmp.Or(checkpoint.Each(s.file, recordManifest, func(head, _ []byte) error {
		manifests = append(manifests, head)
		return nil
	}), checkpoint.Each(s.file, recordInput, func(head, _ []byte) error {
		d.input.toRepeat++
		_, err := readInputHead(head)
		return errors.Join(err, d.input.digests.Append(head, nil))
	}), checkpoint.Each(s.file, recordOutput, func(head, body []byte) error {
		_, err := readOutputHead(head)
		return errors.Join(err, d.output.backlog.Append(head, body))
	}))
	r := wire.NewReader(slices.Concat(manifests...))
	app, params, rows, cols := r.Text(), r.Bytes(), r.Uint(), r.Uint()
	if err != nil || len(manifests) != 1 || r.Err() != nil {
		return fmt.Errorf("read the checkpoint %s: %w", s.file.Name(), cmp.Or(err, wire.ErrMalformed))
	}
	if app == spec.App.Name && spec.AcceptParams != nil && spec.AcceptParams(bytes.Clone(params)) {
		spec.Params = params
	}
	switch err := d.plan(); {
	case err != nil:
		return err
	case app != spec.App.Name:
		return d.otherInput(fmt.Sprintf("it is of the app %q", app))
	case !bytes.Equal(params, spec.Params) || rows != uint64(d.layout.Rows) || cols != uint64(d.layout.Cols):
		return d.otherInput("its size or settings differ, or a later release of the app wrote it")
	}
	s.elapsed, s.input.inputs, s.output = time.Duration(r.Int()), r.Uint(), readMarks(r)
	for id := range s.costs {
		s.costs[id] = placementCost(cell.Cost{Bytes: r.Int(), Work: r.Float()})
	}
	if r.Done() != nil || s.input.inputs != d.input.toRepeat {
		return fmt.Errorf("read the checkpoint %s: %w", s.file.Name(), wire.ErrMalformed)
	}
	d.output.seen, d.stage = maps.Clone(s.output), stageDriving
	if d.replaying, err = isFinished(s.file); !d.replaying && !d.input.repeating() {
		d.earlier = s.elapsed
	}
	return err
}

func (d *Driver) otherInput(how string) error {
	return fmt.Errorf("%w: the checkpoint %s is of another job or input (%s); give the input that it was made with, or another folder",
		cell.ErrResume, d.cfg.Resume.Name(), how)
}

// inputHead stands for one input: the time at which it was sent, and its digest.
type inputHead struct {
	elapsed time.Duration
	digest  []byte // of digestSize or checksumSize bytes
}

const digestSize, checksumSize = 16, 4

// addressing returns what a digest covers beside the data.
func (e *envelope) addressing() (w wire.Writer) {
	w.Count(len(e.targets))
	for _, t := range e.targets {
		w.Uint(uint64(t.to))
	}
	w.Int(int64(e.tag))
	return w
}

func (e *envelope) digest() []byte {
	h := sha256.New()
	h.Write(e.addressing())
	h.Write(e.data)
	return h.Sum(nil)[:digestSize]
}

// checksum is a digest that takes next to no time, for a job that is unlikely to be
// resumed. dataSum is the CRC-32C of the data.
func (e *envelope) checksum(dataSum uint32) []byte {
	return binary.LittleEndian.AppendUint32(nil, crc32.Update(dataSum, castagnoli, e.addressing()))
}

// matches reports whether e is the input that h stands for.
func (h inputHead) matches(e *envelope) bool {
	if len(h.digest) == checksumSize {
		return bytes.Equal(h.digest, e.checksum(crc32.Checksum(e.data, castagnoli)))
	}
	return bytes.Equal(h.digest, e.digest())
}

func (h inputHead) encode() (w wire.Writer) {
	w.Int(int64(h.elapsed))
	return append(w, h.digest...)
}

func readInputHead(data []byte) (h inputHead, err error) {
	r := wire.NewReader(data)
	h.elapsed = time.Duration(r.Int())
	if h.digest = r.Rest(); len(h.digest) != digestSize && len(h.digest) != checksumSize {
		r.Fail()
	}
	return h, r.Err()
}

// outputHead describes one output. count is its number among its cell's, and inputs
// the number of inputs before it.
type outputHead struct {
	elapsed       time.Duration
	from          vnode.ID
	tag           int
	count, inputs uint64
}

func (h outputHead) encode() (w wire.Writer) {
	w.Int(int64(h.elapsed))
	w.Uint(uint64(h.from))
	w.Int(int64(h.tag))
	w.Uint(h.count)
	w.Uint(h.inputs)
	return w
}

func readOutputHead(data []byte) (outputHead, error) {
	r := wire.NewReader(data)
	return outputHead{time.Duration(r.Int()), vnode.ID(r.Uint()), int(r.Int()), r.Uint(), r.Uint()}, r.Done()
}

// mark is how far a cell's output has come: its count, and a CRC-32C of all of it.
type mark struct {
	count uint64
	sum   uint32
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (m mark) after(p *payload) mark {
	var head [16]byte
	binary.LittleEndian.PutUint64(head[:], uint64(p.tag))
	binary.LittleEndian.PutUint64(head[8:], uint64(len(p.data)))
	return mark{m.count + 1, crc32.Update(crc32.Update(m.sum, castagnoli, head[:]), castagnoli, p.data)}
}

type marks map[vnode.ID]mark

func (m marks) write(w *wire.Writer) {
	w.Count(len(m))
	for _, from := range slices.Sorted(maps.Keys(m)) {
		w.Uint(uint64(from))
		w.Uint(m[from].count)
		w.Uint(uint64(m[from].sum))
	}
}

func readMarks(r *wire.Reader) marks {
	m := marks{}
	for range r.Count() {
		from := vnode.ID(r.Uint())
		m[from] = mark{r.Uint(), uint32(r.Uint())}
	}
	return m
}

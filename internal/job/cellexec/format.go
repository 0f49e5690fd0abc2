package cellexec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// The records of a checkpoint's file, in format 1. Users keep these files, so any
// change needs a new version in package checkpoint, and a reader for the old. That
// holds for the fields of package wire too, and for how digests and marks are summed.
//
// Records may come in any order, but inputs and outputs each keep theirs. Below, a
// field is an unsigned varint, unless it is marked as signed (zigzag), a float (8
// bytes), text (a length and the bytes) or with its size. Times are in nanoseconds.
const (
	// One for each cell. The body is described in record.go.
	recordCell checkpoint.Kind = iota + 1
	// One for each message that crossed the cut. The body is described in envelope.go.
	recordMail
	// One for each Send before the cut. The head has its time (signed), and the first
	// 16 bytes of the SHA-256 of: the count of its cells, each of them, its tag (signed)
	// and its data.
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

func (d *Driver) manifest(s *snapshot) (w wire.Writer) {
	w.Text(d.cfg.Spec.App.Name)
	w.Bytes(d.cfg.Spec.Params)
	w.Count(d.layout.Rows)
	w.Count(d.layout.Cols)
	w.Int(int64(s.clock))
	w.Uint(s.fed.inputs)
	s.heard.write(&w)
	for _, cost := range s.costs {
		w.Int(cost.Bytes)
		w.Float(cost.Work)
	}
	return w
}

func (d *Driver) readManifest(data []byte, s *snapshot) error {
	r := wire.NewReader(data)
	app, params, rows, cols := r.Text(), r.Bytes(), r.Uint(), r.Uint()
	switch {
	case r.Err() != nil:
		return r.Err()
	case app != d.cfg.Spec.App.Name:
		return d.otherInput(fmt.Sprintf("it is of the app %q", app))
	case !bytes.Equal(params, d.cfg.Spec.Params) || rows != uint64(d.layout.Rows) || cols != uint64(d.layout.Cols):
		return d.otherInput("its size or settings differ, or a later release of the app wrote it")
	}
	s.clock, s.fed.inputs, s.heard = time.Duration(r.Int()), r.Uint(), readMarks(r)
	for id := range s.costs {
		s.costs[id] = sane(cell.Cost{Bytes: r.Int(), Work: r.Float()})
	}
	return r.Done()
}

// offerStoredParams lets the app choose the parameters of the checkpoint to resume.
func (d *Driver) offerStoredParams() {
	spec := &d.cfg.Spec
	if d.cfg.Resume == nil || spec.AcceptParams == nil {
		return
	}
	// resume reads the manifest again, and reports any error.
	_ = eachRecord(d.cfg.Resume, recordManifest, func(head, _ []byte) error {
		r := wire.NewReader(head)
		if app, params := r.Text(), r.Bytes(); r.Err() == nil && app == spec.App.Name && spec.AcceptParams(params) {
			spec.Params = bytes.Clone(params)
		}
		return nil
	})
}

func (d *Driver) otherInput(how string) error {
	return fmt.Errorf("%w: the checkpoint %s is of another job or input (%s); give the input that it was made with, or another folder",
		cell.ErrResume, d.cfg.Resume.Name(), how)
}

// resume takes up the history in the checkpoint that the job goes on from.
func (d *Driver) resume() error {
	s := d.base
	var manifests, inputs uint64
	err := eachRecord(s.file, recordManifest, func(head, _ []byte) error {
		manifests++
		return d.readManifest(head, s)
	})
	if err == nil {
		err = eachRecord(s.file, recordInput, func(head, _ []byte) error {
			inputs++
			_, err := readInputHead(head)
			return errors.Join(err, d.input.digests.Append(head, nil))
		})
	}
	if err == nil {
		err = eachRecord(s.file, recordOutput, func(head, body []byte) error {
			_, err := readOutputHead(head)
			return errors.Join(err, d.output.backlog.Append(head, body))
		})
	}
	if err == nil && (manifests != 1 || inputs != s.fed.inputs) {
		err = wire.ErrMalformed
	}
	if err != nil && !errors.Is(err, cell.ErrResume) {
		return fmt.Errorf("read the checkpoint %s: %w", s.file.Name(), err)
	}
	d.input.toRepeat, d.output.seen, d.started = inputs, maps.Clone(s.heard), true
	return err
}

func eachRecord(f checkpoint.File, kind checkpoint.Kind, visit func(head, body []byte) error) error {
	for r := checkpoint.NewReader(f); ; {
		head, body, err := r.Next(kind)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(head, body)
		}
		if err != nil {
			return err
		}
	}
}

// inputHead stands for one input: the time at which it was sent, and the start
// of the SHA-256 of its destinations, tag and data.
type inputHead struct {
	clock  time.Duration
	digest [16]byte
}

func (h inputHead) encode() (w wire.Writer) {
	w.Int(int64(h.clock))
	return append(w, h.digest[:]...)
}

func readInputHead(data []byte) (h inputHead, err error) {
	r := wire.NewReader(data)
	h.clock = time.Duration(r.Int())
	copy(h.digest[:], r.Take(uint64(len(h.digest))))
	return h, r.Done()
}

// outputHead describes one output, which is the count-th of its cell and came
// after so many inputs.
type outputHead struct {
	clock         time.Duration
	from          vnode.ID
	tag           int
	count, inputs uint64
}

func (h outputHead) encode() (w wire.Writer) {
	w.Int(int64(h.clock))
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

package cellexec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// resident is a cell on this node, with all that moves with it. Its methods are
// the only callers of the cell's, and turn their panics into errors.
type resident struct {
	id vnode.ID
	// cell is nil until it is loaded. While inTask is set, it and sent belong to
	// a task.
	cell   cell.Cell
	sent   map[vnode.ID]uint32 // the next number for each destination
	inTask bool

	cost  cell.Cost
	tasks uint64
	lanes map[vnode.ID]*lane // by sender
	place
	// colour is the last cut that it has passed. due holds it until the next.
	colour uint32
	due    bool
	moving bool
}

func newResident(id vnode.ID) *resident {
	return &resident{id: id, sent: map[vnode.ID]uint32{}, lanes: map[vnode.ID]*lane{}, place: place{slot: slot{unranked}}}
}

// mail returns the letters that wait, in no order.
func (r *resident) mail() (letters []letter) {
	for _, ln := range r.lanes {
		letters = append(letters, ln.queue...)
		for _, l := range ln.early {
			letters = append(letters, l)
		}
	}
	return letters
}

func (r *resident) costNews() cellCost {
	return cellCost{ID: r.id, Tasks: r.tasks, Bytes: r.cost.Bytes, Work: r.cost.Work}
}

// blame, when deferred, names the cell in its error. Only the text is kept, or an
// app's own [cell.ErrMemory] would pass for the node's.
func blame(id vnode.ID, err *error) {
	if *err != nil {
		*err = fmt.Errorf("cell %d: %s", id, (*err).Error())
	}
}

// handle runs the handler, and returns the cell's cost after it.
func (r *resident) handle(out *outgoing, l letter) (cost cell.Cost, err error) {
	defer blame(r.id, &err)
	defer job.Catch(&err)
	if err := r.cell.Handle(out, l.message()); err != nil {
		return cost, err
	}
	if c, ok := r.cell.(cell.Coster); ok {
		return sane(c.Cost()), out.err
	}
	return r.cost, out.err
}

func (r *resident) priority(l letter) (rank int, err error) {
	p, ok := r.cell.(cell.Prioritizer)
	if !ok {
		return 0, nil
	}
	defer blame(r.id, &err)
	defer job.Catch(&err)
	return p.Priority(l.message()), nil
}

func (r *resident) close() (err error) {
	defer blame(r.id, &err)
	defer job.Catch(&err)
	if c, ok := r.cell.(io.Closer); ok {
		return c.Close()
	}
	return nil
}

// create makes the cell in its first state, and returns its first cost.
func (r *resident) create(l *layout) (cost cell.Cost, err error) {
	defer blame(r.id, &err)
	defer job.Catch(&err)
	r.cell = l.New(r.id)
	return l.firstCost(r.id), nil
}

// decode makes the cell from its encoding.
func (r *resident) decode(l *layout, state []byte) (err error) {
	defer blame(r.id, &err)
	defer job.Catch(&err)
	r.cell = l.New(r.id)
	if err := r.cell.UnmarshalBinary(state); err != nil {
		return fmt.Errorf("decode: %w", err)
	}
	return nil
}

// lengthUnknown stands in for the length of a cell's encoding until that is made.
// It is a word that an encoding is unlikely to have in the same place.
const lengthUnknown = 0x9e3779b97f4a7c15

// appendCell appends the cell's own encoding, behind its length.
func (r *resident) appendCell(b []byte) (_ []byte, err error) {
	defer blame(r.id, &err)
	defer job.Catch(&err)
	start := len(b) + 8
	if b, err = r.cell.AppendBinary(binary.LittleEndian.AppendUint64(b, lengthUnknown)); err != nil {
		return nil, fmt.Errorf("encode: %w", err)
	}
	if len(b) < start || binary.LittleEndian.Uint64(b[start-8:]) != lengthUnknown {
		return nil, errors.New("AppendBinary must append to the slice that it is given")
	}
	binary.LittleEndian.PutUint64(b[start-8:], uint64(len(b)-start))
	return b, nil
}

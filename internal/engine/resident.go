package engine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// resident is a cell on this node, with all that moves with it. Its methods are
// the only callers of the cell's, and turn their panics into errors.
type resident struct {
	id    vnode.ID
	cell  cell.Cell
	cost  cell.Cost
	tasks uint64
	sent  map[vnode.ID]uint32 // the next number for each destination
	lanes map[vnode.ID]*lane  // by sender
	place
}

func newResident(l *layout, id vnode.ID) (r *resident, err error) {
	defer blame(id, &err)
	defer catch(&err)
	return &resident{
		id: id, cell: l.New(id), cost: l.firstCost(id),
		sent: map[vnode.ID]uint32{}, lanes: map[vnode.ID]*lane{}, place: place{slot: slot{unranked}},
	}, nil
}

// blame, when deferred, names the cell in its error. Only the text is kept, or an
// app's own [vnode.ErrClosed] would pass for the end of the job's space.
func blame(id vnode.ID, err *error) {
	if *err != nil {
		*err = fmt.Errorf("cell %d: %s", id, (*err).Error())
	}
}

// handle runs the handler, and returns the cell's cost after it.
func (r *resident) handle(out *outgoing, l letter) (cost cell.Cost, err error) {
	defer blame(r.id, &err)
	defer catch(&err)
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
	defer catch(&err)
	return p.Priority(l.message()), nil
}

func (r *resident) close() (err error) {
	defer blame(r.id, &err)
	defer catch(&err)
	if c, ok := r.cell.(io.Closer); ok {
		return c.Close()
	}
	return nil
}

// writeCounters encodes what the engine keeps for the cell. Queued letters are not
// part of it: they follow as messages, so that cells can go on sharing them.
func (r *resident) writeCounters(w *wire.Writer) {
	w.Uint(uint64(r.id))
	w.Uint(r.tasks)
	w.Int(r.cost.Bytes)
	w.Float(r.cost.Work)
	w.Count(len(r.sent))
	for to, seq := range r.sent {
		w.Uint(uint64(packID(to)))
		w.Uint(uint64(seq))
	}
	w.Count(len(r.lanes))
	for from, ln := range r.lanes {
		w.Uint(uint64(packID(from)))
		w.Uint(uint64(ln.next))
	}
}

// lengthUnknown stands in for the length of a cell's encoding until that is made.
// It is a word that an encoding is unlikely to have in the same place.
const lengthUnknown = 0x9e3779b97f4a7c15

// appendCell appends the cell's own encoding, behind its length.
func (r *resident) appendCell(b []byte) (_ []byte, err error) {
	defer blame(r.id, &err)
	defer catch(&err)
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

// readResident is the inverse of writeCounters and appendCell.
func readResident(l *layout, in *wire.Reader) (*resident, error) {
	id := vnode.ID(in.Uint())
	if in.Err() != nil || !l.cells.Contains(id) {
		return nil, wire.ErrMalformed
	}
	r, err := newResident(l, id)
	if err != nil {
		return nil, err
	}
	r.tasks, r.cost = in.Uint(), sane(cell.Cost{Bytes: in.Int(), Work: in.Float()})
	for range in.Count() {
		to := unpackID(uint32(in.Uint()))
		r.sent[to] = uint32(in.Uint())
	}
	for range in.Count() {
		from := unpackID(uint32(in.Uint()))
		r.lanes[from] = &lane{next: uint32(in.Uint())}
	}
	state := in.Take(in.Word())
	if err = in.Err(); err == nil {
		err = r.decode(state)
	}
	if err != nil {
		_ = r.close() // the first error says more
		return nil, err
	}
	return r, nil
}

func (r *resident) decode(state []byte) (err error) {
	defer blame(r.id, &err)
	defer catch(&err)
	if err := r.cell.UnmarshalBinary(state); err != nil {
		return fmt.Errorf("decode: %w", err)
	}
	return nil
}

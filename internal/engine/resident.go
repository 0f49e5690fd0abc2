package engine

import (
	"encoding/binary"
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
		sent: map[vnode.ID]uint32{}, lanes: map[vnode.ID]*lane{}, place: place{index: notReady},
	}, nil
}

func blame(id vnode.ID, err *error) {
	if *err != nil {
		*err = fmt.Errorf("cell %d: %w", id, *err)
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

// appendCell appends the cell's own encoding, behind its length.
func (r *resident) appendCell(b []byte) (_ []byte, err error) {
	defer blame(r.id, &err)
	defer catch(&err)
	start := len(b) + 8
	if b, err = r.cell.AppendBinary(binary.LittleEndian.AppendUint64(b, 0)); err != nil {
		return nil, fmt.Errorf("encode: %w", err)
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

// outgoing collects a handler's sends. It is the handler's [cell.Context].
type outgoing struct {
	layout    *layout
	from      *resident
	envelopes []envelope
	err       error
}

func (o *outgoing) Send(to vnode.ID, tag int, data []byte) {
	switch {
	case len(data) <= maxData && (to == cell.Driver || o.layout.cells.Contains(to)):
		o.add(tag, data, []target{o.number(to)})
	case to == cell.Driver:
		o.refuse(o.layout.checkSend(vnode.Set{}, data))
	default:
		o.refuse(o.layout.checkSend(vnode.Of(to), data))
	}
}

func (o *outgoing) Multicast(to vnode.Set, tag int, data []byte) {
	if o.refuse(o.layout.checkSend(to, data)); o.err != nil || to.Empty() {
		return
	}
	targets := make([]target, 0, to.Len())
	for id := range to.All() {
		targets = append(targets, o.number(id))
	}
	o.add(tag, data, targets)
}

func (o *outgoing) refuse(err error) {
	if o.err == nil {
		o.err = err
	}
}

func (o *outgoing) number(to vnode.ID) target {
	seq := o.from.sent[to]
	o.from.sent[to] = seq + 1
	return target{to, seq}
}

func (o *outgoing) add(tag int, data []byte, targets []target) {
	o.envelopes = append(o.envelopes, envelope{&parcel{from: o.from.id, tag: tag, data: data}, targets})
}

package cellexec

import (
	"maps"
	"slices"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// A record is a cell as it moves, and as a checkpoint has it; see format.go. It has
// the ID, the count of its tasks, its cost's bytes (signed) and work (float), two
// lists, and the cell's own encoding behind its length (8 bytes). Each list is a count
// and then pairs of an ID and the next number: to each destination, and from each
// sender. The driver's ID is 2^32-1 there.
//
// Queued letters are no part of it: they go as envelopes, so that cells can go on
// sharing them.

// counters returns the record up to the cell's own encoding; see appendCell.
func (r *resident) counters() (w wire.Writer) {
	w.Uint(uint64(r.id))
	w.Uint(r.tasks)
	w.Int(r.cost.Bytes)
	w.Float(r.cost.Work)
	w.Count(len(r.sent))
	for _, to := range slices.Sorted(maps.Keys(r.sent)) {
		w.Uint(uint64(packID(to)))
		w.Uint(uint64(r.sent[to]))
	}
	w.Count(len(r.lanes))
	for _, from := range slices.Sorted(maps.Keys(r.lanes)) {
		w.Uint(uint64(packID(from)))
		w.Uint(uint64(r.lanes[from].next))
	}
	return w
}

func readCellID(l *layout, in *wire.Reader) vnode.ID {
	id := vnode.ID(in.Uint())
	if !l.cells.Contains(id) {
		in.Fail()
	}
	return id
}

// readRecord returns a resident that is yet to be loaded, and the cell's encoding.
func readRecord(l *layout, in *wire.Reader) (r *resident, state []byte, err error) {
	r = newResident(readCellID(l, in))
	r.tasks, r.cost = in.Uint(), sane(cell.Cost{Bytes: in.Int(), Work: in.Float()})
	for range in.Count() {
		to := unpackID(uint32(in.Uint()))
		r.sent[to] = uint32(in.Uint())
	}
	for range in.Count() {
		from := unpackID(uint32(in.Uint()))
		r.lanes[from] = &lane{next: uint32(in.Uint())}
	}
	state = in.Take(in.Word())
	return r, state, in.Err()
}

package cellexec

import (
	"bytes"
	"cmp"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// outgoing collects a handler's sends. It is the handler's [cell.Context].
type outgoing struct {
	layout    *layout
	from      *resident
	colour    uint32
	envelopes []envelope
	err       error // of the first send that was refused
}

func (o *outgoing) Send(to vnode.ID, tag int, data []byte) { o.Give(to, tag, clone(data)) }

func (o *outgoing) Multicast(to vnode.Set, tag int, data []byte) { o.GiveAll(to, tag, clone(data)) }

// clone copies data, unless it is going to be refused for its size.
func clone(data []byte) []byte {
	if len(data) > maxData {
		return data
	}
	return bytes.Clone(data)
}

func (o *outgoing) Give(to vnode.ID, tag int, data []byte) {
	if to != cell.Driver && !o.layout.cells.Contains(to) {
		o.err = cmp.Or(o.err, o.layout.noSuchCell(to))
		return
	}
	o.add(tag, data, []target{o.number(to)})
}

func (o *outgoing) GiveAll(to vnode.Set, tag int, data []byte) {
	if o.err = cmp.Or(o.err, o.layout.checkTargets(to)); o.err != nil || to.Empty() {
		return
	}
	targets := make([]target, 0, to.Len())
	for id := range to.All() {
		targets = append(targets, o.number(id))
	}
	o.add(tag, data, targets)
}

func (o *outgoing) number(to vnode.ID) target {
	seq := o.from.sent[to]
	o.from.sent[to] = seq + 1
	return target{to, seq}
}

func (o *outgoing) add(tag int, data []byte, targets []target) {
	o.err = cmp.Or(o.err, checkSize(data))
	o.envelopes = append(o.envelopes, envelope{&parcel{from: o.from.id, tag: tag, data: data, colour: o.colour}, targets})
}

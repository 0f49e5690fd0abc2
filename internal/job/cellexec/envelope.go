package cellexec

import (
	"cmp"
	"math"
	"slices"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// envelope is a message between cells as a space carries it: one payload for one or
// more targets, in ascending order. The space keeps the order between two processes,
// but cells change processes. So messages are numbered for each pair of cells, and the
// counters move with the cells.
type envelope struct {
	payload
	targets []target
}

// payload is the part of a message that is the same for all its targets.
type payload struct {
	from vnode.ID
	tag  int
	data []byte
	// owner is nil unless the data's memory may be used again. Whatever keeps the data then holds it.
	owner *buffer.Shared
	// colour is the last cut that the sender had passed; see [cut].
	colour uint32
	// refs counts the messages in this node's mailboxes that share the data, and so
	// also tells which those are. It is nil until the first is put there.
	refs *int32
}

// release ends this copy's use of the data.
func (p *payload) release() {
	p.owner.Release()
	p.data, p.owner = nil, nil
}

// target is one destination. seq may wrap around: it is only tested for equality.
type target struct {
	to  vnode.ID
	seq uint32
}

// sequences has a sender's next number for each destination.
type sequences struct{ table[struct{}] }

// next numbers a message for a destination.
func (s *sequences) next(to vnode.ID) target {
	pair := s.at(to)
	pair.next++
	return target{to, pair.next - 1}
}

// message is a payload for one target.
type message struct {
	payload
	target
	// arrival orders a node's messages, to break ties of priority.
	arrival uint64
}

// public clips the data, or cells that share it would append over each other.
func (m *message) public() cell.Message {
	return cell.Message{From: m.from, To: m.to, Tag: m.tag, Data: slices.Clip(m.data)}
}

func byArrival(a, b message) int { return cmp.Compare(a.arrival, b.arrival) }

// packID returns an ID as it is encoded. The driver's is 2^32-1.
func packID(id vnode.ID) uint32 { return uint32(min(id, math.MaxUint32)) }

func unpackID(v uint32) vnode.ID {
	if v == math.MaxUint32 {
		return cell.Driver
	}
	return vnode.ID(v)
}

func (e *envelope) size() int64 {
	return int64(len(e.data) + job.MessageOverhead + targetSize*len(e.targets))
}

// creditEach returns what one message with this payload takes of the input credit.
func (p *payload) creditEach() int64 {
	if p.from != cell.Driver {
		return 0
	}
	return int64(len(p.data)) + job.MessageOverhead
}

func (e *envelope) credit() int64 { return int64(len(e.targets)) * e.creditEach() }

func (e *envelope) packet(tag int) job.Packet {
	e.owner.Fill()
	e.owner.Hold()
	return job.Packet{To: setOf(e.targets, func(t target) vnode.ID { return t.to }), Tag: tag, Label: e.appendLabel(nil), Data: e.data}
}

// setOf returns the IDs of some items, as package delivery takes them.
func setOf[T any](items []T, id func(T) vnode.ID) interval.Set {
	var spans []interval.Span
	for _, item := range items {
		if next := uint64(id(item)); len(spans) > 0 && spans[len(spans)-1].Hi == next {
			spans[len(spans)-1].Hi++
		} else {
			spans = append(spans, interval.Span{Lo: next, Hi: next + 1})
		}
	}
	return interval.Collect(spans)
}

// appendLabel appends what travels beside the data, in varints: the sender plus one (0
// for the driver), the tag, the colour and the first target's number. That is all for a
// single target, whose ID the space knows. A multicast goes on with that ID, and for
// each further target its distance from the last and its number.
func (e *envelope) appendLabel(w wire.Writer) wire.Writer {
	w.Uint(uint64(packID(e.from) + 1))
	w.Int(int64(e.tag))
	w.Uint(uint64(e.colour))
	if w.Uint(uint64(e.targets[0].seq)); len(e.targets) > 1 {
		w.Uint(uint64(e.targets[0].to))
	}
	for i, t := range e.targets[1:] {
		w.Uint(uint64(t.to - e.targets[i].to))
		w.Uint(uint64(t.seq))
	}
	return w
}

// readLabel decodes a label into e, and returns the target that the space has delivered
// it to. The space delivers a multicast once for each target, one after the other. If e
// has that multicast already, it stays as it is, and again is set.
func (e *envelope) readLabel(label []byte, to vnode.ID) (t target, again bool, err error) {
	in := wire.NewReader(label)
	p := payload{from: unpackID(uint32(in.Uint()) - 1), tag: int(in.Int()), colour: uint32(in.Uint())}
	if t = (target{to, uint32(in.Uint())}); in.Len() == 0 {
		e.payload, e.targets = p, e.targets[:0]
		return t, false, in.Err()
	}
	if t.to = vnode.ID(in.Uint()); len(e.targets) > 0 && e.from == p.from && e.targets[0] == t {
		if t, found := e.find(to); found {
			return t, true, nil
		}
	}
	for e.payload, e.targets = p, append(e.targets[:0], t); in.Len() > 0 && in.Err() == nil; {
		t = target{t.to + vnode.ID(in.Uint()), uint32(in.Uint())}
		e.targets = append(e.targets, t)
	}
	t, found := e.find(to)
	if !found {
		in.Fail()
	}
	return t, false, in.Err()
}

func (e *envelope) find(to vnode.ID) (target, bool) {
	if i, found := slices.BinarySearchFunc(e.targets, to, func(t target, to vnode.ID) int { return cmp.Compare(t.to, to) }); found {
		return e.targets[i], true
	}
	return target{}, false
}

// bundle puts messages back into envelopes. Those that share their data travel as
// one multicast, and so share it again where they arrive.
func bundle(messages []message) (envelopes []envelope) {
	slices.SortFunc(messages, byArrival)
	index := map[*int32]int{}
	for _, m := range messages {
		i, ok := index[m.refs]
		if !ok {
			i, index[m.refs] = len(envelopes), len(envelopes)
			envelopes = append(envelopes, envelope{payload: m.payload})
		}
		envelopes[i].targets = append(envelopes[i].targets, m.target)
	}
	for _, e := range envelopes {
		slices.SortFunc(e.targets, func(a, b target) int { return cmp.Compare(a.to, b.to) })
	}
	return envelopes
}

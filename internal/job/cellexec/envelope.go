package cellexec

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// envelope is a message between cells as a space carries it: one payload for one or
// more targets. The space keeps the order between two processes, but cells change
// processes. So messages are numbered for each pair of cells, and the counters move
// with the cells.
//
// The data travels uncopied, with a label of little-endian words: for each target
// in ascending order, its cell (4 bytes) and number (4); then the tag (8), the
// sending cell (4), the colour (4) and the count of targets (4). A checkpoint has
// the label behind the data, so a change here is a change of their format.
type envelope struct {
	*payload
	targets []target
}

// payload is the part of a message that its targets on one node share.
type payload struct {
	from vnode.ID
	tag  int
	data []byte
	// colour is the last cut that the sender had passed; see [cut].
	colour uint32
	// refs counts the messages in this node's mailboxes that have this payload.
	refs int
}

// target is one destination. seq may wrap around: it is only tested for equality.
type target struct {
	to  vnode.ID
	seq uint32
}

func targetsOf(ids vnode.Set) []target {
	targets := make([]target, 0, ids.Len())
	for id := range ids.All() {
		targets = append(targets, target{to: id})
	}
	return targets
}

// sequences has a sender's next number for each destination.
type sequences map[vnode.ID]uint32

func (s sequences) number(targets []target) []target {
	for i, t := range targets {
		targets[i].seq = s[t.to]
		s[t.to]++
	}
	return targets
}

// message is a payload for one target.
type message struct {
	*payload
	target
	// arrival orders a node's messages, to break ties of priority.
	arrival uint64
}

// public clips the data, or cells that share it would append over each other.
func (m message) public() cell.Message {
	return cell.Message{From: m.from, To: m.to, Tag: m.tag, Data: slices.Clip(m.data)}
}

func byArrival(a, b message) int { return cmp.Compare(a.arrival, b.arrival) }

const (
	targetSize = 8
	footerSize = 20
	// maxData leaves room for the longest list of targets.
	maxData = vnode.MaxMessage - footerSize - targetSize*cell.MaxCells
)

// packID returns an ID as it is encoded. The driver's is 2^32-1.
func packID(id vnode.ID) uint32 { return uint32(min(id, math.MaxUint32)) }

func unpackID(v uint32) vnode.ID {
	if v == math.MaxUint32 {
		return cell.Driver
	}
	return vnode.ID(v)
}

func (e envelope) size() int64 {
	return int64(len(e.data) + job.MessageOverhead + targetSize*len(e.targets))
}

// creditEach returns what one message with this payload takes of the input credit.
func (p *payload) creditEach() int64 {
	if p.from != cell.Driver {
		return 0
	}
	return int64(len(p.data)) + job.MessageOverhead
}

func (e envelope) credit() int64 { return int64(len(e.targets)) * e.creditEach() }

func (e envelope) packet(tag int) job.Packet {
	return job.Packet{To: setOf(e.targets, func(t target) vnode.ID { return t.to }), Tag: tag, Label: e.label(), Data: e.data}
}

// setOf returns the IDs of some items, as package delivery takes them.
func setOf[T any](items []T, id func(T) vnode.ID) interval.Set {
	spans := make([]interval.Span, len(items))
	for i, item := range items {
		spans[i] = interval.Span{Lo: uint64(id(item)), Hi: uint64(id(item)) + 1}
	}
	return interval.Collect(spans)
}

func (e envelope) label() []byte { return e.withLabel(nil) }

// encode returns the envelope as a checkpoint has it.
func (e envelope) encode() []byte { return e.withLabel(e.data) }

func (e envelope) withLabel(data []byte) []byte {
	le := binary.LittleEndian
	b := append(make([]byte, 0, len(data)+targetSize*len(e.targets)+footerSize), data...)
	for _, t := range e.targets {
		b = le.AppendUint32(le.AppendUint32(b, packID(t.to)), t.seq)
	}
	b = le.AppendUint64(b, uint64(e.tag))
	b = le.AppendUint32(le.AppendUint32(b, packID(e.from)), e.colour)
	return le.AppendUint32(b, uint32(len(e.targets)))
}

// encodedTargets is the start of a label.
type encodedTargets []byte

func (a encodedTargets) count() int { return len(a) / targetSize }

func (a encodedTargets) at(i int) target {
	le := binary.LittleEndian
	return target{unpackID(le.Uint32(a[i*targetSize:])), le.Uint32(a[i*targetSize+4:])}
}

// readLabel decodes the label at the end of b, without a copy. The payload's data is
// what comes before it.
func readLabel(b []byte) (payload, encodedTargets, error) {
	le := binary.LittleEndian
	if len(b) < footerSize {
		return payload{}, nil, wire.ErrMalformed
	}
	b, footer := b[:len(b)-footerSize], b[len(b)-footerSize:]
	count := le.Uint32(footer[16:])
	if count == 0 || uint64(count) > uint64(len(b)/targetSize) {
		return payload{}, nil, wire.ErrMalformed
	}
	end := len(b) - int(count)*targetSize
	p := payload{tag: int(le.Uint64(footer)), from: unpackID(le.Uint32(footer[8:])), colour: le.Uint32(footer[12:]), data: b[:end:end]}
	return p, b[end:], nil
}

// openEnvelope decodes a message of the space, for its target.
func openEnvelope(msg delivery.Delivery) (payload, target, error) {
	p, all, err := readLabel(msg.Label)
	i, found := sort.Find(all.count(), func(i int) int { return cmp.Compare(vnode.ID(msg.To), all.at(i).to) })
	if !found {
		return payload{}, target{}, cmp.Or(err, wire.ErrMalformed)
	}
	p.data = slices.Clip(msg.Data)
	return p, all.at(i), nil
}

// readEnvelope is the inverse of encode, for targets that are cells. It gives the
// envelope the colour with which it is sent again.
func readEnvelope(l *layout, b []byte, colour uint32) (envelope, error) {
	p, all, err := readLabel(b)
	p.colour = colour
	e := envelope{&p, make([]target, all.count())}
	for i := range e.targets {
		if e.targets[i] = all.at(i); l.lacks(e.targets[i].to) || i > 0 && e.targets[i].to <= e.targets[i-1].to {
			return envelope{}, wire.ErrMalformed
		}
	}
	return e, err
}

// bundle puts messages back into envelopes. Those that share a payload travel as
// one multicast, and so share it again where they arrive.
func bundle(messages []message) (envelopes []envelope) {
	slices.SortFunc(messages, byArrival)
	index := map[*payload]int{}
	for _, m := range messages {
		i, ok := index[m.payload]
		if !ok {
			i, index[m.payload] = len(envelopes), len(envelopes)
			envelopes = append(envelopes, envelope{payload: m.payload})
		}
		envelopes[i].targets = append(envelopes[i].targets, m.target)
	}
	for _, e := range envelopes {
		slices.SortFunc(e.targets, func(a, b target) int { return cmp.Compare(a.to, b.to) })
	}
	return envelopes
}

// reorderQueue puts the messages from one sender to one receiver back in order.
type reorderQueue struct {
	next     uint32    // the number of the message to be handled next
	queue    []message // from next on, without a gap
	early    map[uint32]message
	heapSlot // among the non-empty queues of its cell
}

func (q *reorderQueue) add(m message) {
	if m.seq != q.next+uint32(len(q.queue)) {
		if q.early == nil {
			q.early = map[uint32]message{}
		}
		q.early[m.seq] = m
		return
	}
	for ok := true; ok; m, ok = q.early[m.seq+1] {
		q.queue = append(q.queue, m)
		delete(q.early, m.seq)
	}
}

func (q *reorderQueue) pop() message {
	q.next++
	return job.Dequeue(&q.queue)
}

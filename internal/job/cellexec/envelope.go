package cellexec

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// envelope is a message between cells as a space carries it. The space keeps
// the order of each process, but cells change processes. So messages are
// numbered for each pair of cells, and the counters move with them.
//
// The data travels uncopied, with a label of little-endian words: for each target
// in ascending order, its cell (4 bytes) and number (4); then the tag (8), the
// sending cell (4), the colour (4) and the count of targets (4). A checkpoint has
// the label behind the data, so a change here is a change of their format.
type envelope struct {
	*parcel
	targets []target
}

// parcel is the part of a message that its targets on one node share.
type parcel struct {
	from vnode.ID
	tag  int
	data []byte
	// colour is the last cut that the sender had passed; see cut.go.
	colour uint32
	// refs counts the letters in this node's mailboxes.
	refs int
}

// target is one destination. seq may wrap around: it is only tested for equality.
type target struct {
	to  vnode.ID
	seq uint32
}

const (
	targetSize = 8
	footerSize = 20
	// maxData leaves room for the longest list of targets.
	maxData = vnode.MaxMessage - footerSize - targetSize*cell.MaxCells
	// letterSize is about what a queued message takes beside its data.
	letterSize = 96
)

func packID(id vnode.ID) uint32 {
	if id == cell.Driver {
		return math.MaxUint32
	}
	return uint32(id)
}

func unpackID(v uint32) vnode.ID {
	if v == math.MaxUint32 {
		return cell.Driver
	}
	return vnode.ID(v)
}

func (e envelope) size() int64 { return int64(len(e.data) + letterSize + targetSize*len(e.targets)) }

// credit returns what the envelope takes of the input credit.
func (e envelope) credit() int64 {
	if e.from != cell.Driver {
		return 0
	}
	return int64(len(e.targets)) * inputCost(e.data)
}

func (e envelope) destinations() interval.Set {
	spans := make([]interval.Span, len(e.targets))
	for i, t := range e.targets {
		spans[i] = interval.Span{Lo: uint64(t.to), Hi: uint64(t.to) + 1}
	}
	return interval.Collect(spans)
}

func (e envelope) label() []byte {
	return e.appendLabel(make([]byte, 0, targetSize*len(e.targets)+footerSize))
}

func (e envelope) appendLabel(b []byte) []byte {
	le := binary.LittleEndian
	for _, t := range e.targets {
		b = le.AppendUint32(le.AppendUint32(b, packID(t.to)), t.seq)
	}
	b = le.AppendUint64(b, uint64(e.tag))
	b = le.AppendUint32(le.AppendUint32(b, packID(e.from)), e.colour)
	return le.AppendUint32(b, uint32(len(e.targets)))
}

// encode returns the envelope as a checkpoint has it.
func (e envelope) encode() []byte {
	return e.appendLabel(append(make([]byte, 0, len(e.data)+targetSize*len(e.targets)+footerSize), e.data...))
}

// addresses is the encoded targets of an envelope.
type addresses []byte

func (a addresses) count() int { return len(a) / targetSize }

func (a addresses) at(i int) target {
	le := binary.LittleEndian
	return target{unpackID(le.Uint32(a[i*targetSize:])), le.Uint32(a[i*targetSize+4:])}
}

// readLabel decodes the label at the end of b, without a copy. The parcel's data is
// what comes before it.
func readLabel(b []byte) (parcel, addresses, error) {
	le := binary.LittleEndian
	if len(b) < footerSize {
		return parcel{}, nil, wire.ErrMalformed
	}
	b, footer := b[:len(b)-footerSize], b[len(b)-footerSize:]
	count := le.Uint32(footer[16:])
	if count == 0 || uint64(count) > uint64(len(b)/targetSize) {
		return parcel{}, nil, wire.ErrMalformed
	}
	end := len(b) - int(count)*targetSize
	p := parcel{tag: int(le.Uint64(footer)), from: unpackID(le.Uint32(footer[8:])), colour: le.Uint32(footer[12:]), data: b[:end:end]}
	return p, b[end:], nil
}

// openEnvelope decodes a message of the space, for its target.
func openEnvelope(msg delivery.Delivery) (parcel, target, error) {
	p, all, err := readLabel(msg.Label)
	i, found := sort.Find(all.count(), func(i int) int { return cmp.Compare(vnode.ID(msg.To), all.at(i).to) })
	if !found {
		return parcel{}, target{}, cmp.Or(err, wire.ErrMalformed)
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
		if e.targets[i] = all.at(i); !l.cells.Contains(e.targets[i].to) || i > 0 && e.targets[i].to <= e.targets[i-1].to {
			return envelope{}, wire.ErrMalformed
		}
	}
	return e, err
}

// bundle puts letters back into envelopes. Those that share a parcel travel as
// one multicast, and so share it again where they arrive.
func bundle(letters []letter) (envelopes []envelope) {
	slices.SortFunc(letters, func(a, b letter) int { return cmp.Compare(a.arrival, b.arrival) })
	index := map[*parcel]int{}
	for _, l := range letters {
		i, ok := index[l.parcel]
		if !ok {
			i, index[l.parcel] = len(envelopes), len(envelopes)
			envelopes = append(envelopes, envelope{parcel: l.parcel})
		}
		envelopes[i].targets = append(envelopes[i].targets, l.target)
	}
	for _, e := range envelopes {
		slices.SortFunc(e.targets, func(a, b target) int { return cmp.Compare(a.to, b.to) })
	}
	return envelopes
}

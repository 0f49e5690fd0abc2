package engine

import (
	"cmp"
	"encoding/binary"
	"math"
	"sort"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// envelope is a message between cells as a space carries it. The space keeps
// the order of each process, but cells change processes. So messages are
// numbered for each pair of cells, and the counters move with them.
//
// The data comes first, to keep its alignment. Behind it follow little-endian
// words: for each target in ascending order, its cell (4 bytes) and number (4);
// then the tag (8), the sending cell (4) and the count of targets (4).
type envelope struct {
	*parcel
	targets []target
}

// parcel is the part of a message that its targets on one node share.
type parcel struct {
	from vnode.ID
	tag  int
	data []byte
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
	footerSize = 16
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

func (e envelope) destinations() vnode.Set {
	ids := make([]vnode.ID, len(e.targets))
	for i, t := range e.targets {
		ids[i] = t.to
	}
	return vnode.Of(ids...)
}

func (e envelope) appendTo(b []byte) []byte {
	le := binary.LittleEndian
	if need := len(b) + len(e.data) + targetSize*len(e.targets) + footerSize; cap(b) < need {
		b = append(make([]byte, 0, need), b...)
	}
	b = append(b, e.data...)
	for _, t := range e.targets {
		b = le.AppendUint32(le.AppendUint32(b, packID(t.to)), t.seq)
	}
	b = le.AppendUint64(b, uint64(e.tag))
	return le.AppendUint32(le.AppendUint32(b, packID(e.from)), uint32(len(e.targets)))
}

// openEnvelope decodes b, without a copy, for the target to.
func openEnvelope(b []byte, to vnode.ID) (parcel, target, error) {
	le := binary.LittleEndian
	if len(b) < footerSize {
		return parcel{}, target{}, wire.ErrMalformed
	}
	b, footer := b[:len(b)-footerSize], b[len(b)-footerSize:]
	count := le.Uint32(footer[12:])
	if uint64(count) > uint64(len(b)/targetSize) {
		return parcel{}, target{}, wire.ErrMalformed
	}
	end := len(b) - int(count)*targetSize
	targets := b[end:]
	i, found := sort.Find(int(count), func(i int) int {
		return cmp.Compare(packID(to), le.Uint32(targets[i*targetSize:]))
	})
	if !found {
		return parcel{}, target{}, wire.ErrMalformed
	}
	p := parcel{from: unpackID(le.Uint32(footer[8:])), tag: int(le.Uint64(footer)), data: b[:end:end]}
	return p, target{to, le.Uint32(targets[i*targetSize+4:])}, nil
}

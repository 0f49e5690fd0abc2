package collective

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/vnode"
)

// format numbers the encodings of packets and of a member's calls, and the shape of the
// trees. Checkpoints hold all three, so a change takes a new number.
//
// A job keeps the format that it began with, since its calls are under way on those trees.
// Format 1 has only the binomial tree, and only the first four ways.
const format = 2

func errFormat(other byte) error {
	return fmt.Errorf("collective: the job has format %d, and this release has %d", other, format)
}

// kind is which collective a call is.
type kind byte

const (
	barrier kind = iota
	reduce
	allReduce
	gather
	allToAll
	// manyValues goes ahead of a reduction that is too large for the grid's tree. It has no result.
	manyValues
)

func (k kind) String() string {
	return [...]string{"Barrier", "Reduce", "AllReduce", "Gather", "AllToAll", "a reduction of many values"}[k]
}

func (k kind) reduces() bool { return k == reduce || k == allReduce }

// way is the direction in which a packet travels.
type way byte

const (
	up        way = iota // to the parent, or the next of an all-to-all
	direct               // a large part of an all-to-all
	down                 // a result for a whole subtree
	result               // a result for the root alone
	announced            // a result that rank 0 multicasts
	promised             // stands in for a result among the multicasts, while that comes as bulk
	bulk                 // the data of a promised result, for a whole subtree
)

// packet is a message between members. It needs no number for its round, as a
// member sends those of a group and tag in order.
type packet struct {
	way   way
	kind  kind
	root  vnode.ID
	tag   int
	group []byte // as vnode.Set encodes it
	data  []byte
}

// packetHeadBytes keeps the data aligned.
const packetHeadBytes = 24

var errPacket = errors.New("collective: the tag -2^31 is not for the app's own messages")

func appendPacket(b []byte, format byte, w way, c *call, key seriesKey, data []byte) []byte {
	b = append(slices.Grow(b, packetHeadBytes+len(data)+len(key.Group)), format, byte(w), byte(c.Kind), 0)
	b = binary.LittleEndian.AppendUint32(b, uint32(len(key.Group)))
	b = binary.LittleEndian.AppendUint64(b, uint64(c.Root))
	b = binary.LittleEndian.AppendUint64(b, uint64(key.Tag))
	return append(append(b, data...), key.Group...)
}

// decode sets p to a packet that shares b's memory.
func (p *packet) decode(b []byte) error {
	switch {
	case len(b) < packetHeadBytes || b[0] == 0:
		return errPacket
	case b[0] > format:
		return errFormat(b[0])
	}
	p.way, p.kind = way(b[1]), kind(b[2])
	p.root, p.tag = vnode.ID(binary.LittleEndian.Uint64(b[8:])), int(binary.LittleEndian.Uint64(b[16:]))
	groupBytes := binary.LittleEndian.Uint32(b[4:])
	if p.way > bulk || p.kind > manyValues || uint64(groupBytes) > uint64(len(b)-packetHeadBytes) {
		return errPacket
	}
	end := len(b) - int(groupBytes)
	p.data, p.group = b[packetHeadBytes:end:end], b[end:]
	return nil
}

func appendPart(b, part []byte) []byte {
	return append(binary.AppendUvarint(b, uint64(len(part))), part...)
}

func cutPart(b []byte) (part, rest []byte) {
	size, n := binary.Uvarint(b)
	if n <= 0 || size > uint64(len(b)-n) {
		panic("collective.Parts: the data is not the result of Gather or AllToAll")
	}
	end := n + int(size)
	return b[n:end:end], b[end:]
}

package collective

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/phx-grid/phx/vnode"
)

// format numbers the encodings of packets and of a member's calls, and the shape of the
// trees. Checkpoints hold all three, so a change takes a new number.
const format = 1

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
)

func (k kind) String() string {
	return [...]string{"Barrier", "Reduce", "AllReduce", "Gather", "AllToAll"}[k]
}

// way is the direction in which a packet travels.
type way byte

const (
	up     way = iota // to the parent, or the next of an all-to-all
	direct            // a large part of an all-to-all
	down              // a result for a whole subtree
	result            // a result for the root alone
)

// packet is a message between members. It needs no number for its round, as a
// member sends those of a group and tag in order.
type packet struct {
	way   way
	kind  kind
	root  vnode.ID
	tag   int
	group vnode.Set
	data  []byte
}

// packetHeadBytes keeps the data aligned.
const packetHeadBytes = 24

var errPacket = errors.New("collective: the tag -2^31 is not for the app's own messages")

func (n packet) encode() []byte {
	group, _ := n.group.MarshalBinary() // it never fails
	b := append(make([]byte, 0, packetHeadBytes+len(n.data)+len(group)), format, byte(n.way), byte(n.kind), 0)
	b = binary.LittleEndian.AppendUint32(b, uint32(len(group)))
	b = binary.LittleEndian.AppendUint64(b, uint64(n.root))
	b = binary.LittleEndian.AppendUint64(b, uint64(n.tag))
	return append(append(b, n.data...), group...)
}

func decodePacket(b []byte) (packet, error) {
	switch {
	case len(b) < packetHeadBytes || b[0] == 0:
		return packet{}, errPacket
	case b[0] != format:
		return packet{}, errFormat(b[0])
	}
	n := packet{
		way: way(b[1]), kind: kind(b[2]),
		root: vnode.ID(binary.LittleEndian.Uint64(b[8:])), tag: int(binary.LittleEndian.Uint64(b[16:])),
	}
	end := len(b) - int(binary.LittleEndian.Uint32(b[4:]))
	if n.way > result || n.kind > allToAll || end < packetHeadBytes || n.group.UnmarshalBinary(b[end:]) != nil {
		return packet{}, errPacket
	}
	n.data = b[packetHeadBytes:end:end]
	return n, nil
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

package collective

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/phx-grid/phx/vnode"
)

// format numbers the encodings of notes and of a member's calls, and the shape of the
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

// way is what a note is for.
type way byte

const (
	up     way = iota // to the parent, or the next of an all-to-all
	direct            // a large part of an all-to-all
	down              // a result for a whole subtree
	result            // a result for the root alone
)

// note is a message between members. It needs no number for its round, as a
// member sends those of a group and tag in order.
type note struct {
	way   way
	kind  kind
	root  vnode.ID
	tag   int
	group vnode.Set
	data  []byte
}

// noteHeadBytes keeps the data aligned.
const noteHeadBytes = 24

var errNote = errors.New("collective: the tag -2^31 is not for the app's own messages")

func (n note) encode() []byte {
	group, _ := n.group.MarshalBinary() // it never fails
	b := append(make([]byte, 0, noteHeadBytes+len(n.data)+len(group)), format, byte(n.way), byte(n.kind), 0)
	b = binary.LittleEndian.AppendUint32(b, uint32(len(group)))
	b = binary.LittleEndian.AppendUint64(b, uint64(n.root))
	b = binary.LittleEndian.AppendUint64(b, uint64(n.tag))
	return append(append(b, n.data...), group...)
}

func decodeNote(b []byte) (note, error) {
	switch {
	case len(b) < noteHeadBytes || b[0] == 0:
		return note{}, errNote
	case b[0] != format:
		return note{}, errFormat(b[0])
	}
	n := note{
		way: way(b[1]), kind: kind(b[2]),
		root: vnode.ID(binary.LittleEndian.Uint64(b[8:])), tag: int(binary.LittleEndian.Uint64(b[16:])),
	}
	end := len(b) - int(binary.LittleEndian.Uint32(b[4:]))
	if n.way > result || n.kind > allToAll || end < noteHeadBytes || n.group.UnmarshalBinary(b[end:]) != nil {
		return note{}, errNote
	}
	n.data = b[noteHeadBytes:end:end]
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

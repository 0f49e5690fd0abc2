package collective

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"math"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/internal/wrap"
)

// member is an app's cell, with its part in the collectives that are under way.
type member struct {
	wrap.Cell
	id         vnode.ID
	reductions reductions
	open       map[seriesKey]*series
}

// The fields of the types below are exported for gob, and their names are in checkpoints.

// seriesKey names the calls that the members of a group make with one tag.
type seriesKey struct {
	Group string
	Tag   int
}

// series is a member's unfinished calls for one group and tag.
type series struct {
	Calls []call
	// Notes has the packets that wait for their call, in the order sent.
	Notes map[source][][]byte
}

type source struct {
	From vnode.ID
	Way  way
}

type call struct {
	Kind kind
	Root vnode.ID
	// Step is the number of other members whose packets have been received.
	Step int
	Data []byte
	// Slots belongs to an all-to-all.
	Slots [][]byte
}

// handlerContext is the Context of an app's handler.
type handlerContext struct {
	cell.Context
	member *member
	err    error // of the first call that failed
}

func (h *handlerContext) Give(to vnode.ID, tag int, data []byte) { cell.Give(h.Context, to, tag, data) }

func (h *handlerContext) GiveAll(to vnode.Set, tag int, data []byte) {
	cell.GiveAll(h.Context, to, tag, data)
}

func (m *member) Handle(ctx cell.Context, msg cell.Message) error {
	if msg.Tag != tagProtocol {
		h := &handlerContext{Context: ctx, member: m}
		return cmp.Or(m.Cell.Handle(h, msg), h.err)
	}
	n, err := decodePacket(msg.Data)
	if err != nil {
		return err
	}
	t := m.place(ctx, n.group, n.tag)
	switch n.way {
	case down:
		t.passDown(msg.Data, n.data)
	case result:
		cell.Give(ctx, m.id, n.tag, n.data)
	case up, direct:
		s, from := t.series(), source{msg.From, n.way}
		s.Notes[from] = append(s.Notes[from], msg.Data)
		return t.advance()
	}
	return nil
}

func (m *member) begin(ctx cell.Context, group vnode.Set, tag int, c call) error {
	switch {
	case !group.Contains(m.id):
		return fmt.Errorf("%v with tag %d: the cell is not in the group %v", c.Kind, tag, group)
	case (c.Kind == reduce || c.Kind == gather) && !group.Contains(c.Root):
		return fmt.Errorf("%v with tag %d: the root %d is not in the group %v", c.Kind, tag, c.Root, group)
	}
	t := m.place(ctx, group, tag)
	if c.Kind == allToAll {
		c.Slots = t.fillSlots(c.Slots)
	}
	s := t.series()
	s.Calls = append(s.Calls, c)
	return t.advance()
}

// Priority puts packets first: they take no time, and other cells wait for them.
func (m *member) Priority(msg cell.Message) int {
	if msg.Tag == tagProtocol {
		return math.MinInt
	}
	return m.Cell.Priority(msg)
}

// AppendBinary writes the app's encoding, the open series if there are any, the
// length of those in 4 bytes, and the format.
func (m *member) AppendBinary(b []byte) ([]byte, error) {
	b, err := m.Cell.AppendBinary(b)
	buf := bytes.NewBuffer(b)
	if err == nil && len(m.open) > 0 {
		err = gob.NewEncoder(buf).Encode(m.open)
	}
	return append(binary.LittleEndian.AppendUint32(buf.Bytes(), uint32(buf.Len()-len(b))), format), err
}

func (m *member) UnmarshalBinary(b []byte) error {
	end := len(b) - 5
	if end < 0 || uint64(binary.LittleEndian.Uint32(b[end:])) > uint64(end) {
		return errors.New("collective: the cell was encoded without this package")
	}
	if b[len(b)-1] != format {
		return errFormat(b[len(b)-1])
	}
	start := end - int(binary.LittleEndian.Uint32(b[end:]))
	if start < end {
		if err := gob.NewDecoder(bytes.NewReader(b[start:end])).Decode(&m.open); err != nil {
			return fmt.Errorf("collective: %w", err)
		}
	}
	return m.Cell.UnmarshalBinary(b[:start:start])
}

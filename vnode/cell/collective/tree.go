package collective

import (
	"fmt"
	"slices"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// tree is a member's place in a group, for the length of a handler.
//
// A rank's parent is the rank without its lowest set bit, and its children add a
// lower bit to it. So each subtree is a run of ranks: data is combined from left to
// right, and as neighbouring cells share nodes, most edges cross no link.
type tree struct {
	*member
	ctx        cell.Context
	group      vnode.Set
	key        seriesKey
	rank, size int
}

func (m *member) place(ctx cell.Context, group vnode.Set, tag int) tree {
	encoded, _ := group.MarshalBinary() // it never fails
	return tree{
		member: m, ctx: ctx, group: group, key: seriesKey{string(encoded), tag},
		rank: int(group.Intersect(vnode.Range(0, m.id)).Len()), size: int(group.Len()),
	}
}

// nth returns the ID that has a rank.
func nth(group vnode.Set, rank int) vnode.ID {
	left := vnode.ID(rank)
	for lo, hi := range group.Ranges() {
		if left < hi-lo {
			return lo + left
		}
		left -= hi - lo
	}
	panic("collective: a rank beyond the group")
}

// children returns their ranks, the lowest first.
func (t tree) children() (ranks []int) {
	for bit := 1; t.rank&bit == 0 && t.rank+bit < t.size; bit <<= 1 {
		ranks = append(ranks, t.rank+bit)
	}
	return ranks
}

func (t tree) series() *series {
	if t.open == nil {
		t.open = map[seriesKey]*series{}
	}
	if t.open[t.key] == nil {
		t.open[t.key] = &series{}
	}
	s := t.open[t.key]
	if s.Notes == nil {
		s.Notes = map[source][][]byte{}
	}
	return s
}

// advance takes the member's calls as far as the packets allow, the oldest first.
func (t tree) advance() error {
	s := t.series()
	for ; len(s.Calls) > 0; s.Calls = s.Calls[1:] {
		c, step := &s.Calls[0], t.combine
		if c.Kind == allToAll {
			step = t.exchange
		}
		if done, err := step(c); err != nil {
			return fmt.Errorf("%v with tag %d: %w", c.Kind, t.key.Tag, err)
		} else if !done {
			return nil
		}
	}
	if len(s.Notes) == 0 {
		delete(t.open, t.key)
	}
	return nil
}

// receive takes the next packet of a rank, which must be of the same call.
func (t tree) receive(c *call, rank int, w way) (data []byte, received bool, err error) {
	packets, from := t.series().Notes, source{nth(t.group, rank), w}
	if len(packets[from]) == 0 {
		return nil, false, nil
	}
	n, err := decodePacket(packets[from][0])
	if packets[from] = packets[from][1:]; len(packets[from]) == 0 {
		delete(packets, from)
	}
	switch {
	case err != nil:
	case n.kind != c.Kind:
		err = fmt.Errorf("cell %d called %v in its place", from.From, n.kind)
	case n.root != c.Root:
		err = fmt.Errorf("cell %d gave the root %d, and this one %d", from.From, n.root, c.Root)
	}
	return n.data, err == nil, err
}

func (t tree) packet(c *call, w way, data []byte) []byte {
	return packet{way: w, kind: c.Kind, root: c.Root, tag: t.key.Tag, group: t.group, data: data}.encode()
}

// combine adds the children's data to the call's, and then passes it on.
func (t tree) combine(c *call) (done bool, err error) {
	for children := t.children(); c.Step < len(children); c.Step++ {
		data, received, err := t.receive(c, children[c.Step], up)
		if !received {
			return false, err
		}
		if c.Kind == barrier || c.Kind == gather {
			c.Data = append(c.Data, data...)
		} else if c.Data, err = t.reductions[t.key.Tag].op(c.Data, data); err != nil {
			return false, err
		}
	}
	switch {
	case t.rank > 0:
		cell.Give(t.ctx, nth(t.group, t.rank&(t.rank-1)), tagProtocol, t.packet(c, up, c.Data))
	case c.Kind == reduce || c.Kind == gather:
		cell.Give(t.ctx, c.Root, tagProtocol, t.packet(c, result, c.Data))
	default:
		t.passDown(t.packet(c, down, c.Data), c.Data)
	}
	return true, nil
}

// passDown gives the children a packet, and the app the data in it.
func (t tree) passDown(encoded, data []byte) {
	for _, child := range slices.Backward(t.children()) { // the largest subtree has the longest way
		cell.Give(t.ctx, nth(t.group, child), tagProtocol, encoded)
	}
	cell.Give(t.ctx, t.id, t.key.Tag, data)
}

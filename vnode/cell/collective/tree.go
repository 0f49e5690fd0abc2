package collective

import (
	"slices"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/internal/binomial"
)

// A group has two trees over its ranks, which count its IDs from the lowest. Both have
// rank 0 at the top, and neither depends on where the cells are.
//
// The binomial tree gives the order in which data is combined; see package binomial.
//
// But a node has a block of the grid, which cuts many such runs. So packets travel along the
// grid's tree where they can. It halves the grid as the placement does, and so a node's
// cells tend to be one subtree, which has one edge to the others. What cannot be combined
// yet in the binomial order travels on side by side; see partials.go.

const (
	// maxGridMembers bounds the groups whose calls go up the grid's tree, and whose results
	// are multicast. Both give rank 0 work in proportion to the group's size.
	maxGridMembers = 4096
	// maxGridBytes bounds the values of all members together, in a reduction up the grid's tree.
	maxGridBytes = 64 << 10
	// maxMulticastBytes bounds a result of which rank 0's node sends a copy to every other.
	maxMulticastBytes = 1 << 10
)

// place is a member's place in a tree.
type place struct {
	parent   vnode.ID
	children []vnode.ID // the smallest subtree first
}

func (s *series) findPlaces() {
	s.rank, s.size = int(s.group.Intersect(vnode.Range(0, s.id)).Len()), int(s.group.Len())
	s.binomial.parent = nth(s.group, binomial.Parent(s.rank))
	for child := range binomial.Children(s.rank, s.size) {
		s.binomial.children = append(s.binomial.children, nth(s.group, child))
	}
	if s.grid = s.binomial; s.format > 1 {
		s.grid = s.placeOnGrid()
	}
}

// placeOnGrid lays the ranks out in rows as wide as the group's first run of IDs, which is
// true to the plan's grid if the group is a rectangle there. It then halves them, by columns
// and by rows in turn. The first rank of the one half is the parent of that of the other.
func (s *series) placeOnGrid() (p place) {
	var width int
	for lo, hi := range s.group.Ranges() {
		width = min(int(hi-lo), s.plan.Cols)
		break
	}
	// These describe the part that has the member. Scatter leaves gaps between its columns.
	first, rows, cols, gap := 0, (s.size+width-1)/width, width, 1
	for byRows := false; rows > 1 || cols > 1; byRows = !byRows {
		var second int // the first rank of the other half
		var inSecond bool
		switch {
		case cols == 1 || byRows && rows > 1:
			second = first + rows/2*width
			inSecond = s.rank/width >= second/width
			rows = half(rows, inSecond)
		case s.plan.Scatter:
			second = first + gap
			inSecond = s.rank%width&gap != 0
			cols, gap = half(cols, !inSecond), 2*gap
		default:
			second = first + cols/2
			inSecond = s.rank%width >= second%width
			cols = half(cols, inSecond)
		}
		if s.rank == first && second < s.size {
			p.children = append(p.children, nth(s.group, second))
		} else if inSecond {
			p.parent, first = nth(s.group, first), second
		}
	}
	slices.Reverse(p.children)
	return p
}

func half(n int, roundUp bool) int {
	if roundUp {
		n++
	}
	return n / 2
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

// compact reports whether calls may go up the grid's tree, and results be multicast.
func (s *series) compact() bool { return s.format > 1 && s.size <= maxGridMembers }

// start queues a call that goes up a tree, with a copy of its data. All members must choose
// the same tree, so the choice cannot go by the size of an Op's data, which may vary.
func (s *series) start(k kind, root vnode.ID, data []byte) {
	onGrid := s.compact() && (s.reduction.op == nil || s.reduction.typed != nil)
	if onGrid && k.reduces() && len(data) > maxGridBytes/s.size {
		// A member that gave fewer values is on the grid's tree, and would wait for ever.
		s.start(manyValues, 0, nil)
		onGrid = false
	}
	c := call{Kind: k, Root: root, OnGrid: onGrid}
	if onGrid {
		c.Data = appendPartial(s.buffer(), s.rank, s.rank+1, data)
	} else {
		c.Data = append(c.Data, data...)
	}
	s.calls.push(c)
}

// combine adds the children's data to the call's, and then passes it on.
func (s *series) combine(c *call) (done bool, err error) {
	at, op := &s.binomial, concatenate
	if c.OnGrid {
		at = &s.grid
	}
	if c.Kind.reduces() {
		op = s.reduction.op
	}
	for ; c.Step < len(at.children); c.Step++ {
		data, received, err := s.receive(c, source{at.children[c.Step], up})
		if !received {
			return false, err
		}
		if before := c.Data; c.OnGrid {
			c.Data, err = mergePartials(s.buffer(), before, data, s.size, op)
			s.recycle(before)
		} else {
			c.Data, err = op(before, data)
		}
		if err != nil {
			return false, err
		}
	}
	if s.rank > 0 {
		s.send(at.parent, c, up, c.Data)
	} else {
		err = s.finish(c)
	}
	if c.OnGrid {
		s.recycle(c.Data)
	}
	return true, err
}

func concatenate(left, right []byte) ([]byte, error) { return append(left, right...), nil }

// finish sends out the result of a call that has reached rank 0.
func (s *series) finish(c *call) error {
	data := c.Data
	if c.OnGrid {
		if len(data) < headBytes || headOf(data).hi() != s.size {
			return errPacket
		}
		data = data[headBytes:]
	}
	switch {
	case c.Kind == manyValues:
	case c.Kind == reduce || c.Kind == gather:
		s.send(c.Root, c, result, data)
	case !s.compact():
		s.passDown(s.encode(c, down, data))
		s.ctx.Give(s.id, s.key.Tag, data)
	case len(data) <= maxMulticastBytes:
		s.multicast(c, announced, data)
	default:
		s.multicast(c, promised, nil)
		s.send(s.id, c, bulk, data)
	}
	return nil
}

func (s *series) multicast(c *call, w way, data []byte) {
	b := s.encode(c, w, data)
	s.ctx.Context.Multicast(s.group, tagProtocol, b)
	s.recycle(b)
}

// passDown gives the children a packet.
func (s *series) passDown(encoded []byte) {
	for _, child := range slices.Backward(s.grid.children) { // the largest subtree has the longest way
		cell.Give(s.ctx.Context, child, tagProtocol, encoded)
	}
}

// deliverInOrder takes a packet of a result. It gives the app the results in the order of
// rank 0's multicasts, as far as the data of those that were only promised has come.
func (s *series) deliverInOrder(w way, encoded []byte) error {
	multicasts, data := s.inbox(source{Way: announced}), s.inbox(source{Way: bulk})
	if w == bulk {
		s.keep(data.source, encoded)
	} else {
		s.keep(multicasts.source, encoded)
	}
	for !multicasts.empty() {
		var p packet
		err := p.decode(*multicasts.first())
		if err != nil || p.way == promised && data.empty() {
			return err
		}
		if err = s.take(multicasts, &p); p.way == promised {
			err = s.take(data, &p)
		}
		if err != nil {
			return err
		}
		s.ctx.Give(s.id, p.tag, p.data)
	}
	s.forgetIfIdle()
	return nil
}

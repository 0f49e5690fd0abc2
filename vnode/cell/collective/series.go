package collective

import (
	"fmt"
	"slices"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// seriesKey names the calls that the members of a group make with one tag.
type seriesKey struct {
	Group string // as vnode.Set encodes it
	Tag   int
}

func keyOf(group vnode.Set, tag int) seriesKey {
	encoded, _ := group.MarshalBinary() // a job has too few cells for it to fail
	return seriesKey{string(encoded), tag}
}

// series is a member's part in the calls of one group and tag.
type series struct {
	*member
	key        seriesKey
	group      vnode.Set
	rank, size int
	reduction  planned
	// The member's place in the two trees; see tree.go.
	binomial, grid place

	calls queue[call]
	// inboxes has the packets that wait for their call, and kept counts them.
	inboxes map[uint64]*inbox
	kept    int
}

type call struct {
	Kind kind
	Root vnode.ID
	// OnGrid is set if the call goes up the grid's tree. Its Data is then a list of partials.
	OnGrid bool
	// Step is the number of other members whose packets have been received.
	Step int
	Data []byte
	// Slots belongs to an all-to-all.
	Slots [][]byte
}

type source struct {
	From vnode.ID
	Way  way
}

func (s source) key() uint64 { return uint64(s.From)<<8 | uint64(s.Way) }

type inbox struct {
	source
	queue[[]byte]
}

// keptSeries is how many of its newest series a member keeps even while they are idle.
const keptSeries = 8

// seriesOfCall returns the series of a group that has the member.
func (m *member) seriesOfCall(group vnode.Set, tag int) (*series, error) {
	for _, s := range m.newest {
		if s.key.Tag == tag && s.group.Equal(group) {
			return s, nil
		}
	}
	return m.series(keyOf(group, tag))
}

func (m *member) seriesOfPacket(p *packet) (*series, error) {
	for _, s := range m.newest {
		if s.key.Tag == p.tag && s.key.Group == string(p.group) {
			return s, nil
		}
	}
	return m.series(seriesKey{string(p.group), p.tag})
}

// series finds a series, or begins it.
func (m *member) series(key seriesKey) (*series, error) {
	if s := m.open[key]; s != nil {
		return s, nil
	}
	s := &series{member: m, key: key, reduction: m.plan.reductions[key.Tag], inboxes: map[uint64]*inbox{}}
	if s.group.UnmarshalBinary([]byte(key.Group)) != nil || !s.group.Contains(m.id) {
		return nil, errPacket
	}
	if !s.group.Subtract(vnode.Range(0, cell.MaxCells)).Empty() {
		return nil, fmt.Errorf("the group %v has IDs that are no cells", s.group)
	}
	s.findPlaces()
	if m.open == nil {
		m.open = map[seriesKey]*series{}
	}
	if m.open[key], m.newest = s, append(m.newest, s); len(m.newest) > keptSeries {
		oldest := m.newest[0]
		m.newest = slices.Delete(m.newest, 0, 1)
		oldest.forgetIfIdle()
	}
	return s, nil
}

func (s *series) idle() bool { return s.calls.empty() && s.kept == 0 }

func (s *series) forgetIfIdle() {
	if len(s.open) > len(s.newest) && s.idle() && !slices.Contains(s.newest, s) {
		delete(s.open, s.key)
	}
}

func (s *series) inbox(from source) *inbox {
	in := s.inboxes[from.key()]
	if in == nil {
		in = &inbox{source: from}
		s.inboxes[from.key()] = in
	}
	return in
}

func (s *series) keep(from source, encoded []byte) {
	s.inbox(from).push(encoded)
	s.kept++
}

// take decodes and removes the first packet of an inbox.
func (s *series) take(in *inbox, p *packet) error {
	err := p.decode(*in.first())
	s.kept--
	if in.pop(); in.Way == direct && in.empty() { // there may be one for every member
		delete(s.inboxes, in.key())
	}
	return err
}

// receive takes the next packet of a member, which must be of the same call.
func (s *series) receive(c *call, from source) (data []byte, received bool, err error) {
	if s.kept == 0 {
		return nil, false, nil
	}
	in := s.inbox(from)
	if in.empty() {
		return nil, false, nil
	}
	var p packet
	switch err = s.take(in, &p); {
	case err != nil:
	case p.kind != c.Kind:
		err = fmt.Errorf("cell %d called %v in its place", from.From, p.kind)
	case p.root != c.Root:
		err = fmt.Errorf("cell %d gave the root %d, and this one %d", from.From, p.root, c.Root)
	}
	return p.data, err == nil, err
}

// advance takes the member's calls as far as the packets allow, the oldest first.
func (s *series) advance() (err error) {
	for ; !s.calls.empty(); s.calls.pop() {
		var done bool
		c := s.calls.first()
		if c.Kind == allToAll {
			done, err = s.exchange(c)
		} else {
			done, err = s.combine(c)
		}
		if err != nil {
			return fmt.Errorf("%v with tag %d: %w", c.Kind, s.key.Tag, err)
		} else if !done {
			return nil
		}
	}
	s.forgetIfIdle()
	return nil
}

// encode returns a packet of the call, in a buffer of the member's.
func (s *series) encode(c *call, w way, data []byte) []byte {
	return appendPacket(s.buffer(), s.format, w, c, s.key, data)
}

func (s *series) send(to vnode.ID, c *call, w way, data []byte) {
	if b := s.encode(c, w, data); len(b) > keptBufferBytes {
		cell.Give(s.ctx.Context, to, tagProtocol, b)
	} else {
		s.ctx.Context.Send(to, tagProtocol, b)
		s.recycle(b)
	}
}

// queue is first in, first out, and reuses its memory.
type queue[T any] struct {
	items []T
	head  int
}

func (q *queue[T]) empty() bool  { return len(q.items) == 0 }
func (q *queue[T]) first() *T    { return &q.items[q.head] }
func (q *queue[T]) waiting() []T { return q.items[q.head:] }
func (q *queue[T]) push(item T)  { q.items = append(q.items, item) }

func (q *queue[T]) pop() {
	var zero T
	q.items[q.head] = zero
	if q.head++; q.head == len(q.items) {
		q.items, q.head = q.items[:0], 0
	} else if 2*q.head >= len(q.items) {
		q.items, q.head = slices.Delete(q.items, 0, q.head), 0
	}
}

package collective

import (
	"math"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/internal/wrap"
)

// shared is what all members of a job know of its plan.
type shared struct {
	cell.Plan
	reductions reductions
}

// member is an app's cell, with its part in the collectives that are under way.
type member struct {
	wrap.Cell
	id   vnode.ID
	plan *shared
	// format is that of the release which began the job.
	format byte
	// toSelf counts the app's messages from the cell to itself that it has yet to handle.
	toSelf uint32
	// chooses is set if the app's cell is a Prioritizer.
	chooses bool

	// open has the series with work left, which are encoded, and those in newest.
	open    map[seriesKey]*series `cell:"scratch"`
	newest  []*series             `cell:"scratch"`
	ctx     handlerContext        `cell:"scratch"`
	buffers [][]byte              `cell:"scratch"`
}

// choosingMember is the member of a Prioritizer. Others have no Priority, which would
// have the runtime ask about every waiting sender after each handler.
type choosingMember struct{ *member }

// Priority puts packets first: they take no time, and other cells wait for them.
func (m choosingMember) Priority(msg cell.Message) int {
	if msg.Tag == tagProtocol {
		return math.MinInt
	}
	return m.Cell.Cell.(cell.Prioritizer).Priority(msg)
}

func (plan *shared) newMember(id vnode.ID) cell.Cell {
	m := &member{Cell: wrap.New(plan.Plan, id), id: id, plan: plan, format: format}
	m.ctx.member = m
	if _, m.chooses = m.Cell.Cell.(cell.Prioritizer); m.chooses {
		return choosingMember{m}
	}
	return m
}

func (m *member) Handle(ctx cell.Context, msg cell.Message) error {
	m.ctx.Context, m.ctx.err = ctx, nil
	if msg.Tag != tagProtocol {
		if msg.From == m.id && m.toSelf > 0 {
			m.toSelf--
		}
		return m.runApp(msg)
	}
	var p packet
	if err := p.decode(msg.Data); err != nil {
		return err
	}
	if p.way == result {
		return m.deliver(p.tag, p.data)
	}
	s, err := m.seriesOfPacket(&p)
	if err != nil {
		return err
	}
	switch p.way {
	case up, direct:
		s.keep(source{msg.From, p.way}, msg.Data)
		return s.advance()
	case down:
		s.passDown(msg.Data)
		return m.deliver(p.tag, p.data)
	case announced:
		if s.inbox(source{Way: announced}).empty() {
			return m.deliver(p.tag, p.data)
		}
	case bulk:
		s.passDown(msg.Data)
	}
	return s.deliverInOrder(p.way, msg.Data)
}

func (m *member) runApp(msg cell.Message) error {
	if err := m.Cell.Handle(&m.ctx, msg); err != nil {
		return err
	}
	return m.ctx.err
}

// deliver gives the app a result, as a message from the cell to itself. That is really sent
// only if it might wait in the mailbox: for its priority, or behind the cell's earlier ones.
func (m *member) deliver(tag int, data []byte) error {
	if m.chooses || m.toSelf > 0 || m.format == 1 { // format 1 did not count them
		m.ctx.Give(m.id, tag, data)
		return nil
	}
	return m.runApp(cell.Message{From: m.id, To: m.id, Tag: tag, Data: data})
}

// A member keeps a few small buffers, so that small calls allocate nothing.
const keptBuffers, keptBufferBytes = 4, 4 << 10

func (m *member) buffer() (b []byte) {
	if last := len(m.buffers) - 1; last >= 0 {
		b, m.buffers[last], m.buffers = m.buffers[last], nil, m.buffers[:last]
	}
	return b
}

func (m *member) recycle(b []byte) {
	if len(m.buffers) < keptBuffers && cap(b) <= keptBufferBytes {
		m.buffers = append(m.buffers, b[:0])
	}
}

// handlerContext is the Context of an app's handler.
type handlerContext struct {
	cell.Context
	member *member
	err    error // of the first call that failed
}

func (h *handlerContext) Send(to vnode.ID, tag int, data []byte) {
	h.count(to == h.member.id)
	h.Context.Send(to, tag, data)
}

func (h *handlerContext) Multicast(to vnode.Set, tag int, data []byte) {
	h.count(to.Contains(h.member.id))
	h.Context.Multicast(to, tag, data)
}

func (h *handlerContext) Give(to vnode.ID, tag int, data []byte) {
	h.count(to == h.member.id)
	cell.Give(h.Context, to, tag, data)
}

func (h *handlerContext) GiveAll(to vnode.Set, tag int, data []byte) {
	h.count(to.Contains(h.member.id))
	cell.GiveAll(h.Context, to, tag, data)
}

func (h *handlerContext) count(toSelf bool) {
	if toSelf && h.member.format > 1 {
		h.member.toSelf++
	}
}

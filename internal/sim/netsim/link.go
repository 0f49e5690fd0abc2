package netsim

import (
	"slices"
	"time"
)

// end is one node's side of a link. The two sides learn of the link, and of its
// closing, at different times.
type end struct {
	node       *node
	far        *end
	delay      time.Duration
	closed     bool
	joined     bool // the policy has it in the backbone
	lastWanted time.Duration
}

// connect returns the dialler's end of a new link, or of the one that the other
// side's dial has made meanwhile.
func connect(from, to *node) *end {
	if e := from.end(to.index); e != nil && !e.closed {
		return e
	}
	if e := to.end(from.index); e != nil && !e.closed {
		return e.far
	}
	delay := from.sim.delay(from.index, to.index)
	e := &end{node: from, delay: delay}
	e.far = &end{node: to, far: e, delay: delay}
	e.send(e.far.up)
	from.do(e.up)
	return e
}

func (e *end) up() {
	n := e.node
	if old := n.end(e.far.node.index); old != nil {
		old.down()
	}
	n.ends, e.lastWanted = append(n.ends, e), n.sim.now
	n.policy.LinkUp(e.far.node.id)
}

func (e *end) down() {
	n := e.node
	if i := slices.Index(n.ends, e); i >= 0 {
		n.ends = slices.Delete(n.ends, i, i+1)
		n.policy.LinkDown(e.far.node.id)
		e.recount()
	}
}

// send runs a step of the far node after the link's delay, unless it closes first.
func (e *end) send(receive func()) {
	s := e.node.sim
	s.underWay++
	s.After(e.delay, func() {
		s.underWay--
		if !e.closed {
			e.far.node.do(receive)
		}
	})
}

func (e *end) close() {
	if e.closed {
		return
	}
	s := e.node.sim
	for _, side := range []*end{e, e.far} {
		side.closed = true
		s.underWay++
		s.After(s.upTo(10*e.delay), func() {
			s.underWay--
			side.node.do(side.down)
		})
	}
}

// recount follows the policy's view, and reports whether it has dropped the link.
func (e *end) recount() (dropped bool) {
	was := e.joined
	e.joined = e.node.policy.Has(e.far.node.id)
	switch {
	case e.joined && !was:
		e.node.sim.Joined++
		e.node.table.SetRTT(e.far.node.id, 2*e.delay)
	case was && !e.joined:
		e.node.sim.Dropped++
	}
	return was && !e.joined
}

func (e *end) inBackbone() bool { return !e.closed && e.joined && e.far.joined }

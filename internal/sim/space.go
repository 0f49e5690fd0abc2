package sim

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/flow"
)

const (
	spaceIDs     = 6 // few, so that claims collide
	spaceTags    = 2
	spaceActions = 1500
	maxProcesses = 8
	restTime     = time.Second // for which nothing must happen at the end
)

// spaceLoad is raw processes whose apps send, read, claim and transfer at random.
type spaceLoad struct {
	*world
	limits  delivery.Limits
	procs   []*process // all that ever ran, by port; none has port 0
	running []*process
	history
}

// app is what a process's app keeps.
type app struct {
	slow  bool // it seldom reads
	calls []*delivery.Call
	gives []*delivery.Transfer
	// lastIDs and lastTag are those of its latest message.
	lastIDs interval.Set
	lastTag int
}

func newSpaceLoad(w *world) *spaceLoad {
	credit := pick[int64](w, 1<<10, 4<<10, 32<<10)
	return &spaceLoad{
		world: w, procs: []*process{nil},
		limits: delivery.Limits{Credit: credit, Total: pick(w, 3*credit, 1<<20), FirstWindow: 512},
	}
}

func (s *spaceLoad) start(*node) {}

func (s *spaceLoad) on(n *node) []*process {
	return filter(s.running, func(p *process) bool { return p.node == n })
}

func (s *spaceLoad) leave(n *node, limit time.Duration) {
	for _, p := range s.on(n) {
		p.whenIn(func() { p.BeginLeave() })
		n.after(s.upTo(10*s.latency), func() { p.whenIn(p.finish) })
		n.after(limit, p.discard)
	}
	if len(s.on(n)) == 0 {
		n.depart()
	}
}

func (s *spaceLoad) ended(n *node) {
	for _, p := range s.on(n) {
		p.discard() // its last words go nowhere
	}
}

// run acts in bursts, so that calls, frames and faults race, with pauses in which
// the failure detector gets its turn.
func (s *spaceLoad) run() {
	for range spaceActions {
		n := pick(s.world, s.living...)
		switch procs := filter(s.on(n), (*process).usable); {
		case s.oneIn(80):
			s.inject(n)
		case n.stopped:
		case len(procs) == 0 && s.oneIn(20) || s.oneIn(100):
			n.do(func() { s.enter(n) })
		case len(procs) > 0:
			p := pick(s.world, procs...)
			n.do(func() { p.whenIn(p.act) })
		}
		if s.oneIn(40) {
			s.pass(s.upTo(time.Second))
		}
		s.pass(s.upTo(s.latency / 2))
	}
	s.heal()
	restless := s.now
	s.await(progressLimit, func() string {
		pending := s.drain()
		if pending != "" {
			restless = s.now
		} else if s.now-restless < restTime {
			pending = "the space does not stay at rest"
		}
		return pending
	})
	s.checkLosses()
	for _, p := range s.running {
		p.node.do(func() { p.whenIn(p.Close) })
	}
	s.await(progressLimit, func() string {
		if len(s.running) > 0 {
			return fmt.Sprint(s.running, " have not closed")
		}
		return ""
	})
}

// enter stands in for the search by name.
func (s *spaceLoad) enter(n *node) {
	contacts := filter(s.running, func(p *process) bool { return p.node == n || n.remote(p.node).present })
	switch {
	case n.leaving || len(s.running) >= maxProcesses:
	case len(contacts) > 0:
		s.open(n, pick(s.world, contacts...))
	case len(s.running) == 0 || s.troubled:
		s.open(n, nil)
	}
}

func (p *process) act() {
	s := p.load
	other := pick(s.world, p.Table().Members()...)
	switch n := s.rng.IntN(200); {
	case n < 60:
		p.send(only(s.rng.Uint64N(spaceIDs)))
	case n < 80:
		p.send(s.someIDs())
	case n < 86:
		p.send(only(other.Self))
	case n < 130:
		match := pick(s.world, delivery.Match{}, delivery.Match{Tags: []int{s.rng.IntN(spaceTags)}}, delivery.Match{To: s.someIDs()})
		for more := !p.slow || s.oneIn(10); more; {
			more = p.recv(match) && !s.oneIn(3)
		}
	case n < 155:
		if call, retract := p.assume(s.someIDs()); !call.Done && s.oneIn(10) {
			p.giveUp(p.wanted)
			retract()
			call.Done = true
		}
	case n < 170:
		p.release(s.someIDs().Intersect(p.Held()))
	case n < 190:
		p.transfer(s.someIDs().Intersect(p.Held()), other)
	case n < 194 && len(p.gives) > 0:
		p.CancelTransfer(p.gives[len(p.gives)-1], context.Canceled)
	case n < 198:
		p.calls = append(p.calls, p.Flush())
	case n == 198 && len(p.Table().Members()) > 2:
		p.finish()
	case s.troubled && s.oneIn(4):
		p.discard()
	}
}

// finish closes the process. It may first read its mail, so that the receipts race
// with its leave.
func (p *process) finish() {
	for more := p.usable() && p.load.oneIn(2); more; {
		more = p.recv(delivery.Match{})
	}
	p.load.note("%v closes", p)
	p.Close()
}

func only(id uint64) interval.Set { return interval.Range(id, id+1) }

func (s *spaceLoad) someIDs() (ids interval.Set) {
	for range 1 + s.rng.IntN(2) {
		lo := s.rng.Uint64N(spaceIDs)
		ids = ids.Union(interval.Range(lo, min(lo+1+s.rng.Uint64N(3), spaceIDs)))
	}
	return ids
}

// payload starts with a number. Now and then it takes several chunks.
func (s *spaceLoad) payload(number int) []byte {
	size := 8 + s.rng.IntN(200)
	if s.oneIn(200) {
		size = s.rng.IntN(2*flow.MaxChunk) + 8
	}
	data := make([]byte, size)
	binary.LittleEndian.PutUint32(data, uint32(number))
	binary.LittleEndian.PutUint32(data[size-4:], s.rng.Uint32())
	return data
}

func (p *process) send(ids interval.Set) {
	s := p.load
	tag := s.rng.IntN(spaceTags)
	if p.lastIDs.Len() == 1 && s.oneIn(3) { // such a message may skip the checks
		ids, tag = p.lastIDs, p.lastTag
	}
	p.lastIDs, p.lastTag = ids, tag
	if room, _ := p.HasRoom(p.Self(), ids, tag); !room {
		s.reach("sender blocked")
		if ids.Len() == 1 && p.SendOnTrack(p.Self(), ids[0].Lo, tag, nil) {
			s.violate(bounded, "%v has no room for a message to %v, and sends it on the track of the last", p, ids)
		}
		return
	}
	m := &message{sender: p, tag: tag, data: s.payload(len(s.messages)), unread: ids}
	s.note("%v sends message %d to %v under tag %d", p, len(s.messages), ids, tag)
	p.checkAdmission(m)
	if ids.Len() > 1 {
		p.Send(p.Self(), ids, tag, m.data)
	} else {
		p.sendOne(ids[0].Lo, tag, bytes.Clone(m.data))
	}
}

// sendOne spoils data as soon as the process is said to be done with it.
func (p *process) sendOne(to uint64, tag int, data []byte) {
	p.OnSpent(func(_ ownership.Endpoint, spent []byte) { clear(spent) })
	if p.SendOnTrack(p.Self(), to, tag, data) {
		p.load.reach("message on a track")
	} else {
		p.SendOne(p.Self(), to, tag, data)
	}
	if len(data) <= delivery.ShortBytes {
		clear(data)
	}
}

func (p *process) recv(match delivery.Match) bool {
	held := p.Held()
	var d delivery.Delivery
	ok := p.RecvTo(&d, &match, make([]byte, p.load.rng.IntN(2*delivery.ShortBytes)))
	if ok {
		p.checkDelivery(d, match, held)
	}
	return ok
}

func (p *process) assume(ids interval.Set) (*delivery.Call, func()) {
	p.load.note("%v assumes %v", p, ids)
	p.wanted = p.wanted.Union(ids)
	call, retract := p.Assume(ids)
	p.calls = append(p.calls, call)
	return call, retract
}

func (p *process) release(ids interval.Set) {
	p.load.note("%v releases %v", p, ids)
	p.giveUp(ids)
	call, err := p.Release(ids)
	if err != nil {
		p.load.violate(oneHolder, "%v cannot release what it holds: %v", p, err)
	}
	p.calls = append(p.calls, call)
}

func (p *process) transfer(ids interval.Set, to ownership.Member) {
	s := p.load
	if ids.Empty() {
		return
	}
	h := &handover{ids: ids, taker: s.procs[to.Port], state: s.payload(len(s.handovers))}
	t, err := p.Transfer(ids, to.Self, 0, h.state)
	if err != nil {
		return // the taker is leaving, or is p
	}
	s.note("%v offers %v to %v", p, ids, h.taker)
	p.giveUp(ids)
	h.call, h.taker.wanted = &t.Call, h.taker.wanted.Union(ids)
	s.handovers, p.gives, p.calls = append(s.handovers, h), append(p.gives, t), append(p.calls, h.call)
}

// drain has one process of each side assume what nobody holds, and all read what
// they can. It says what is not yet at rest.
func (s *spaceLoad) drain() (pending string) {
	for _, p := range s.running {
		p.node.do(func() {
			if what := p.drain(); what != "" {
				pending = fmt.Sprint(p, " ", what)
			}
		})
	}
	return cmp.Or(pending, s.pendingMembership())
}

func (p *process) drain() (pending string) {
	if !p.usable() || p.node.leaving {
		return "is neither in nor out"
	}
	defer p.step()
	if q := p.load.running[0]; q.usable() && p.apart(q) {
		pending = "is on a side of its own"
	}
	for p.recv(delivery.Match{}) {
		pending = "still gets messages"
	}
	if p.calls = slices.DeleteFunc(p.calls, func(c *delivery.Call) bool { return c.Done }); len(p.calls) > 0 {
		pending = "waits for a call"
	}
	free := interval.Range(0, spaceIDs)
	for _, h := range p.Table().ByHolder(free) {
		free = free.Subtract(h.IDs)
	}
	staying := filter(p.Table().Members(), func(m ownership.Member) bool { return !m.Leaving })
	if !free.Empty() && staying[0].Self == p.Self() {
		p.assume(free)
		return "cannot assume " + free.String()
	}
	return pending
}

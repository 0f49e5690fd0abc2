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
	spaceTags    = 2 // of messages; transfers use one more
	spaceActions = 1500
	maxProcesses = 8
	restTime     = time.Second // for which nothing must happen at the end
)

var allIDs = interval.Range(0, spaceIDs)

// spaceLoad is raw processes whose apps send, read, claim and transfer at random.
type spaceLoad struct {
	*world
	limits  delivery.Limits
	procs   []*process // all that ever ran, by port; none has port 0
	running []*process
	// restarts is set if all apps close halfway through, and a new space is founded.
	restarts bool
	atRest   func(*delivery.Process) error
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
	s := &spaceLoad{
		world: w, procs: []*process{nil}, restarts: w.oneIn(3), atRest: func(*delivery.Process) error { return nil },
		limits: delivery.Limits{Credit: credit, Total: pick(w, 3*credit, 1<<20), FirstWindow: 512},
	}
	// The checks of what a mail holder keeps are strictest in a run that may lose nothing.
	w.harsh = w.harsh && (!s.restarts || w.oneIn(3))
	return s
}

// RunSpace plays the scenario of an even seed, which is a space. It calls atRest with
// each process whenever all mail is read, for checks that need to see inside one.
func RunSpace(seed uint64, atRest func(*delivery.Process) error) error {
	w := newScenario(seed, nil)
	w.load.(*spaceLoad).atRest = atRest
	return w.play()
}

func (s *spaceLoad) start(*node) {}

func (s *spaceLoad) on(n *node) []*process {
	return filter(s.running, func(p *process) bool { return p.node == n })
}

func (s *spaceLoad) leave(n *node, limit time.Duration) {
	for _, p := range s.on(n) {
		p.call(func() { p.BeginLeave() })
		n.after(s.upTo(10*s.latency), func() { p.call(p.finish) })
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

func (s *spaceLoad) run() {
	s.act(spaceActions / 2)
	if s.restarts {
		s.restart()
	}
	s.act(spaceActions / 2)
	s.heal()
	s.rest((*process).readAll)
	s.checkRest()
	s.rest(func(p *process) string { return cmp.Or(p.readAll(), p.assumeFree()) })
	s.checkRest()
	s.checkEnd()
	s.await(progressLimit, func() string {
		s.closeAll(s.running)
		if len(s.running) > 0 {
			return fmt.Sprint(s.running, " have not closed")
		}
		return ""
	})
}

// act works in bursts, so that calls, frames and faults race, with pauses in which
// the failure detector gets its turn.
func (s *spaceLoad) act(actions int) {
	for range actions {
		n := pick(s.world, s.living...)
		switch procs := filter(s.on(n), (*process).usable); {
		case s.oneIn(80):
			s.inject(n)
		case n.stopped:
		case len(s.running) < maxProcesses && (len(procs) == 0 && s.oneIn(20) || s.oneIn(100)):
			n.do(func() { s.enter(n) })
		case len(procs) > 0:
			p := pick(s.world, procs...)
			n.do(func() { p.call(p.act) })
		}
		if s.oneIn(40) {
			s.pass(s.upTo(time.Second))
		}
		s.pass(s.upTo(s.latency / 2))
	}
}

// restart has all apps close, which leaves their mail with a mail holder. Then it founds a
// space whose search has missed the mail holder, so that the mail holder must give way to it.
func (s *spaceLoad) restart() {
	s.closeAll(s.apps())
	s.pass(2 * silenceLimit)
	if n := pick(s.world, s.living...); len(s.apps()) == 0 && !n.leaving && !n.stopped && s.pendingMembership() == "" {
		n.do(func() { s.open(&process{node: n}) })
		s.pass(pick(s.world, 0, silenceLimit))
	}
}

func (s *spaceLoad) apps() []*process {
	return filter(s.running, func(p *process) bool { return !p.mailHolder })
}

func (s *spaceLoad) closeAll(procs []*process) {
	for _, p := range procs {
		p.node.do(func() { p.call(func() { p.Close() }) })
	}
}

// contact stands in for the search by name. It returns nil if n finds none of procs.
func (s *spaceLoad) contact(n *node, procs []*process) *process {
	if seen := filter(procs, func(p *process) bool { return slices.Contains(n.members(), p.node) }); len(seen) > 0 {
		return pick(s.world, seen...)
	}
	return nil
}

func (s *spaceLoad) enter(n *node) {
	candidates := s.apps()
	if len(candidates) == 0 {
		candidates = s.running
	}
	if contact := s.contact(n, candidates); !n.leaving && (contact != nil || len(s.running) == 0 || s.troubled) {
		s.open(&process{node: n, contact: contact})
	}
}

func (p *process) act() {
	s := p.load
	other := pick(s.world, p.Processes()...)
	switch n := s.rng.IntN(200); {
	case n < 60:
		p.send(only(s.rng.Uint64N(spaceIDs)))
	case n < 80:
		p.send(s.someIDs())
	case n < 86:
		p.send(only(other.Self))
	case n < 130:
		match := pick(s.world, delivery.Match{}, delivery.Match{Tags: []int{s.rng.IntN(spaceTags + 1)}}, delivery.Match{To: s.someIDs()})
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
	case n == 198 && len(p.Processes()) > 2:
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
	p.load.lateStates = p.load.lateStates || slices.ContainsFunc(p.load.running, func(k *process) bool {
		return k.mailHolder && (k.kept != nil || k.founder != p.founder)
	})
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
	h := &transfer{ids: ids, taker: s.procs[to.Port], state: s.payload(len(s.transfers)), since: len(s.observed)}
	t, err := p.Transfer(ids, to.Self, s.rng.IntN(spaceTags+1), bytes.Clone(h.state))
	if err != nil {
		return // the taker is leaving, or is p
	}
	s.note("%v offers %v to %v", p, ids, h.taker)
	p.giveUp(ids)
	h.call, h.taker.wanted = &t.Call, h.taker.wanted.Union(ids)
	s.transfers, p.gives, p.calls = append(s.transfers, h), append(p.gives, t), append(p.calls, h.call)
}

// rest calls step for every app until the network is quiet, and step has for some
// time found nothing pending.
func (s *spaceLoad) rest(step func(*process) (pending string)) {
	restless := s.now
	s.await(progressLimit, func() (pending string) {
		if len(s.running) > 0 && !slices.ContainsFunc(s.apps(), func(p *process) bool { return p.Process == nil || p.usable() }) {
			n := pick(s.world, s.living...)
			n.do(func() { s.enter(n) })
			return "no app is left to read the mail"
		}
		for _, p := range s.apps() {
			p.node.do(func() {
				if what := step(p); what != "" {
					pending = fmt.Sprint(p, " ", what)
				}
				p.call(func() {})
			})
		}
		if pending = cmp.Or(pending, s.pendingMembership()); pending != "" {
			restless = s.now
		} else if s.now-restless < restTime {
			pending = "the space does not stay at rest"
		}
		return pending
	})
}

func (p *process) readAll() (pending string) {
	if !p.usable() {
		return ""
	}
	if p.apart(filter(p.load.running, (*process).usable)[0]) {
		pending = "is on a side of its own"
	}
	for p.recv(delivery.Match{}) {
		pending = "still gets messages"
	}
	return pending
}

// assumeFree has the oldest process assume what nobody holds. Then every call and
// every leave can end.
func (p *process) assumeFree() (pending string) {
	if !p.usable() || p.node.leaving {
		return "is neither in nor out"
	}
	staying := filter(p.Processes(), func(m ownership.Member) bool { return !m.Leaving })
	if free := p.unheld(allIDs); !free.Empty() && staying[0].Self == p.Self() {
		p.assume(free)
		return "cannot assume " + free.String()
	}
	if slices.ContainsFunc(p.calls, func(c *delivery.Call) bool { return !c.Done }) {
		return "waits for a call"
	}
	return ""
}

func (p *process) unheld(ids interval.Set) interval.Set {
	for _, h := range p.Table().ByHolder(ids) {
		ids = ids.Subtract(h.IDs)
	}
	return ids
}

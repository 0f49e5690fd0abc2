package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
)

const (
	spaceIDs     = 6 // few, so that claims collide
	spaceTags    = 2 // of messages; transfers use one more
	spaceActions = 1500
	maxProcesses = 8
	ampleTotal   = 1 << 20     // a limit that no process reaches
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
	spaceRecord
}

func newSpaceLoad(w *world) *spaceLoad {
	credit := pick[int64](w, 1<<10, 4<<10, 32<<10)
	s := &spaceLoad{
		world: w, procs: []*process{nil}, restarts: w.oneIn(3), atRest: func(*delivery.Process) error { return nil },
		limits: delivery.Limits{Credit: credit, Total: pick(w, 3*credit, ampleTotal), FirstWindow: 512},
	}
	// The checks of what a mail holder keeps are strictest in a run that may lose nothing.
	w.harsh = w.harsh && (!s.restarts || w.oneIn(3))
	w.note("the limits are %+v", s.limits)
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

// rest calls step for every app until the network is quiet, and step has for some
// time found nothing pending.
func (s *spaceLoad) rest(step func(*process) (pending string)) {
	restless := s.now
	s.await(progressLimit, func() (pending string) {
		if len(s.running) > 0 && !slices.ContainsFunc(s.apps(), func(p *process) bool { return !p.Admitted() || p.usable() }) {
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
		if pending = cmp.Or(pending, s.pendingRoute(), s.pendingMembership()); pending != "" {
			restless = s.now
		} else if s.now-restless < restTime {
			pending = "the space does not stay at rest"
		}
		return pending
	})
}

package sim

import "time"

const (
	maxLiving    = 8
	sides        = 3
	leaveTimeout = 25 * time.Second
)

// fault is one kind of trouble, for a victim or around it.
type fault func(w *world, victim *node)

// chooseFaults leaves some kinds out of each run, so that the others go deeper.
// Only harsh runs have any that are meant to lose messages.
func (w *world) chooseFaults() {
	kinds := []fault{(*world).join, (*world).leave, (*world).breakLink, (*world).stallLink, (*world).hiccup}
	if w.harsh {
		kinds = append(kinds, (*world).crash, (*world).crash, (*world).leaveInHaste, (*world).partition, (*world).stop)
	}
	w.faults = append(filter(kinds, func(fault) bool { return !w.oneIn(3) }), (*world).join, (*world).breakLink)
}

// upset inflicts one of the run's faults.
func (w *world) upset(victim *node) { pick(w, w.faults...)(w, victim) }

// heal ends the faults that last.
func (w *world) heal() {
	w.note("the faults are healed")
	w.healed, w.lossy = true, false
	w.reunite()
	for _, n := range w.living {
		n.resume()
	}
}

func (w *world) join(*node) {
	if len(w.living) < maxLiving {
		w.addNode()
	}
}

// spare reports whether n can go and leave a node that stays.
func (w *world) spare(n *node) bool {
	return !n.dead && len(filter(w.living, func(other *node) bool { return other != n && !other.leaving })) > 0
}

func (w *world) leave(n *node)        { w.leaveWithin(n, leaveTimeout) }
func (w *world) leaveInHaste(n *node) { w.leaveWithin(n, w.upTo(10*w.latency)) }

func (w *world) leaveWithin(n *node, limit time.Duration) {
	if w.spare(n) && !n.leaving {
		w.note("%v has %v to leave", n, limit)
		n.leaving = true
		n.do(func() { w.load.leave(n, limit) })
	}
}

// crash kills the process, which closes its links, or else the whole machine.
func (w *world) crash(n *node) {
	if w.spare(n) {
		w.note("%v crashes", n)
		n.end(w.oneIn(3))
	}
}

func (w *world) breakLink(*node) {
	if links := w.links(); len(links) > 0 {
		l := pick(w, links...)
		w.note("the link of %v and %v breaks", l.from, l.to)
		l.cut(w.oneIn(8))
	}
}

func (w *world) stallLink(*node) {
	if links := w.links(); len(links) > 0 {
		pick(w, links...).stall(w.upTo(2 * time.Second))
	}
}

// partition cuts the victim and some others off, for about the time that it takes
// to be given up, or much longer.
func (w *world) partition(victim *node) {
	side := 1 + w.rng.IntN(sides-1)
	for _, n := range w.living {
		if n == victim || w.oneIn(3) {
			n.side = side
			w.note("%v is on side %d", n, side)
		}
	}
	w.cutLinks(w.oneIn(2), func(a, b *node) bool { return a.side != b.side })
	w.After(pick(w, failAfter-time.Second/2+w.upTo(time.Second), w.upTo(20*time.Second)), w.reunite)
}

func (w *world) reunite() {
	w.note("all are on one side")
	for _, n := range w.living {
		n.side = 0
	}
}

func (w *world) hiccup(n *node) { w.stopFor(n, w.upTo(2*time.Second)) }
func (w *world) stop(n *node)   { w.stopFor(n, pick(w, w.upTo(12*time.Second), time.Minute)) }

func (w *world) stopFor(n *node, d time.Duration) {
	if !n.stopped {
		w.note("%v is stopped for %v", n, d)
		n.stopped, n.stoppedAt = true, w.Now()
		w.After(d, n.resume)
	}
}

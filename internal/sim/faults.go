package sim

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing"
)

const (
	maxLiving = 8
	// leaveTimeout is the time for a leave that is not in haste.
	leaveTimeout = 25 * time.Second
)

// fault is one kind of trouble, for a victim or around it.
type fault func(victim *node)

// chooseFaults leaves some kinds out of each run, so that the others go deeper.
func (w *world) chooseFaults() {
	kinds := []fault{w.join, w.leave, w.breakLink, w.stallLink, w.stopBriefly, w.reject}
	if w.harsh {
		kinds = append(kinds, w.crash, w.crash, w.leaveInHaste, w.partition, w.stop, w.resetFlows)
	}
	w.faults = append(filter(kinds, func(fault) bool { return !w.oneIn(3) }), w.join, w.breakLink)
}

// inject inflicts one of the run's faults.
func (w *world) inject(victim *node) { pick(w, w.faults...)(victim) }

// heal ends the faults that last.
func (w *world) heal() {
	w.note("the faults are healed")
	w.healed, w.lossy = true, false
	w.reunite()
	for _, n := range w.living {
		n.refusing = false
		n.resume()
	}
}

func (w *world) join(*node) {
	if len(w.living) < maxLiving {
		w.addHost()
	}
}

// addHost starts a node with the workload. It is given the addresses of all the
// others, so that it finds the cluster even if its seed crashes.
func (w *world) addHost() {
	w.size++
	n := w.addNode()
	n.do(func() {
		n.learn(w.living...)
		w.load.start(n)
	})
}

// wave kills most of the nodes that are not exempt at once, and replaces them later.
func (w *world) wave(exempt func(*node) bool) {
	for _, n := range w.living {
		if !exempt(n) && !w.oneIn(3) && w.spare(n) {
			w.note("%v is preempted", n)
			n.end(w.oneIn(2))
			w.after(w.upTo(10*time.Second), func() { w.join(n) })
		}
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

// crash kills the process. Or else it ends with no witness, and takes others of its machine along.
func (w *world) crash(n *node) {
	switch {
	case !w.spare(n):
	case w.oneIn(4):
		for _, other := range w.living {
			if (other == n || n.machine != 0 && other.machine == n.machine && w.oneIn(2)) && w.spare(other) {
				w.note("%v crashes unseen", other)
				other.end(true)
			}
		}
	default:
		w.note("%v is killed", n)
		n.kill(w.oneIn(8))
	}
}

// reject puts a firewall before a node that can dial all others. To them it looks as if it was killed.
func (w *world) reject(n *node) {
	if !slices.ContainsFunc(w.living, func(other *node) bool { return other.refusing || other != n && !w.permits(n, other) }) {
		w.rejectFor(n, w.upTo(10*time.Second), 0)
	}
}

// rejectFor resets a node's links, of which it learns only after a delay, and refuses dials to it.
func (w *world) rejectFor(n *node, d, delay time.Duration) {
	w.note("a firewall rejects all for %v, for %v", n, d)
	w.reach("firewall that rejects")
	n.refusing = true
	w.after(d, func() { n.refusing, n.firewallEnd = n.refusing && n.dead, w.now })
	for _, l := range filter(w.links(), func(l *link) bool { return l.to == n }) {
		l.broken, l.back.broken = true, true
		l.from.expect(w.upTo(l.delay), l.reset)
		n.expect(delay+w.upTo(l.delay), l.back.reset)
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

// resetFlows has n give up some of its flows, as it would if they were corrupt.
// Unlike a partition, this parts two nodes that both stay in touch with a third.
func (w *world) resetFlows(n *node) {
	n.do(func() {
		for _, r := range n.remotes {
			if r.out != nil && w.oneIn(2) {
				w.note("%v resets its flow with %v", n, r.far)
				r.reset(r.epoch + 1)
			}
		}
	})
}

// partition cuts the victim and some others off, for about the time that it takes
// to be given up, or for much longer.
func (w *world) partition(victim *node) {
	w.separate(1+w.rng.IntN(2), w.oneIn(2), filter(w.living, func(n *node) bool { return n == victim || w.oneIn(3) })...)
	w.after(pick(w, discovery.FailAfter-time.Second/2+w.upTo(time.Second), w.upTo(20*time.Second)), w.reunite)
}

// separate puts nodes on a side. Links between sides break, and dials fail.
func (w *world) separate(side int, silently bool, nodes ...*node) {
	w.note("%v are on side %d", nodes, side)
	for _, n := range nodes {
		n.side = side
	}
	for _, l := range w.links() {
		if l.from.side != l.to.side {
			l.cut(silently)
		}
	}
}

func (w *world) reunite() { w.separate(0, false, w.living...) }

func (w *world) stopBriefly(n *node) { w.stopFor(n, w.upTo(2*time.Second)) }
func (w *world) stop(n *node)        { w.stopFor(n, pick(w, w.upTo(12*time.Second), time.Minute)) }

// stopFor suspends a node, as SIGSTOP would.
func (w *world) stopFor(n *node, d time.Duration) {
	if !n.stopped {
		w.note("%v is stopped for %v", n, d)
		n.stopped, n.stoppedAt = true, w.now
		w.after(d, n.resume)
	}
}

func (n *node) resume() {
	if !n.stopped {
		return
	}
	n.world.note("%v is continued", n)
	n.slept += max(0, n.world.now-max(n.stoppedAt, n.nextTick)-routing.MaxTickLateness)
	overdue := n.overdue
	n.stopped, n.resumedAt, n.overdue = false, n.world.now, nil
	for _, step := range overdue {
		n.do(step)
	}
}

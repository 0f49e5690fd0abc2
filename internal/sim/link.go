package sim

import (
	"time"

	"github.com/phx-grid/phx/routing"
	reallink "github.com/phx-grid/phx/routing/link"
)

const (
	// silenceLimit is the longest that it takes to notice that a link has gone silent.
	silenceLimit = routing.PingAfter + routing.PongWait
	byteTime     = 10 * time.Nanosecond
)

// link is one end of a connection, and the direction that leads away from it. It keeps
// its frames in order, and loses those that are under way when it breaks. The two
// ends learn of the connection, and of its end, at different times.
type link struct {
	from, to *node
	back     *link
	delay    time.Duration
	clearAt  time.Duration // when the last frame so far arrives
	idleAt   time.Duration // when this end may close it for want of use
	broken   bool
	joined   bool // whether this end's policy has it in the backbone
}

func (w *world) delay(a, b int) time.Duration {
	return time.Duration(float64(w.latency) * (0.1 + 0.9*fixedDraw(^w.seed, min(a, b), max(a, b))))
}

// dial calls one of linked and failed. A dial that the shape or a partition forbids is
// not refused, but times out.
func (n *node) dial(to *node, linked func(*link), failed func()) {
	w, ended := n.world, false
	w.stats.dials++
	n.after(reallink.AnswerTimeout, func() {
		if !ended {
			ended = true
			failed()
		}
	})
	if to.refusing && n.side == to.side {
		n.after(2*w.delay(n.index, to.index), func() {
			if r := n.remote(to); n.awake() < r.resetUntil {
				r.refusedUntil = r.resetUntil
				r.touch()
			}
			ended = true
			failed()
		})
		return
	}
	to.after(3*w.delay(n.index, to.index)+w.upTo(w.handshake), func() {
		if ended || !w.permits(n, to) {
			return
		}
		l := to.accept(n)
		l.carry(0, func() {
			if l.back.up(routing.UnusedLinkLimit); !ended {
				ended = true
				linked(l.back)
			}
		})
	})
}

// accept returns n's end of a new link, or of one that another dial has made meanwhile.
func (n *node) accept(dialler *node) *link {
	l := &link{from: n, to: dialler, delay: n.world.delay(n.index, dialler.index)}
	l.back = &link{from: dialler, to: n, delay: l.delay, back: l}
	if own := n.remote(dialler).link; own != nil && !own.broken {
		l = own
	} else if theirs := dialler.remote(n).link; theirs != nil && !theirs.broken {
		l = theirs.back
	}
	l.up(routing.LinkIdleLimit)
	return l
}

func (l *link) up(idleLimit time.Duration) {
	n, r := l.from, l.from.remote(l.to)
	if r.link == l {
		return
	} else if r.link != nil {
		r.link.down()
	}
	n.world.note("%v has a link to %v", n, l.to)
	n.links, r.link, r.silentUntil, l.idleAt = append(n.links, l), l, 0, n.awake()+idleLimit
	r.resetUntil, r.refusedUntil = 0, 0
	for _, dead := range n.deaths {
		l.announce(dead)
	}
	n.policy.LinkUp(l.to.id)
	r.reroute()
}

// reset is down for a link that the other end, or a firewall, has closed.
func (l *link) reset() {
	if r := l.from.remote(l.to); r.link == l {
		r.resetUntil = l.from.awake() + routing.ResetMemory
		l.down()
	}
}

func (l *link) down() {
	if n, r := l.from, l.from.remote(l.to); r.link == l {
		n.world.note("%v has lost its link to %v", n, l.to)
		n.links, r.link = without(n.links, l), nil
		n.policy.LinkDown(l.to.id)
		l.followPolicy()
		r.reroute()
	}
}

// timeOut closes a link whose pings have had no answer.
func (l *link) timeOut() {
	if r := l.from.remote(l.to); r.link == l {
		r.silentUntil = l.from.awake() + routing.SilenceMemory
		l.cut(false)
		l.down()
	}
}

func (l *link) tick() {
	switch n := l.from; {
	case l.to.stopped && n.world.now-l.to.stoppedAt > silenceLimit:
		l.timeOut()
	case n.awake() >= l.idleAt && !l.joined && !n.policy.Wants(l.to.id) && n.remote(l.to).nextHop != nil:
		l.cut(false)
	}
}

// followPolicy notes whether the link has entered or left the backbone.
func (l *link) followPolicy() {
	w, was := l.from.world, l.joined
	switch l.joined = l.from.policy.Has(l.to.id); {
	case l.joined && !was:
		w.stats.joined++
		l.from.table.SetRTT(l.to.id, 2*l.delay)
	case was && !l.joined:
		w.stats.dropped++
		if !l.broken && l.back.joined && distances(l.from)[l.to.index] < 0 {
			w.stats.splits++
		}
	}
}

// carry runs arrive as a step of the far node, unless the link breaks first.
func (l *link) carry(size int, arrive func()) {
	w := l.from.world
	jitter := l.delay / 2
	if w.jittery && w.oneIn(20) {
		jitter = 8 * w.latency
	}
	l.clearAt = max(l.clearAt, w.now+l.delay+w.upTo(jitter)) + time.Duration(size)*byteTime
	l.to.expect(l.clearAt-w.now, func() {
		if !l.broken {
			arrive()
		}
	})
}

// stall holds up the frames that follow, so that other paths overtake them by far.
func (l *link) stall(d time.Duration) {
	w := l.from.world
	l.clearAt = max(l.clearAt, w.now+d)
	w.note("the link from %v to %v stalls until %v", l.from, l.to, l.clearAt)
}

// cut breaks a connection. Each end notices in its own time, which is long if
// the link only falls silent.
func (l *link) cut(silently bool) {
	if l.broken {
		return
	}
	w := l.from.world
	for _, end := range []*link{l, l.back} {
		if end.broken = true; silently {
			end.from.expect(silenceLimit-w.upTo(routing.PingAfter), end.timeOut)
		} else {
			end.from.expect(w.upTo(10*l.delay), end.reset)
		}
	}
}

// links returns the ends of all links that are not broken.
func (w *world) links() (sound []*link) {
	for _, n := range w.living {
		sound = append(sound, filter(n.links, func(l *link) bool { return !l.broken })...)
	}
	return sound
}

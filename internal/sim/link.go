package sim

import "time"

const (
	dialInterval = 250 * time.Millisecond
	// silenceLimit is how long it takes to notice that a link has gone silent.
	silenceLimit = 4500 * time.Millisecond
	byteTime     = 10 * time.Nanosecond
)

// shape says whether the nodes of ranks i < j among n can connect. Ranks close up
// when a node goes, so only a partition keeps nodes apart for long.
type shape func(i, j, n int) bool

func mesh(_, _, _ int) bool  { return true }
func chain(i, j, _ int) bool { return j == i+1 }
func ring(i, j, n int) bool  { return j == i+1 || j-i == n-1 }
func star(i, _, _ int) bool  { return i == 0 }

// link is one direction of a connection. It keeps its frames in order, and loses
// those that are under way when it breaks.
type link struct {
	from, to *node
	back     *link
	delay    time.Duration
	clearAt  time.Duration // when the last frame so far arrives
	broken   bool
}

// keepWired stands in for the backbone: it dials the links that the shape allows,
// and ends the others.
func (w *world) keepWired() {
	for side := range sides {
		nodes := filter(w.living, func(n *node) bool { return n.side == side })
		for j, b := range nodes {
			for i, a := range nodes[:j] {
				w.wire(a, b, w.shape(i, j, len(nodes)))
			}
		}
	}
	w.After(dialInterval, w.keepWired)
}

func (w *world) wire(a, b *node, allowed bool) {
	switch l := a.remote(b).link; {
	case l != nil && (!allowed || max(a.stoppedFor(), b.stoppedFor()) > silenceLimit):
		l.cut(false)
	case l == nil && b.remote(a).link == nil && allowed && !a.stopped && !b.stopped:
		l = &link{from: a, to: b, delay: w.latency/10 + w.upTo(w.latency*9/10)}
		l.back = &link{from: b, to: a, delay: l.delay, back: l}
		l.carry(0, l.back.up)
		a.do(l.up)
	}
}

func (l *link) up() {
	if l.broken {
		return
	}
	l.from.world.note("%v has a link to %v", l.from, l.to)
	l.from.remote(l.to).link = l
	l.from.table.LinkUp(l.to.id)
	l.from.table.SetRTT(l.to.id, 2*l.delay)
}

func (l *link) down() {
	if r := l.from.remote(l.to); r.link == l {
		l.from.world.note("%v has lost its link to %v", l.from, l.to)
		r.link = nil
		l.from.table.LinkDown(l.to.id)
	}
}

// carry has arrive run as a step of the far node.
func (l *link) carry(size int, arrive func()) {
	w := l.from.world
	jitter := l.delay / 2
	if w.jittery && w.oneIn(20) {
		jitter = 8 * w.latency
	}
	l.clearAt = max(l.clearAt, w.Now()+l.delay+w.upTo(jitter)) + time.Duration(size)*byteTime
	l.to.after(l.clearAt-w.Now(), func() {
		if !l.broken {
			arrive()
		}
	})
}

// stall holds up the frames that follow, so that other paths overtake them by far.
func (l *link) stall(d time.Duration) {
	w := l.from.world
	l.clearAt = max(l.clearAt, w.Now()+d)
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
		end.broken = true
		notice := w.upTo(4 * l.delay)
		if silently {
			notice = silenceLimit - w.upTo(time.Second)
		}
		end.from.after(notice, end.down)
	}
}

// cutLinks breaks the connections whose two ends match.
func (w *world) cutLinks(silently bool, match func(a, b *node) bool) {
	for _, l := range w.links() {
		if match(l.from, l.to) || match(l.to, l.from) {
			l.cut(silently)
		}
	}
}

func (w *world) links() (sound []*link) {
	for _, n := range w.living {
		for _, r := range n.remotes {
			if r.link != nil && !r.link.broken {
				sound = append(sound, r.link)
			}
		}
	}
	return sound
}

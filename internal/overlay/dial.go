package overlay

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/peer"
)

const (
	maxDials = 16

	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// For rescueTime after a node has lost its last route, the back-off stays
	// under rescueBackoff, so that a short cut heals before the node is given up.
	rescueTime    = 10 * time.Second
	rescueBackoff = 500 * time.Millisecond
	// abandonAfter is how long a node without a route is dialled.
	abandonAfter = time.Hour
)

// target is a node that this one keeps a link to, if it can.
type target struct {
	addrs []string
	// seed is the address at which it was joined, which may be the only one that
	// works and need not be among those that it advertises.
	seed string

	routed, linked bool
	lostAt         time.Duration // when it lost its last route

	dialling bool
	backoff  time.Duration
	nextDial time.Duration
}

// observe starts the back-off afresh when a node loses its link or its route.
func (t *target) observe(now time.Duration, routed, linked bool) {
	if t.routed && !routed {
		t.lostAt = now
	}
	if t.routed && !routed || t.linked && !linked {
		t.backoff, t.nextDial = 0, now
	}
	t.routed, t.linked = routed, linked
}

func (t *target) postpone(now time.Duration) {
	limit := maxBackoff
	if !t.routed && now-t.lostAt < rescueTime {
		limit = rescueBackoff
	}
	t.backoff = min(max(2*t.backoff, firstBackoff), limit)
	t.nextDial = now + t.backoff/2 + rand.N(t.backoff/2)
}

func (t *target) candidates() []string {
	if t.seed == "" || slices.Contains(t.addrs, t.seed) {
		return t.addrs
	}
	return append(slices.Clip(t.addrs), t.seed)
}

// Connect links the node to whichever member is at addr, and keeps it linked.
func (o *Overlay) Connect(ctx context.Context, addr string) (peer.ID, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.life, cancel)()
	conn, err := o.endpoint.Dial(ctx, peer.ID{}, []string{addr}, link.Member)
	if err != nil {
		return peer.ID{}, err
	}
	o.adopt(conn)

	o.mu.Lock()
	defer o.mu.Unlock()
	o.target(conn.Peer).seed = addr
	return conn.Peer, nil
}

// Introduce has the node keep a link to a member if it can, until the member
// leaves or has long been out of reach.
func (o *Overlay) Introduce(c link.Contact) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if c.ID != o.id && !o.hasLeft(c.ID) {
		o.target(c.ID).addrs = c.Candidates()
		o.dialsDue.raise()
	}
}

func (o *Overlay) target(id peer.ID) *target {
	t := o.targets[id]
	if t == nil {
		t = &target{routed: o.nextHop(id) != nil, linked: o.neighbours[id] != nil, lostAt: o.now}
		o.targets[id] = t
	}
	return t
}

func (o *Overlay) startDials() {
	if o.stage >= departed {
		return
	}
	for id, t := range o.targets {
		switch {
		case t.linked || t.dialling || o.now < t.nextDial || o.dialling == maxDials:
		case !t.routed && o.now-t.lostAt > abandonAfter:
			delete(o.targets, id)
		default:
			t.dialling = true
			o.dialling++
			addrs := t.candidates()
			o.running.Go(func() { o.dial(id, t, addrs) })
		}
	}
}

func (o *Overlay) dial(id peer.ID, t *target, addrs []string) {
	if conn, err := o.endpoint.Dial(o.life, id, addrs, link.Member); err == nil {
		o.adopt(conn)
	} else {
		o.log.Debug("dial failed", "peer", id.Short(), "why", err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	t.dialling = false
	t.postpone(o.now)
	o.dialling--
	o.dialsDue.raise()
}

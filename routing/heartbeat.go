package routing

import (
	"errors"
	"time"

	"github.com/phx-grid/phx/routing/link"
)

// SmallCluster is the most members for which a seed is not expected to be swamped.
const SmallCluster = 16

// The timeouts of a link. The simulator shares those that are exported.
const (
	// PingAfter is the silence after which a link is pinged. An unused link of a
	// large cluster waits that long for every membersPerPingStep members, up to lazyPingAfter.
	PingAfter          = time.Second
	membersPerPingStep = 32
	lazyPingAfter      = 10 * time.Second
	// PongWait is how long a pinged link may stay silent. It leaves room for a
	// pause of 3 s at the other end.
	PongWait = 3500 * time.Millisecond
	// seedPongWait is that for a link that nothing depends on yet. A joiner that
	// dialled again would only add to the load of a swamped seed.
	seedPongWait = 15 * time.Second
	// staleAfter is how long a ping is unanswered before the link yields to any new one.
	staleAfter = time.Second
	// SilenceMemory is how long a silent link counts against its node. Others may close
	// their links to it that much later, and only then is the last route gone.
	SilenceMemory = 2 * time.Second
	// ResetMemory is how long after the reset of a link a refused dial counts against its
	// node. It covers a dial that also waits for an answer over QUIC.
	ResetMemory = link.AnswerTimeout + time.Second

	// LinkIdleLimit is how long a link outside the backbone outlives its last use.
	LinkIdleLimit = time.Minute
	// UnusedLinkLimit is when the dialler closes one that has never been used.
	UnusedLinkLimit = 3 * time.Second
)

var (
	errSilent = errors.New("it went silent")
	errDied   = errors.New("its node has died")
	errIdle   = errors.New("it was idle")
)

// heartbeat tracks whether a link is alive, and whether it is still needed.
type heartbeat struct {
	lastHeard, lastUsed time.Duration
	// expected is set once anybody is known to have a use for the link.
	expected bool
	// probedAt is when the link was pinged for its silence, if it is silent still.
	probedAt time.Duration
	probed   bool

	// Pings are numbered. A pong shows that all frames before its ping were handled.
	pinged, ponged, theirPing uint64
	pingedBeforeGoodbye       uint64 // this node's own
	pingedAt                  time.Time
	leastRTT                  time.Duration
}

// use notes that a link carries somebody's traffic, or is about to.
func (o *Overlay) use(n *neighbour) {
	o.tickFast()
	n.lastUsed, n.expected = o.now, true
}

func (o *Overlay) checkHeartbeat(n *neighbour) {
	if n.carried.Swap(false) {
		o.use(n)
	}
	if n.heard.Swap(false) || n.handling.Load() {
		n.lastHeard, n.probed = o.now, false
	}
	patience, wait := PingAfter, PongWait
	if !n.expected || n.lastUsed < n.lastHeard-PingAfter {
		patience = min(PingAfter*time.Duration(1+o.size()/membersPerPingStep), lazyPingAfter)
		if n.ponged == 0 || o.size() > SmallCluster && !o.backbone.Has(n.id) {
			wait = seedPongWait
		}
	}
	switch {
	case n.probed && o.now-n.probedAt > wait:
		o.target(n.id).silentUntil = o.now + SilenceMemory
		o.disconnect(n, errSilent)
		o.checkAddresses()
	case n.conn.Kind == link.QUIC && n.lastHeard < o.now && o.hasDied(n.id):
		o.disconnect(n, errDied) // the system ends the other kinds, behind their last bytes
	case o.idle(n):
		o.disconnect(n, errIdle)
	case !n.probed && o.now-n.lastHeard >= patience:
		n.probed, n.probedAt = true, o.now
		n.ping()
	case o.stale(n) && wait == PongWait:
		o.tickFast() // so that the wait ends on time
	}
}

func (o *Overlay) stale(n *neighbour) bool {
	return n.probed && !n.heard.Load() && o.now-n.probedAt >= staleAfter
}

// idle reports whether a link can go: nobody uses it, and there is another way.
func (o *Overlay) idle(n *neighbour) bool {
	limit := LinkIdleLimit
	if n.conn.Dialled && !n.expected {
		limit = UnusedLinkLimit
	}
	if o.now-n.lastUsed < limit || o.backbone.Wants(n.id) {
		return false
	}
	_, routed := o.table.Lookup(n.id)
	return routed
}

// ping returns the number of the pong that will answer it.
func (n *neighbour) ping() uint64 {
	n.pingDue = true
	n.wake.raise()
	return n.pinged + 1
}

func (o *Overlay) receivePong(n *neighbour, number uint64) {
	n.ponged = number
	// The least time is the path's. The rest is queues and busy processors.
	if rtt := time.Since(n.pingedAt); number == n.pinged && (n.leastRTT == 0 || rtt < n.leastRTT) {
		n.leastRTT = rtt
		o.table.SetRTT(n.id, rtt)
	}
	o.noteInformed(n)
	o.progress.Raise()
}

package overlay

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/peer"
)

const (
	pingInterval = time.Second
	// silenceLimit ends a link. It leaves room for a pause of 3 s between pings.
	silenceLimit = 4500 * time.Millisecond
	// staleAfter is the silence after which a link yields to any new one.
	staleAfter = 2 * pingInterval
)

var (
	errSilent   = errors.New("it went silent")
	errReplaced = errors.New("a better link replaced it")
)

// neighbour is a link to another member. A reader and a writer serve it.
type neighbour struct {
	id   peer.ID
	conn *link.Conn
	// hangUp ends the reader and the writer, and does not block.
	hangUp context.CancelFunc
	wake   signal // for the writer

	heard    atomic.Bool // whether a frame has come since the last tick
	handling atomic.Bool // whether the reader is in one, and so cannot listen

	// The rest belongs to Overlay.mu.
	down      bool
	lastHeard time.Duration

	// What the writer has to send, in order of priority.
	pingDue, pongDue bool
	routesDue        bool
	departures       []departure
	refunds          ledger
	urgent           transitQueue   // acknowledgements and datagrams
	relayed          []transitQueue // chunks, by the hops that they have made
	ready            []*remote

	debts ledger // for chunks that the neighbour has to relay

	// Pings are numbered. A pong shows that all frames before its ping were handled.
	pinged, ponged, theirPing uint64
	pingedAt                  time.Time
	nextPing                  time.Duration
	leastRTT                  time.Duration
}

// adopt makes conn the link to its peer, unless there is a better one.
func (o *Overlay) adopt(conn *link.Conn) {
	if !o.tryAdopt(conn) {
		conn.Close()
	}
}

func (o *Overlay) tryAdopt(conn *link.Conn) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	old := o.neighbours[conn.Peer]
	if o.stage >= departed || old != nil && o.now-old.lastHeard < staleAfter && o.outranks(old.conn, conn) {
		return false
	}
	if old != nil {
		o.disconnect(old, errReplaced)
	}

	ctx, hangUp := context.WithCancel(o.life)
	n := &neighbour{
		id: conn.Peer, conn: conn, hangUp: hangUp, wake: newSignal(),
		lastHeard: o.now, pingDue: true, routesDue: true, departures: o.recentDepartures(),
	}
	o.neighbours[n.id] = n
	o.table.LinkUp(n.id)
	o.reroute(n.id)
	o.log.Debug("link up", "peer", n.id.Short(), "kind", conn.Kind)

	serve := func(loop func() error) {
		err := loop()
		o.mu.Lock()
		defer o.mu.Unlock()
		o.disconnect(n, err)
	}
	o.running.Go(func() { serve(func() error { return o.read(n) }) })
	o.running.Go(func() { serve(func() error { return o.write(ctx, n) }) })
	o.running.Go(func() {
		<-ctx.Done()
		conn.Close()
	})
	return true
}

// outranks decides between two links to one peer, the same way at both ends: the
// better kind, then the one that the lower identity dialled, then the newer.
func (o *Overlay) outranks(older, newer *link.Conn) bool {
	if older.Kind != newer.Kind {
		return older.Kind.Better(newer.Kind)
	}
	lower := o.id.Compare(older.Peer) < 0
	return older.Dialled != newer.Dialled && older.Dialled == lower
}

// disconnect ends a link. The flows send again whatever is lost with it.
func (o *Overlay) disconnect(n *neighbour, why error) {
	if n.down {
		return
	}
	n.down = true
	n.hangUp()
	delete(o.neighbours, n.id)
	o.log.Debug("link down", "peer", n.id.Short(), "why", why)

	for _, queue := range n.relayed {
		for _, t := range queue.frames {
			o.release(t)
		}
	}
	n.relayed, n.urgent = nil, transitQueue{}

	o.table.LinkDown(n.id)
	o.reroute(n.id)
	o.followRoutes()
	o.notify()
}

func (o *Overlay) checkPulse(n *neighbour) {
	if n.heard.Swap(false) || n.handling.Load() {
		n.lastHeard = o.now
	}
	switch {
	case o.now-n.lastHeard > silenceLimit:
		o.disconnect(n, errSilent)
	case o.now >= n.nextPing:
		n.ping()
	}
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
	o.notify()
}

// nextHop returns the link towards a node, or nil. A direct link needs no route,
// as it cannot be part of a loop.
func (o *Overlay) nextHop(to peer.ID) *neighbour {
	if n := o.neighbours[to]; n != nil {
		return n
	}
	if route, ok := o.table.Lookup(to); ok {
		return o.neighbours[route.NextHop]
	}
	return nil
}

// followRoutes acts on what the last call did to the routing table.
func (o *Overlay) followRoutes() {
	for _, id := range o.table.Changed() {
		o.reroute(id)
	}
	if o.table.Pending() {
		o.routesDirty.raise()
	}
}

func (o *Overlay) reroute(id peer.ID) {
	via := o.nextHop(id)
	if r := o.remotes[id]; r != nil {
		o.steer(r, via)
	}
	if t := o.targets[id]; t != nil {
		t.observe(o.now, via != nil, o.neighbours[id] != nil)
	}
	o.changes.raise()
}

func (o *Overlay) sendRoutes() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, n := range o.neighbours {
		n.routesDue = true
		n.wake.raise()
	}
}

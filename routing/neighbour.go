package routing

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/phx-grid/phx/routing/backbone"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

var errReplaced = errors.New("a better link replaced it")

// neighbour is a link to another member. A reader and a writer serve it.
type neighbour struct {
	id   peer.ID
	conn *link.Conn
	// hangUp ends life, and so the reader and the writer. It does not block.
	life   context.Context
	hangUp context.CancelFunc
	wake   wakeup // for the writer

	// own is the remote of the neighbour itself, or nil. To change it takes Overlay.mu.
	own atomic.Pointer[remote]
	reader
	writer writer

	// The rest belongs to Overlay.mu.
	down bool
	heartbeat

	// What the writer has to send, in order of priority.
	pingDue, pongDue bool
	backboneDue      []backbone.Message
	routesDue        bool
	goodbyes         []goodbye
	refunds          classBytes
	urgent           transitQueue   // acknowledgements and datagrams
	relayed          []transitQueue // chunks, by the hops that they have made
	ready            []*remote      // the flows that it is the first relay of

	debts classBytes // for chunks that the neighbour has to relay
	owes  classBytes // its own, for those that wait here outside the pool
}

// adopt makes conn the link to its peer, unless there is a better one. It is
// expected if the other end has asked for it, and so may have a use for it.
func (o *Overlay) adopt(conn *link.Conn, expected bool) {
	if !o.tryAdopt(conn, expected) {
		conn.Close()
	}
}

func (o *Overlay) tryAdopt(conn *link.Conn, expected bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tickSoon()
	old := o.neighbours[conn.Peer]
	if o.stage == closed || o.stage == departed && !conn.Dialled || old != nil && !o.stale(old) && o.outranks(old.conn, conn) {
		return false
	}
	if old != nil {
		expected = expected || old.expected
		o.disconnect(old, errReplaced)
	}

	ctx, hangUp := context.WithCancel(o.life)
	n := &neighbour{
		id: conn.Peer, conn: conn, life: ctx, hangUp: hangUp, wake: newWakeup(),
		heartbeat: heartbeat{lastHeard: o.now, lastUsed: o.now, expected: expected}, pingDue: true, goodbyes: o.recentGoodbyes(),
	}
	n.frames = newFrameReader(conn.Stream)
	n.writer = writer{neighbour: n, credit: o.linkCredit, shm: conn.Kind == link.SHM}
	o.neighbours[n.id] = n
	o.linked(n)
	o.backbone.LinkUp(n.id)
	o.reroute(n.id)
	o.followRoutes()
	o.log.Debug("link up", "peer", n.id.Short(), "kind", conn.Kind)

	o.running.Go(func() { o.serve(n) })
	return true
}

// serve runs a link's reader and writer, and closes it when its life ends.
func (o *Overlay) serve(n *neighbour) {
	var both sync.WaitGroup
	defer both.Wait()
	both.Go(func() { o.fail(n, o.read(n)) })
	both.Go(func() { o.fail(n, o.write(n)) })
	defer n.conn.Close()
	o.rpc.Resend(n.id)
	<-n.life.Done()
	if n.conn.Direct != nil { // Close unmaps shared memory, so all its users must have stopped
		n.conn.Direct.Interrupt()
		both.Wait()
		n.writer.close()
		o.forgetPolled(n)
	}
}

func (o *Overlay) fail(n *neighbour, why error) {
	o.logViolation(n.id, "closing its link", why)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.noteReset(n)
	o.disconnect(n, why)
}

// outranks decides between two links to one peer, the same way at both ends: the
// better kind, then the one that the lower identity dialled, then the later dial.
func (o *Overlay) outranks(older, newer *link.Conn) bool {
	if older.Kind != newer.Kind {
		return older.Kind.Better(newer.Kind)
	}
	if older.Dialled == newer.Dialled {
		return older.Serial > newer.Serial
	}
	return older.Dialled == (o.id.Compare(older.Peer) < 0)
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

	o.tickSoon()
	o.backbone.LinkDown(n.id)
	o.dropDetours(func(d detour) bool { return d.relay == n })
	o.reroute(n.id)
	o.followRoutes()
	o.progress.Raise()
}

package routing

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// target is what a node knows about making a link to another.
type target struct {
	id    peer.ID
	addrs []string
	// seed is the address at which it was joined, which may be the only one that
	// works and need not be among those that it advertises.
	seed string
	// reached is where this node's latest dial found it.
	reached netip.AddrPort
	// silentUntil is how long the silence of its last link counts against it.
	silentUntil time.Duration
	// resetUntil is how long a refused dial counts against it, since its last link was
	// reset. refusedUntil is the same once a dial has been refused.
	resetUntil, refusedUntil time.Duration

	attempt *attempt // the attempt at a link that is under way
	failure backoff  // of attempts
	// calling and punching are set while this node dials at the other's request.
	calling, punching bool

	search chan struct{} // closed when the search for a shortcut that is under way ends
	rest   backoff       // between searches
}

// backoff remembers a failure for a time that doubles with each.
type backoff struct{ since, length time.Duration }

const (
	// A failed try for a link or a relay is remembered for a time that doubles between these bounds.
	firstBackoff = 5 * time.Second
	lastBackoff  = 5 * time.Minute
)

func (b *backoff) extend(now, limit time.Duration) {
	b.since, b.length = now, min(max(2*b.length, firstBackoff), limit)
}

// holds reports whether the failure still counts, if it may for at most limit.
func (b *backoff) holds(now, limit time.Duration) bool { return now < b.since+min(b.length, limit) }

func (t *target) candidates() []string {
	if t.seed == "" || slices.Contains(t.addrs, t.seed) {
		return t.addrs
	}
	return append(slices.Clip(t.addrs), t.seed)
}

func (o *Overlay) target(id peer.ID) *target {
	t := o.targets[id]
	if t == nil {
		t = &target{id: id}
		o.targets[id] = t
	}
	return t
}

// Connect links the node to the member want at addr, or to whichever is there if want is zero.
func (o *Overlay) Connect(ctx context.Context, want peer.ID, addr string) (peer.ID, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.life, cancel)()
	conn, err := o.endpoint.Dial(ctx, want, []string{addr}, link.Member)
	if err != nil {
		return peer.ID{}, err
	}
	o.adopt(conn, false)

	o.mu.Lock()
	defer o.mu.Unlock()
	o.target(conn.Peer).seed = addr
	return conn.Peer, nil
}

// AwaitBackbone waits until the backbone leads to a node, and so to all that it
// knows, or the link to it has gone. It fails if there are then no routes at all.
func (o *Overlay) AwaitBackbone(ctx context.Context, id peer.ID) error {
	var routed bool
	err := o.await(ctx, func() bool {
		_, routed = o.table.Lookup(id)
		if routed || o.neighbours[id] != nil {
			return routed
		}
		routed = len(slices.Collect(o.table.Reachable())) > 0
		return true
	})
	if err == nil && !routed {
		return rpc.ErrNoRoute
	}
	return err
}

// Introduce tells the node where a member can be dialled. The backbone may then
// choose it, and dials it whenever it has no route.
func (o *Overlay) Introduce(c link.Contact) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if c.ID == o.id || o.hasEnded(c.ID) {
		return
	}
	t, addrs := o.target(c.ID), c.Candidates()
	if o.backbone.Knows(c.ID) && slices.Equal(t.addrs, addrs) {
		return
	}
	t.addrs, t.failure, t.rest = addrs, backoff{}, backoff{}
	o.tickSoon()
	o.backbone.Learn(c.ID)
	o.followRoutes()
}

// SetAwaited says whether a member without a route is still waited for. It is then dialled
// often, however long it has been away.
func (o *Overlay) SetAwaited(id peer.ID, awaited bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.backbone.Await(id, awaited)
}

// forgetTargets drops the nodes that the backbone has given up on.
func (o *Overlay) forgetTargets() {
	for id, t := range o.targets {
		if !o.backbone.Knows(id) && o.nextHop(id) == nil && t.attempt == nil {
			delete(o.targets, id)
		}
	}
}

// DialBack returns the kinds of link by which this node reaches the endpoint id
// at addrs.
func (o *Overlay) DialBack(ctx context.Context, id peer.ID, addrs []string) []link.Kind {
	return slices.Concat(cond.Map([]link.Kind{link.TCP, link.QUIC}, func(kind link.Kind) []link.Kind {
		conn, err := o.endpoint.DialOver(ctx, kind, id, addrs, link.Probe)
		if err != nil {
			return nil
		}
		conn.Close()
		return []link.Kind{kind}
	})...)
}

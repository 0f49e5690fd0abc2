package routing

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing/lifeline"
	"github.com/phx-grid/phx/routing/peer"
)

// goodbyeMemory is how long a goodbye is repeated on new links, so that it reaches
// nodes that were cut off, or were joining, when it was said.
const goodbyeMemory = 2 * time.Minute

// goodbyeSearch bounds a leaver's search for somebody to say goodbye to.
const goodbyeSearch = 3 * time.Second

// stage is how far the node is on its way out.
type stage uint8

const (
	active   stage = iota
	sealed         // it sends no new message
	departed       // it has said goodbye, and accepts no new link
	closed
)

// goodbye says that a node has left. It floods the links, so it also reaches nodes
// that the leaver never heard of, and outlives the leaver.
type goodbye struct {
	id peer.ID
	at time.Duration
	// died is set if the node has not left, and this is a witness's news of its death.
	died bool
}

// Depart flushes all flows, and then tells the cluster that the node has left.
// Later messages are discarded. The node goes on relaying until it is closed.
func (o *Overlay) Depart(ctx context.Context) error {
	if err := o.rpc.Flush(ctx); err != nil {
		return err
	}
	// The first flush lets handlers answer what arrives meanwhile. The second
	// puts those answers before the goodbye.
	if err := o.Flush(ctx); err != nil {
		return err
	}
	o.mu.Lock()
	o.stage = max(o.stage, sealed)
	o.sealed.Store(true)
	o.mu.Unlock()
	if err := o.Flush(ctx); err != nil {
		return err
	}
	return o.SayGoodbye(ctx)
}

// SayGoodbye is [Overlay.Depart] without the flush, for a node whose messages no
// longer matter.
func (o *Overlay) SayGoodbye(ctx context.Context) error {
	o.mu.Lock()
	if o.stage < departed {
		o.stage = departed
		o.sealed.Store(true)
		o.tickSoon()
		o.lifeline.SayGoodbye() // first, so that no witness announces the death of a node that has left
		o.floodGoodbye(goodbye{id: o.id, at: o.now})
		for _, n := range o.neighbours {
			n.pingedBeforeGoodbye = n.pinged
			o.noteInformed(n)
		}
	}
	o.mu.Unlock()
	return o.Settle(ctx)
}

// Settle waits until each neighbour has heard every goodbye that this node knows
// of, or has lost its link.
//
// If this node's own goodbye has reached only nodes that have left too, and that
// lead to nobody else, the backbone is given a moment to dial one that stays.
func (o *Overlay) Settle(ctx context.Context) error {
	goals := map[*neighbour]uint64{}
	o.mu.Lock()
	o.tickFast()
	patience := o.now + goodbyeSearch
	o.mu.Unlock()

	waiting := 0
	err := o.await(ctx, func() bool {
		for _, n := range o.neighbours {
			if _, asked := goals[n]; !asked {
				goals[n] = n.ping()
			}
			if !o.goodbyeDelivered() { // a route may have come since its acknowledgement
				o.noteInformed(n)
			}
		}
		waiting = 0
		for n, goal := range goals {
			if n.ponged < goal && !n.down {
				waiting++
			}
		}
		alone := len(o.remotes) <= 1 // one flow is to the node itself
		return waiting == 0 && (o.goodbyeDelivered() || o.now >= patience || alone)
	})
	if err != nil && waiting > 0 {
		return fmt.Errorf("%d nodes have not acknowledged the goodbye: %w", waiting, err)
	}
	return nil
}

// noteInformed records the members that n is sure to bring this node's goodbye to. It
// is called as soon as n has acknowledged it, since a moment later n may be gone.
func (o *Overlay) noteInformed(n *neighbour) {
	// A relay that has left stays until it has our goodbye, and may then be gone
	// before its pong is.
	if o.stage != departed || n.ponged <= n.pingedBeforeGoodbye && !o.hasLeft(n.id) {
		return
	}
	o.informed[n.id] = struct{}{}
	for id := range o.remotes {
		if o.nextHop(id) == n {
			o.informed[id] = struct{}{}
		}
	}
}

// goodbyeDelivered reports whether this node's goodbye reaches a member that is still running.
func (o *Overlay) goodbyeDelivered() bool {
	for id := range o.informed {
		if !o.hasEnded(id) {
			return true
		}
	}
	return false
}

// Relaying reports whether others' messages have lately passed through the node.
func (o *Overlay) Relaying() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.now < o.relayUntil
}

func (o *Overlay) receiveGoodbye(d goodbye) {
	if d.id == o.id || o.hasLeft(d.id) || d.died && o.hasEnded(d.id) {
		return
	}
	if d.died {
		// Its flow stays open for its last messages, until membership severs it.
		o.log.Debug("a witness has seen a node die", "peer", d.id.Short())
		o.gone.add(d.id).died = true
		o.tickFast() // a link over QUIC has to be closed
	} else {
		if r := o.remotes[d.id]; r != nil {
			o.drop(r, 0)
			o.report(Ending{Peer: d.id, Left: true})
		}
		o.gone.add(d.id).left = true
		if n := o.neighbours[d.id]; n != nil {
			o.noteInformed(n)
		}
	}
	delete(o.targets, d.id)
	o.markChanged(d.id)
	o.tickSoon()
	o.backbone.Forget(d.id)
	o.followRoutes()
	o.floodGoodbye(d)
}

func (o *Overlay) floodGoodbye(d goodbye) {
	o.goodbyes = append(o.recentGoodbyes(), d)
	for _, n := range o.neighbours {
		n.goodbyes = append(n.goodbyes, d)
		n.wake.raise()
	}
}

func (o *Overlay) recentGoodbyes() []goodbye {
	return slices.DeleteFunc(slices.Clone(o.goodbyes), func(d goodbye) bool { return o.now-d.at > goodbyeMemory })
}

// Dismiss says goodbye for a node whose process is known to have exited, so that
// nobody waits for it. Its messages may have been lost, so they must no longer matter.
func (o *Overlay) Dismiss(id peer.ID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tickSoon()
	o.receiveGoodbye(goodbye{id: id, at: o.now})
}

// Lifeline returns where the members on this machine can witness the node's death.
func (o *Overlay) Lifeline() lifeline.Address { return o.lifeline.Address }

// AnnounceDeath tells the cluster that a node has ended without a goodbye. That is final,
// so only a witness may say it.
func (o *Overlay) AnnounceDeath(id peer.ID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tickSoon()
	o.receiveGoodbye(goodbye{id: id, at: o.now, died: true})
}

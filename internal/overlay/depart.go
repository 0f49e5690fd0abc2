package overlay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/peer"
)

// departureMemory is how long a goodbye is repeated on new links. It outlasts
// the gossip that could tell a joiner that the node is still there.
const departureMemory = 2 * time.Minute

// stage is how far the node is on its way out.
type stage uint8

const (
	active   stage = iota
	sealed         // it sends no new message
	departed       // it has said goodbye, and takes no new link
	closed
)

// departure is a node's goodbye. It floods the links, so it also reaches nodes
// that the leaver never heard of, and outlives the leaver.
type departure struct {
	id peer.ID
	at time.Duration
}

// Depart flushes all flows, and then tells the cluster that the node has left.
// Later messages are discarded. The node goes on relaying until it is closed.
func (o *Overlay) Depart(ctx context.Context) error {
	// The first flush lets handlers answer what arrives meanwhile. The second
	// puts those answers before the goodbye.
	for _, next := range []stage{sealed, departed} {
		if err := o.Flush(ctx); err != nil {
			return err
		}
		o.mu.Lock()
		o.stage = max(o.stage, next)
		o.mu.Unlock()
	}
	o.mu.Lock()
	o.spread(departure{o.id, o.now})
	o.mu.Unlock()
	return o.Settle(ctx)
}

// Settle waits until each neighbour has heard every goodbye that this node knows
// of, or has lost its link.
func (o *Overlay) Settle(ctx context.Context) error {
	goals := map[*neighbour]uint64{}
	o.mu.Lock()
	for _, n := range o.neighbours {
		goals[n] = n.ping()
	}
	o.mu.Unlock()

	err := o.await(ctx, func() bool {
		maps.DeleteFunc(goals, func(n *neighbour, goal uint64) bool { return n.down || n.ponged >= goal })
		return len(goals) == 0
	})
	if err != nil {
		return fmt.Errorf("%d nodes have not acknowledged the goodbye: %w", len(goals), err)
	}
	return nil
}

// Relaying reports whether others' messages have lately passed through the node.
func (o *Overlay) Relaying() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.now < o.relayUntil
}

func (o *Overlay) learnDeparture(d departure) {
	if d.id == o.id || o.hasLeft(d.id) {
		return
	}
	if r := o.remotes[d.id]; r != nil {
		o.drop(r, 0)
		o.report(Ending{Peer: d.id, Left: true})
	}
	o.gone.add(d.id).left = true
	delete(o.targets, d.id)
	o.spread(d)
}

func (o *Overlay) spread(d departure) {
	o.departures = append(o.recentDepartures(), d)
	for _, n := range o.neighbours {
		n.departures = append(n.departures, d)
		n.wake.raise()
	}
}

func (o *Overlay) recentDepartures() []departure {
	return slices.DeleteFunc(slices.Clone(o.departures), func(d departure) bool { return o.now-d.at > departureMemory })
}

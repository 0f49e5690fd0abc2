package overlay

import (
	"bytes"
	"context"
	"math/rand/v2"

	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/routing"
	"github.com/phx-grid/phx/internal/wire"
)

// A card is what a node says about itself, in membership's encoding. It goes
// ahead of the first offer of a route to that node on each link, so whoever has
// a route knows where it leads. Gossip alone would take much longer and wake
// every node many times over, where this shares the routes' writes.

const (
	// maxCardBytes is what memberlist allows.
	maxCardBytes = 512
	// maxTips is more than a full mesh has, so that a large cluster looks large.
	maxTips = 16
)

// SetCard sets the card that goes with routes to id, which may be this node.
func (o *Overlay) SetCard(id peer.ID, card []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if id == o.id {
		o.card = card
	} else if !o.hasLeft(id) {
		o.target(id).card = card
	}
}

func (o *Overlay) cardOf(id peer.ID) []byte {
	if id == o.id {
		return o.card
	}
	if t := o.targets[id]; t != nil {
		return t.card
	}
	return nil
}

// gatherCards adds the cards that must precede the given updates.
func (o *Overlay) gatherCards(w *writer, updates []routing.Update) {
	for _, u := range updates {
		if u.Seq == 0 {
			delete(w.carded, u.Dest)
		} else if card := o.cardOf(u.Dest); card != nil && !w.carded[u.Dest] {
			w.carded[u.Dest] = true
			w.batch.card(u.Dest, card)
		}
	}
}

// gatherTips opens a link to a newcomer with this node's card and, for one that
// has dialled, a sample of others. With those it can find its place in the
// backbone, and need not wait in line at a seed that hundreds have come to.
func (o *Overlay) gatherTips(w *writer) {
	if _, routed := o.table.Lookup(w.id); routed || o.card == nil {
		return
	}
	w.batch.card(o.id, o.card)
	if w.conn.Dialled {
		return
	}
	var ids []peer.ID
	for id, t := range o.targets {
		if t.card != nil && id != w.id && o.nextHop(id) != nil {
			ids = append(ids, id)
		}
	}
	rand.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	for _, id := range ids[:min(len(ids), maxTips)] {
		w.batch.card(id, o.targets[id].card)
	}
}

func (b *batch) card(id peer.ID, card []byte) {
	b.begin(frameCard)
	b.Peer(id)
	b.Bytes(card)
	b.end()
}

func (o *Overlay) receiveCard(r *wire.Reader) {
	id, card := r.Peer(), r.Bytes()
	if len(card) > maxCardBytes {
		r.Fail()
	}
	if r.Done() == nil && o.cardOf(id) == nil && !o.hasLeft(id) {
		o.target(id).card = bytes.Clone(card)
		o.touch(id)
	}
}

// Greeted waits for the first frames on the link to a node, and reports whether
// its cluster is too large for them to have named everybody.
func (o *Overlay) Greeted(ctx context.Context, id peer.ID) (crowded bool, err error) {
	err = o.await(ctx, func() bool {
		crowded = len(o.targets) > maxTips
		n := o.neighbours[id]
		return n == nil || n.ponged > 0
	})
	return crowded, err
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
		for range o.table.Reachable() {
			routed = true
			break
		}
		return true
	})
	if err == nil && !routed {
		return errNoRoute
	}
	return err
}

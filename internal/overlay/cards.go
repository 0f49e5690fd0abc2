package overlay

import (
	"bytes"

	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing"
)

// A card is what a node says about itself, in membership's encoding. It goes
// ahead of the first offer of a route to that node on each link, so whoever has
// a route knows where it leads. Gossip alone would take much longer and wake
// every node many times over, where this shares the routes' writes.

// maxCardBytes is what memberlist allows.
const maxCardBytes = 512

// Card returns a node's card, or nil.
func (o *Overlay) Card(id peer.ID) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.cardOf(id)
}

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
			w.batch.begin(frameCard)
			w.batch.Peer(u.Dest)
			w.batch.Bytes(card)
			w.batch.end()
		}
	}
}

func (o *Overlay) receiveCard(r *wire.Reader) {
	id, card := r.Peer(), r.Bytes()
	if len(card) > maxCardBytes {
		r.Fail()
	}
	if r.Done() == nil && o.cardOf(id) == nil && !o.hasLeft(id) {
		o.target(id).card = bytes.Clone(card)
		o.changes.raise()
	}
}

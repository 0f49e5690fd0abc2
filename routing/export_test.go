package routing

import (
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

const LinkCreditBytes = linkCreditBytes

// RemoveRelayPool leaves the node with only its links' credit.
func (o *Overlay) RemoveRelayPool() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.poolFree -= relayPoolBytes
}

// Links returns the number of the node's links, and how many are in the backbone.
func (o *Overlay) Links() (all, backbone int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id := range o.neighbours {
		if o.backbone.Has(id) {
			backbone++
		}
	}
	return len(o.neighbours), backbone
}

// RelayedBytes returns how much waits in the node for a next hop.
func (o *Overlay) RelayedBytes() (bytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, n := range o.neighbours {
		for _, q := range n.relayed {
			bytes += q.bytes
		}
	}
	return bytes
}

// Debts returns how much the node's neighbours have yet to refund.
func (o *Overlay) Debts() (bytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, n := range o.neighbours {
		bytes += n.debts.total
	}
	return bytes
}

// StartWithoutTicks is Start for a node in which nothing makes up for a lost wake-up.
func (o *Overlay) StartWithoutTicks() {
	o.running.Go(func() { o.endpoint.Serve(o.life, o.accept) })
}

// Redial makes a new link to a node, which takes the place of an older one that this node has dialled.
func (o *Overlay) Redial(to *Overlay) { o.dial(to.id, "", []string{to.Addr()}, link.Wanted, true) }

// BreakLink ends the link to a node, if there is one.
func (o *Overlay) BreakLink(to *Overlay) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := o.neighbours[to.id]; n != nil {
		o.disconnect(n, errSilent)
	}
}

// SendInOrder is Send with an order of the test's.
func (o *Overlay) SendInOrder(to peer.ID, ch Channel, order flow.Order, head, body []byte) {
	o.sendInOrder(to, ch, order, head, body)
}

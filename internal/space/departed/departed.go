// Package departed holds frames for nodes that have left or failed, in case they
// come back soon. The overlay would discard them.
//
// After a partition, nodes see each other return at different times, and a new
// process may be admitted to a space before we see its node. Dropping frames
// for it would get one of us evicted. So they wait for [Grace]. Their senders'
// credit bounds them, as it does the overlay's queues.
package departed

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

const (
	// maxNodes is how many departed nodes are remembered.
	maxNodes = 4096
	// Grace is how long frames wait for a departed node to come back.
	Grace = 10 * time.Second
)

// Nodes is the nodes that have lately left or failed. All of its owner's frames go
// out through it. It is safe for concurrent use.
type Nodes struct {
	transmit func(to peer.ID, head, body []byte)
	// dropped is told of a node that did not come back for its frames.
	dropped func(peer.ID)

	mu     sync.Mutex
	nodes  map[peer.ID]bool
	order  []peer.ID // oldest first
	held   map[peer.ID]*heldFrames
	closed bool
}

type heldFrames struct {
	frames []heldFrame
	expiry *time.Timer
}

type heldFrame struct{ head, body []byte }

// New returns a set of no nodes, which hands frames to transmit.
func New(transmit func(to peer.ID, head, body []byte), dropped func(peer.ID)) *Nodes {
	return &Nodes{transmit: transmit, dropped: dropped, nodes: map[peer.ID]bool{}, held: map[peer.ID]*heldFrames{}}
}

// Has reports whether a node has departed, and not come back.
func (d *Nodes) Has(node peer.ID) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.nodes[node]
}

// Add notes that a node has left or failed.
func (d *Nodes) Add(node peer.ID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.nodes[node] {
		return
	}
	if len(d.order) == maxNodes {
		delete(d.nodes, d.order[0])
		d.order = d.order[1:]
	}
	d.nodes[node], d.order = true, append(d.order, node)
}

// Remove notes that a node is present, and sends what has waited for it.
func (d *Nodes) Remove(node peer.ID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.nodes[node] {
		delete(d.nodes, node)
		d.order = slices.DeleteFunc(d.order, func(other peer.ID) bool { return other == node })
	}
	if held := d.held[node]; held != nil {
		held.expiry.Stop()
		delete(d.held, node)
		for _, f := range held.frames {
			d.transmit(node, f.head, f.body)
		}
	}
}

// Send transmits a frame, or holds it if its node has departed. head is copied.
func (d *Nodes) Send(to peer.ID, head, body []byte) {
	if !d.Hold(to, head, body) {
		d.transmit(to, head, body)
	}
}

// Hold is Send for a caller that transmits the frame itself, unless it is held.
func (d *Nodes) Hold(to peer.ID, head, body []byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	held := d.held[to]
	if d.closed || held == nil && !d.nodes[to] {
		return false
	}
	if held == nil {
		held = &heldFrames{}
		held.expiry = time.AfterFunc(Grace, func() { d.expire(to, held) })
		d.held[to] = held
	}
	held.frames = append(held.frames, heldFrame{bytes.Clone(head), body})
	return true
}

func (d *Nodes) expire(node peer.ID, held *heldFrames) {
	d.mu.Lock()
	due := d.held[node] == held
	if due {
		delete(d.held, node)
	}
	d.mu.Unlock()
	if due {
		d.dropped(node)
	}
}

// Close discards the frames that wait, and tells nobody.
func (d *Nodes) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, held := range d.held {
		held.expiry.Stop()
	}
	d.held, d.closed = nil, true
}

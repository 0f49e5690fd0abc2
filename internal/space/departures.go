package space

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/peer"
)

const (
	// departuresKept is how many departed nodes a Host remembers.
	departuresKept = 4096
	// returnGrace is how long frames wait for a departed node to come back.
	returnGrace = 10 * time.Second
)

// departures is the nodes that have lately left or failed. To forget one costs
// only time: a frame for it has the membership report it again.
//
// All frames go out through here. After a partition, nodes see each other return
// at different times, and a new process may be admitted before we see its node.
// To drop its frames would cost it, or us, the place in the space. So they wait
// a while, bounded by the same credit as the overlay's queues.
type departures struct {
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

func newDepartures(transmit func(to peer.ID, head, body []byte), dropped func(peer.ID)) *departures {
	return &departures{transmit: transmit, dropped: dropped, nodes: map[peer.ID]bool{}, held: map[peer.ID]*heldFrames{}}
}

func (d *departures) has(node peer.ID) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.nodes[node]
}

func (d *departures) add(node peer.ID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.nodes[node] {
		return
	}
	if len(d.order) == departuresKept {
		delete(d.nodes, d.order[0])
		d.order = d.order[1:]
	}
	d.nodes[node], d.order = true, append(d.order, node)
}

// remove notes that a node is present, and sends what has waited for it.
func (d *departures) remove(node peer.ID) {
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

func (d *departures) send(to peer.ID, head, body []byte) {
	if !d.hold(to, head, body) {
		d.transmit(to, head, body)
	}
}

func (d *departures) hold(to peer.ID, head, body []byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	held := d.held[to]
	if d.closed || held == nil && !d.nodes[to] {
		return false
	}
	if held == nil {
		held = &heldFrames{}
		held.expiry = time.AfterFunc(returnGrace, func() { d.expire(to, held) })
		d.held[to] = held
	}
	held.frames = append(held.frames, heldFrame{bytes.Clone(head), body})
	return true
}

func (d *departures) expire(node peer.ID, held *heldFrames) {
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

func (d *departures) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, held := range d.held {
		held.expiry.Stop()
	}
	d.held, d.closed = nil, true
}

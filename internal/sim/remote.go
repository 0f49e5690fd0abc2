package sim

import (
	"bytes"
	"hash/crc32"
	"time"

	"github.com/phx-grid/phx/internal/space/departed"
	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/flow"
)

// failAfter is how long a node must be without a route to have failed. One that
// has never been present gets twice that.
const failAfter = 4 * time.Second

const (
	channelLoad   = iota
	channelNotice // shows a node that it was given up
)

// remote is what one node knows of another: the flow, the link if there is one,
// and the failure detector's record.
type remote struct {
	near, far *node
	link, via *link

	flow      *flow.Flow // nil before the first, and once it is dropped
	assembler *flow.Assembler
	sent      uint64 // how far the flow's stream has ever been sent

	// While buried, all to and from the node is discarded. Its next flow has nextEpoch.
	buried, left bool
	nextEpoch    uint64

	present  bool
	ending   bool // the flow has ended, and the workload is yet to be told
	routedAt time.Duration

	held   []heldFrame
	heldAt time.Duration
}

type heldFrame struct{ head, body []byte }

func (n *node) remote(far *node) *remote {
	for len(n.remotes) <= far.index {
		n.remotes = append(n.remotes, &remote{near: n, far: n.world.nodes[len(n.remotes)]})
	}
	return n.remotes[far.index]
}

// open reports whether there is a flow, and begins the first if need be.
func (r *remote) open() bool {
	if r.flow == nil && !r.buried {
		r.flow, r.assembler = flow.New(r.nextEpoch), &flow.Assembler{}
		r.sent, r.routedAt = 0, r.near.awake
	}
	return r.flow != nil
}

func (r *remote) busy() bool { return r.flow != nil && !r.flow.Idle() }

// post sends a message, or holds it as package departed does, if membership's last
// word was that the node has gone.
func (r *remote) post(head, body []byte) {
	if !r.buried || r.ending {
		r.send(channelLoad, head, body)
		return
	}
	if len(r.held) == 0 {
		r.heldAt = r.near.awake
	}
	r.held = append(r.held, heldFrame{bytes.Clone(head), body})
}

func (r *remote) send(channel uint8, head, body []byte) {
	if r.open() {
		r.flow.Send(channel, head, body)
	}
}

// steer follows the routes. A direct link needs none.
func (r *remote) steer() {
	via := r.link
	if via == nil && r.far != r.near {
		if route, ok := r.near.table.Lookup(r.far.id); ok {
			via = r.near.remote(r.near.world.node(route.NextHop)).link
		}
	}
	if via != r.via && r.flow != nil {
		r.flow.Rewind()
	}
	r.via = via
}

func (r *remote) transmit() {
	f := r.flow
	if f == nil || r.via == nil || !f.Ready() && !f.AckDue() {
		return
	}
	back := r.far.remote(r.near)
	if ack, ok := f.NextAck(); ok {
		r.near.forward(r.far, 0, 0, func() { back.receiveAck(ack) })
	}
	for f.Ready() {
		chunk, parts := f.Next(nil)
		data := bytes.Join(parts, nil)
		f.Written()
		if chunk.Offset < r.sent && len(data) > 0 && r.via != r.link {
			r.near.world.reach("resend through a relay")
		}
		r.sent = max(r.sent, chunk.Offset+uint64(len(data)))
		r.near.forward(r.far, 0, len(data), func() { back.receiveChunk(chunk, data) })
	}
}

// forward passes a frame on hop by hop. A node without a route drops it. So does a
// lossy relay now and then, as if its link had been replaced with no change of route.
func (n *node) forward(to *node, hops, size int, arrive func()) {
	switch w, via := n.world, n.remote(to).via; {
	case n == to:
		arrive()
	case via == nil || hops == dsdv.MaxHops:
	case hops > 0 && w.lossy && w.oneIn(100):
	default:
		via.carry(size, func() { via.to.forward(to, hops+1, size, arrive) })
	}
}

func (r *remote) receiveAck(ack flow.Ack) {
	if ack.Gap != 0 {
		r.near.world.reach("gap in a flow")
	}
	if r.flow != nil && r.flow.ReceiveAck(ack) != nil {
		r.reset(ack.Epoch)
	}
}

func (r *remote) receiveChunk(chunk flow.Chunk, data []byte) {
	if !r.open() {
		return
	}
	w := r.near.world
	fresh, err := r.flow.Receive(chunk, data)
	if err != nil {
		r.reset(chunk.Epoch)
		return
	}
	err = r.assembler.Feed(fresh, func(channel uint8, head, body []byte) {
		if w.trace != nil {
			w.note("%v gets from %v: %.24x and %d bytes (%08x)", r.near, r.far, head, len(body), crc32.ChecksumIEEE(body))
		}
		if channel == channelLoad && !r.near.dead {
			w.load.receive(r.near, r.far, head, body)
		}
	})
	if err != nil {
		w.violate(onceInOrder, "from %v to %v: %v", r.far, r.near, err)
	}
	r.flow.Handled(chunk)
}

// reset follows the far end in giving up the flow.
func (r *remote) reset(nextEpoch uint64) {
	r.near.world.reach("flow reset by its far end")
	r.bury(nextEpoch)
}

func (r *remote) goodbye() {
	r.left = true
	r.bury(0)
}

func (r *remote) bury(nextEpoch uint64) {
	r.flow, r.nextEpoch = nil, nextEpoch
	r.buried, r.ending, r.present = true, true, false
}

// review is the failure detector. It keeps the contract of package discovery: when
// frames may have been lost, each end reports the other as lost, and then as found
// if there is a route again.
func (r *remote) review() {
	n, w := r.near, r.near.world
	limit := failAfter
	if !r.present {
		limit *= 2
	}
	if r.via != nil {
		r.routedAt = n.awake
	} else if r.flow != nil && n.awake-r.routedAt >= limit {
		r.bury(r.flow.Epoch() + 1)
	}
	if r.ending || len(r.held) > 0 && n.awake-r.heldAt >= departed.Grace {
		r.ending, r.held = false, nil
		w.note("%v has lost %v", n, r.far)
		w.load.lost(n, r.far)
	}
	if !r.present && !r.left && r.via != nil {
		again := r.buried
		r.present, r.buried = true, false
		if r.open(); again {
			r.send(channelNotice, nil, nil)
		}
		for _, f := range r.held {
			r.send(channelLoad, f.head, f.body)
		}
		r.held = nil
		w.note("%v has found %v", n, r.far)
		w.load.found(n, r.far)
	}
}

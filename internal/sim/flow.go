package sim

import (
	"bytes"
	"hash/crc32"
	"slices"
	"time"

	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/flow"
)

const loopDelay = 20 * time.Microsecond // of a message from a node to itself

const (
	channelLoad   = iota
	channelNotice // its message shows a node that it was given up
)

// remote is what the node near knows of the node far.
type remote struct {
	near, far *node
	link      *link // the direct one, if any
	nextHop   *node // by the routing table
	via       *link // on which frames for far go out
	// silentUntil is how long the failure detector is told that the link timed out.
	silentUntil time.Duration

	flow      *flow.Flow // nil before the first, and once it is dropped
	assembler flow.Assembler
	sent      uint64 // how far the flow's stream has ever been sent
	// While dropped is set, all to and from far is discarded. The next flow has nextEpoch.
	dropped   bool
	nextEpoch uint64

	member
}

func (n *node) remote(far *node) *remote {
	for len(n.remotes) <= far.index {
		n.remotes = append(n.remotes, &remote{near: n, far: n.world.nodes[len(n.remotes)]})
	}
	return n.remotes[far.index]
}

// send queues a workload's message for a node, which may be this one. It copies head.
func (n *node) send(to *node, head, body []byte) {
	if r := n.remote(to); to == n {
		head, body = bytes.Clone(head), bytes.Clone(body)
		n.after(loopDelay, func() { n.world.load.receive(n, n, head, body) })
	} else if r.gone {
		r.hold(head, body)
	} else {
		r.send(channelLoad, head, body)
	}
}

func (r *remote) send(channel uint8, head, body []byte) {
	if r.open() {
		r.flow.Send(channel, head, body)
		r.activate()
	}
}

// open reports whether there is a flow, and begins one unless the last was dropped.
func (r *remote) open() bool {
	if r.flow == nil && !r.dropped {
		r.flow, r.assembler, r.sent = flow.New(r.nextEpoch), flow.Assembler{}, 0
		r.touch()
	}
	return r.flow != nil
}

func (r *remote) drop(nextEpoch uint64) {
	r.flow, r.dropped, r.nextEpoch = nil, true, nextEpoch
	r.touch()
}

// reset drops a flow that cannot go on, and tells the failure detector.
func (r *remote) reset(nextEpoch uint64) {
	r.drop(nextEpoch)
	r.near.endings = append(r.near.endings, routing.Ending{Peer: r.far.id, Left: r.left})
}

func (r *remote) busy() bool { return r.flow != nil && !r.flow.Idle() }

func (r *remote) activate() {
	if !slices.Contains(r.near.active, r) {
		r.near.active = append(r.near.active, r)
	}
}

// reroute follows a change of the route or of the direct link, which needs no route.
func (r *remote) reroute() {
	n, old := r.near, r.via
	r.nextHop, r.via = nil, r.link
	if route, ok := n.table.Lookup(r.far.id); ok {
		r.nextHop = n.world.node(route.NextHop)
		r.checkLoop()
	}
	if r.via == nil && r.nextHop != nil {
		r.via = n.remote(r.nextHop).link
	}
	if r.via != old && r.flow != nil {
		r.flow.Rewind()
	}
	r.touch()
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
		via.idleAt = n.awake() + routing.LinkIdleLimit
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
		w.reach("flow reset by its far end")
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
	r.activate()
}

package sim

import (
	"bytes"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/flow"
)

const (
	loopDelay = 20 * time.Microsecond // of a message from a node to itself
	// bulkWindow is so small that long bodies often wait, and are overtaken.
	bulkWindow = 4 << 10
)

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

	// Both directions are nil before the first flow, and once it is dropped.
	out    *flow.Sender
	in     *flow.Receiver
	epoch  uint64
	ackDue bool   // by a tick
	sent   uint64 // how far the flow's stream has ever been sent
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

// conn returns the way for a workload's frames to a node, which may be this one.
func (n *node) conn(to *node) delivery.Conn {
	return delivery.Conn{Address: []byte{channelLoad}, Outlet: delivery.OutletFunc(func(rec *flow.Record) {
		if r := n.remote(to); to == n {
			head, body := rec.Open()
			head, body = bytes.Clone(head[1:]), bytes.Clone(body)
			n.after(loopDelay, func() { n.world.load.receive(n, n, head, body) })
		} else if r.dropped {
			r.hold(rec)
		} else {
			r.send(rec)
		}
	})}
}

// send sends a frame that stays behind all others of a sender. It copies head.
func (n *node) send(to *node, sender uint64, head, body []byte) {
	conn, rec := n.conn(to), flow.Record{Order: flow.InOrder(sender)}
	n.encoder.Encode(&rec, conn.Address, head, nil, buffer.Slice{Bytes: body})
	conn.Outlet.Send(&rec)
}

func (r *remote) send(rec *flow.Record) {
	if r.open() {
		r.out.Send(rec)
		r.activate()
	}
}

// open reports whether there is a flow, and begins one unless the last was dropped.
func (r *remote) open() bool {
	if r.out == nil && !r.dropped {
		r.out, r.in, r.epoch, r.sent = flow.NewSender(r.nextEpoch), flow.NewReceiver(r.nextEpoch), r.nextEpoch, 0
		r.out.BulkWindow = bulkWindow
		r.touch()
	}
	return r.out != nil
}

func (r *remote) drop(nextEpoch uint64) {
	r.out, r.in, r.dropped, r.nextEpoch = nil, nil, true, nextEpoch
	r.touch()
}

// reset drops a flow that cannot go on, and tells the failure detector.
func (r *remote) reset(nextEpoch uint64) {
	r.drop(nextEpoch)
	r.near.endings = append(r.near.endings, routing.Ending{Peer: r.far.id, Left: r.left})
}

func (r *remote) busy() bool {
	return r.out != nil && (r.out.Unacked() > 0 || r.in.Unreported() || r.in.AckDue())
}

func (r *remote) tick(now time.Duration) {
	r.out.Tick(now)
	r.ackDue = r.in.Unreported()
}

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
	if r.via != old && r.out != nil {
		r.out.Rewind()
	}
	r.touch()
}

func (r *remote) transmit() {
	if r.out == nil || r.via == nil {
		return
	}
	back := r.far.remote(r.near)
	if r.ackDue || r.in.AckDue() {
		ack := r.in.Ack()
		r.ackDue = false
		r.near.forward(r.far, 0, 0, func() { back.receiveAck(ack) })
	}
	for r.out.Ready(true) {
		var data []byte
		chunk, parts := r.out.Next(nil, true)
		for _, part := range parts {
			data = append(data, part.Bytes...)
		}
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
	if r.out != nil && r.out.ReceiveAck(ack) != nil {
		r.reset(ack.Epoch)
	}
}

func (r *remote) receiveChunk(chunk flow.Chunk, data []byte) {
	if !r.open() {
		return
	}
	switch err := r.in.Receive(&chunk, data, r); {
	case errors.Is(err, flow.ErrCorrupt):
		r.near.world.violate(onceInOrder, "from %v to %v: %v", r.far, r.near, err)
	case err != nil:
		r.near.world.reach("flow reset by its far end")
		r.reset(chunk.Epoch)
	}
	r.activate()
}

// Place is part of [flow.Handler].
func (r *remote) Place(head []byte, size int) []byte {
	if s, ok := r.near.world.load.(*spaceLoad); ok && !r.near.dead {
		return s.place(head[1:], size, r.in)
	}
	return nil
}

// Deliver is part of [flow.Handler].
func (r *remote) Deliver(head, body []byte) {
	w := r.near.world
	if w.trace != nil {
		w.note("%v gets from %v: %.24x and %d bytes (%08x)", r.near, r.far, head, len(body), crc32.ChecksumIEEE(body))
	}
	if head[0] == channelLoad && !r.near.dead {
		w.load.receive(r.near, r.far, head[1:], body)
	}
}

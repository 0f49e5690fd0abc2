package routing

import (
	"context"
	"maps"
	"slices"

	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// MaxDatagram is the most bytes in a datagram.
const MaxDatagram = 1 << 20

// RPC returns the node's endpoint for requests and streams.
func (o *Overlay) RPC() *rpc.Endpoint { return o.rpc }

// startRPC makes the endpoint, and has it answer what overlays ask each other about
// paths. Those requests are all datagrams, so they work while the flows are full.
func (o *Overlay) startRPC() {
	o.rpc = rpc.New(o.id, rpc.Network{Send: o.sendCopy, SendDatagram: o.sendDatagram})
	o.handlers[channelRPC].Receive = o.rpc.Receive
	callMe.Handle(o.rpc, o.callBack)
	shareLink.Handle(o.rpc, o.shareOnRequest)
	punch.Handle(o.rpc, o.punch)
	reach.Handle(o.rpc, o.reach)
	trace.Handle(o.rpc, o.passTrace)
	listNeighbours.Handle(o.rpc, func(context.Context, peer.ID, rpc.None) ([]peer.ID, error) {
		o.mu.Lock()
		defer o.mu.Unlock()
		return slices.Collect(maps.Keys(o.neighbours)), nil
	})
}

func (o *Overlay) sendCopy(to peer.ID, head, body []byte) bool {
	kept := buffer.Share(buffer.Clone(body))
	defer kept.Release()
	return o.trySend(to, channelRPC, flow.InOrder(uint64(channelRPC)), head, buffer.Slice{Bytes: kept.Bytes, Owner: kept})
}

// sendDatagram sends data outside the flow, ahead of any queued messages. It is lost
// if the link has no room, or if it exceeds [MaxDatagram].
func (o *Overlay) sendDatagram(to peer.ID, data []byte) (routed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	via, _ := o.path(to)
	if len(data) <= MaxDatagram {
		via.sendUrgent(transit{kind: frameDatagram, envelope: envelope{from: o.id, to: to}, contents: data})
	}
	return via != nil
}

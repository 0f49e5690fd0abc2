package routing

import (
	"time"

	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

// Stats is a node's links and flows at one moment.
type Stats struct {
	Links []LinkStats
	Flows []FlowStats
	// RelayBytes wait in the node on their way between two others.
	RelayBytes int64
}

// LinkStats describes a link.
type LinkStats struct {
	Peer     peer.ID
	Kind     link.Kind
	Backbone bool
	// RTT is the least round-trip time, and 0 until one has been measured.
	RTT time.Duration
}

// FlowStats describes the flow to another node.
type FlowStats struct {
	To peer.ID
	// Via is the first hop of the flow, and NextHop that of frames that this node
	// relays. Each is zero without a route.
	Via, NextHop            peer.ID
	SentBytes, UnackedBytes int64
}

// Stats returns the links and the flows, in no order.
func (o *Overlay) Stats() (s Stats) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id, n := range o.neighbours {
		s.Links = append(s.Links, LinkStats{id, n.conn.Kind, o.backbone.Has(id), n.leastRTT})
		for _, queue := range n.relayed {
			s.RelayBytes += int64(queue.bytes)
		}
	}
	for id, r := range o.remotes {
		r.sending.Lock()
		f := FlowStats{To: id, SentBytes: int64(r.out.Acked()) + int64(r.out.Unacked()), UnackedBytes: int64(r.out.Unacked())}
		r.sending.Unlock()
		if r.via != nil {
			f.Via = r.via.id
		}
		if next := o.nextHop(id); next != nil {
			f.NextHop = next.id
		}
		if id != o.id {
			s.Flows = append(s.Flows, f)
		}
	}
	return s
}

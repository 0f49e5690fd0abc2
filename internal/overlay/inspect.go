package overlay

import (
	"cmp"
	"slices"

	"github.com/phx-grid/phx/internal/inspect"
)

// Inspect fills in the overlay's part of a snapshot. Its Talks are all the flows
// that need a relay; busy has those of them with bytes under way.
func (o *Overlay) Inspect(s *inspect.Snapshot) (busy map[string]bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	s.Links, s.NextHops, busy = []inspect.Link{}, map[string][]string{}, map[string]bool{}
	for id, n := range o.neighbours {
		l := inspect.Link{Peer: id.String(), Kind: string(n.conn.Kind), Backbone: o.backbone.Has(id), RTTMicros: n.leastRTT.Microseconds()}
		s.Links = append(s.Links, l)
		for _, queue := range n.relayed {
			s.Queues.RelayBytes += int64(queue.bytes)
		}
	}
	slices.SortFunc(s.Links, func(a, b inspect.Link) int { return cmp.Compare(a.Peer, b.Peer) })

	for id, r := range o.remotes {
		if id == o.id {
			continue
		}
		sent, unacked := int64(r.flow.Queued()), int64(r.flow.Queued()-r.flow.Acked())
		s.SentBytes += sent
		s.Queues.FlowBytes += unacked
		if next := o.nextHop(id); next != nil && next.id != id {
			s.NextHops[next.id.Short()] = append(s.NextHops[next.id.Short()], id.Short())
		}
		if r.via != nil && r.via.id != id && sent > 0 {
			s.Talks = append(s.Talks, inspect.Talk{To: id.String(), Via: r.via.id.String(), SentBytes: sent})
			busy[id.String()] = unacked > 0
		}
	}
	return busy
}

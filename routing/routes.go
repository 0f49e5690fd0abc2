package routing

import "github.com/phx-grid/phx/routing/peer"

// routed returns the link on which this node forwards to another and the length
// of that way, or nil. A direct link needs no route, as it cannot be part of a loop.
func (o *Overlay) routed(to peer.ID) (via *neighbour, hops int) {
	if n := o.neighbours[to]; n != nil {
		return n, 1
	}
	if route, ok := o.table.Lookup(to); ok {
		return o.neighbours[route.NextHop], route.Hops
	}
	return nil, 0
}

func (o *Overlay) nextHop(to peer.ID) *neighbour {
	via, _ := o.routed(to)
	return via
}

// followRoutes acts on what the last call did to the backbone and the table.
func (o *Overlay) followRoutes() {
	lost := false
	for {
		changed := o.table.Changed()
		for _, id := range changed {
			o.reroute(id)
			o.backbone.RouteChanged(id)
			if _, routed := o.table.Lookup(id); !routed && !o.hasLeft(id) {
				lost = true
			}
		}
		if len(changed) > 0 {
			o.progress.Raise()
		}
		actions := o.backbone.Actions()
		for _, a := range actions {
			switch n := o.neighbours[a.Peer]; {
			case a.Dial:
				attempt := o.connect(o.target(a.Peer))
				attempt.forBackbone = true
				attempt.urgent.raise()
			case n != nil:
				n.backboneDue = append(n.backboneDue, a.Send)
				n.wake.raise()
			}
		}
		if len(changed)+len(actions) == 0 {
			break
		}
	}
	if lost {
		o.tickFast() // the backbone may have to dial, and by the right time
	}
	if o.table.Pending() {
		o.scheduleRoutes(lost || o.table.Busy())
	}
}

func (o *Overlay) reroute(id peer.ID) {
	if r := o.remotes[id]; r != nil {
		via, _ := o.path(id)
		o.steer(r, via)
	}
	o.markChanged(id)
}

func (o *Overlay) sendRoutes() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.routesWaiting, o.routesPrompt = false, false
	for _, n := range o.neighbours {
		if o.backbone.Has(n.id) {
			n.routesDue = true
			n.wake.raise()
		}
	}
}

package main

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/peer"
)

// rollPatience bounds a guest's wait for routes to the hosts that its seed reaches.
const rollPatience = 5 * time.Second

// roll returns the members, with every host that `phx status` lists. A guest that
// has just joined knows only those that it has a route to so far, and a verb that
// went by that would leave the others out, and report success.
func (g guest) roll() ([]discovery.Member, error) {
	status, err := g.access.client().Status(g.stop.gently)
	if err != nil {
		return nil, g.access.explain(err)
	}
	return callRoll(g.stop.gently, g.Membership(), status.Members)
}

// callRoll returns the guest's members once they include the listed hosts. Those
// that stay out of reach are added, as suspect.
func callRoll(ctx context.Context, guest *discovery.Membership, listed []control.Member) ([]discovery.Member, error) {
	var (
		mu      sync.Mutex
		changed cond.Var
		missing = map[peer.ID]discovery.Member{}
		awaited = map[peer.ID]bool{}
	)
	for _, m := range listed {
		id, err := peer.Parse(m.ID)
		if err != nil || m.Role != discovery.Host.String() || m.State == discovery.Leaving.String() {
			continue
		}
		missing[id] = discovery.Member{
			ID: id, Name: m.Name, Addrs: m.Addrs, Workers: m.Workers, State: discovery.Suspect,
			Traits: discovery.Traits{Role: discovery.Host, Platform: m.Platform, Labels: m.Labels},
		}
		if m.Hops != nil {
			awaited[id] = true
		}
	}
	defer guest.Subscribe(func(m discovery.Member) {
		mu.Lock()
		defer mu.Unlock()
		if delete(awaited, m.ID); m.State == discovery.Left {
			delete(missing, m.ID)
		}
		changed.Raise()
	})()

	patience, cancel := context.WithTimeout(ctx, rollPatience)
	defer cancel()
	mu.Lock()
	defer mu.Unlock()
	_ = changed.Until(patience, &mu, func() bool { return len(awaited) == 0 }) // the rest stay suspect
	members := guest.Members()
	for _, m := range members {
		delete(missing, m.ID)
	}
	return slices.AppendSeq(members, maps.Values(missing)), ctx.Err()
}

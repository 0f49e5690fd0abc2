package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/peer"
)

// routeTimeout bounds a guest's wait for routes to the hosts that its seed reaches.
const routeTimeout = 5 * time.Second

// AllMembers returns the members, with every host that `phx status` lists. A guest that
// has just joined knows only those that it has a route to so far, and a verb that
// went by that would leave the others out, and report success.
func (g Guest) AllMembers(ctx context.Context) ([]discovery.Member, error) {
	status, err := g.Cluster.Client().Status(ctx)
	if err != nil {
		return nil, g.Cluster.Explain(err)
	}
	return awaitHosts(ctx, g.Membership(), status.Members)
}

// awaitHosts returns the guest's members once they include the listed hosts. Those
// that stay out of reach are added, as suspect.
func awaitHosts(ctx context.Context, guest *discovery.Membership, listed []control.Member) ([]discovery.Member, error) {
	var (
		mu      cond.Monitor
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
		mu.Update(func() {
			if delete(awaited, m.ID); m.State == discovery.Left {
				delete(missing, m.ID)
			}
		})
	})()

	waiting, cancel := context.WithTimeout(ctx, routeTimeout)
	defer cancel()
	mu.Lock()
	defer mu.Unlock()
	_ = mu.Changed.Until(waiting, &mu.Mutex, func() bool { return len(awaited) == 0 }) // the rest stay suspect
	members := guest.Members()
	for _, m := range members {
		delete(missing, m.ID)
	}
	return slices.AppendSeq(members, maps.Values(missing)), ctx.Err()
}

// Choose returns the hosts that have one of the names, if any are given, and all the
// labels. There is at least one, and they are ordered by name.
func Choose(members []discovery.Member, names []string, where Labels) (hosts []discovery.Member, err error) {
	for _, m := range members {
		if len(names) == 0 && m.Role == discovery.Host && m.State != discovery.Leaving {
			hosts = append(hosts, m)
		}
	}
	for _, name := range names {
		m, err := control.Find(members, name)
		if err != nil {
			return nil, err
		}
		if m.Role != discovery.Host {
			return nil, fmt.Errorf("%s does not lend its machine: only `phx start` and `phx join` do", m.Name)
		}
		hosts = append(hosts, m)
	}
	hosts = slices.DeleteFunc(hosts, func(m discovery.Member) bool { return !m.Matches(where) })
	switch {
	case len(hosts) == 0 && len(where) > 0:
		return nil, fmt.Errorf("no member matches --where %s: `phx status` lists their labels", where)
	case len(hosts) == 0:
		return nil, errors.New("the cluster has no member that `phx start` or `phx join` started")
	}
	slices.SortFunc(hosts, func(a, b discovery.Member) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), slices.Compare(a.ID[:], b.ID[:]))
	})
	return slices.CompactFunc(hosts, func(a, b discovery.Member) bool { return a.ID == b.ID }), nil
}

// Labels are those of a node, or those that a node must have.
type Labels map[string]string

func (l Labels) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(l)) {
		pairs = append(pairs, key+"="+l[key])
	}
	return strings.Join(pairs, ",")
}

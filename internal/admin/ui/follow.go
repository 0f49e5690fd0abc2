package ui

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/inspect"
)

const (
	// spareSeeds is how many addresses of other members a Follower keeps.
	spareSeeds = 8
	// seedTimeout is what a seed gets to answer in, beyond its wait for the others.
	seedTimeout = 3 * time.Second
)

// Follower asks a cluster through whichever member answers, as any may leave.
type Follower struct {
	Token string
	Seeds []string
	spare []string // addresses of other members
	// next is the seed to begin with: the last that answered, or the first not yet tried.
	next string
}

// Inspect asks the seed that answered last, and then the others in turn.
func (f *Follower) Inspect(ctx context.Context, q inspect.Query) (_ inspect.Cluster, failure error) {
	seeds := slices.Concat(f.Seeds, f.spare)
	start := max(0, slices.Index(seeds, f.next))
	for _, f.next = range slices.Concat(seeds[start:], seeds[:start]) {
		if ctx.Err() != nil {
			break
		}
		cluster, err := f.ask(ctx, q)
		if err == nil {
			f.learn(cluster.Nodes)
			return cluster, nil
		}
		if failure == nil || f.next == f.Seeds[0] {
			failure = err
		}
	}
	return inspect.Cluster{}, cmp.Or(failure, ctx.Err())
}

func (f *Follower) ask(ctx context.Context, q inspect.Query) (inspect.Cluster, error) {
	if q.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, q.Timeout+seedTimeout)
		defer cancel()
	}
	return control.Client{Seeds: []string{f.next}, Token: f.Token}.Inspect(ctx, q)
}

// learn prefers the addresses of hosts, which stay longer than the other members.
func (f *Follower) learn(members []inspect.Node) {
	var hosts, others []string
	for _, m := range members {
		if m.Role == "host" {
			hosts = append(hosts, m.Addrs...)
		} else {
			others = append(others, m.Addrs...)
		}
	}
	spare := slices.DeleteFunc(append(hosts, others...), func(addr string) bool { return addr == f.next || slices.Contains(f.Seeds, addr) })
	if !slices.Contains(f.Seeds, f.next) {
		spare = slices.Insert(spare, 0, f.next)
	}
	f.spare = spare[:min(spareSeeds, len(spare))]
}

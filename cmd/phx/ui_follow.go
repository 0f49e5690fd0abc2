package main

import (
	"context"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/inspect"
)

const (
	// spareSeeds is how many addresses of other members a follower keeps.
	spareSeeds = 8
	// seedPatience is what a seed gets to answer in, beyond its wait for the others.
	seedPatience = 3 * time.Second
)

// follower asks a cluster through whichever member answers, as any may leave.
type follower struct {
	token        string
	given, spare []string
	// next is the seed to begin with: the last that answered, or the first not yet tried.
	next string
}

func (f *follower) look(ctx context.Context, q inspect.Query) (_ inspect.Cluster, failure error) {
	seeds := slices.Concat(f.given, f.spare)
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
		if failure == nil || f.next == f.given[0] {
			failure = err
		}
	}
	if failure == nil {
		failure = ctx.Err()
	}
	return inspect.Cluster{}, failure
}

func (f *follower) ask(ctx context.Context, q inspect.Query) (inspect.Cluster, error) {
	if q.Patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, q.Patience+seedPatience)
		defer cancel()
	}
	return control.Client{Seeds: []string{f.next}, Token: f.token}.Inspect(ctx, q)
}

// learn prefers the addresses of hosts, which stay longer than the other members.
func (f *follower) learn(members []inspect.Node) {
	var hosts, others []string
	for _, m := range members {
		if m.Role == "host" {
			hosts = append(hosts, m.Addrs...)
		} else {
			others = append(others, m.Addrs...)
		}
	}
	spare := slices.DeleteFunc(append(hosts, others...), func(addr string) bool { return addr == f.next || slices.Contains(f.given, addr) })
	if !slices.Contains(f.given, f.next) {
		spare = slices.Insert(spare, 0, f.next)
	}
	f.spare = spare[:min(spareSeeds, len(spare))]
}

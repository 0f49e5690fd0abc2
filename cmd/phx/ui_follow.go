package main

import (
	"context"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/control"
	"github.com/phx-grid/phx/internal/inspect"
)

const (
	// spareSeeds is how many addresses of other members a follower keeps, and
	// relearnEvery how often it renews them while the members stay as many.
	spareSeeds   = 8
	relearnEvery = 30 * time.Second
	// seedPatience is what a seed gets to answer in, beyond its wait for the others.
	seedPatience = 3 * time.Second
)

// follower asks a cluster through whichever member answers, as any may leave.
type follower struct {
	token        string
	given, spare []string
	// next is the seed to begin with: the last that answered, or the first not yet tried.
	next string

	learned time.Time
	members int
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
	client := control.Client{Seeds: []string{f.next}, Token: f.token}
	cluster, err := client.Inspect(ctx, q)
	if err != nil || len(cluster.Nodes) == f.members && time.Since(f.learned) < relearnEvery {
		return cluster, err
	}
	if status, err := client.Status(ctx); err == nil {
		f.learn(status.Members)
	}
	return cluster, nil
}

// learn prefers the addresses of hosts, which stay longer than the other members.
func (f *follower) learn(members []control.Member) {
	var hosts, others []string
	for _, m := range members {
		if addrs := m.Addrs[:min(2, len(m.Addrs))]; m.Role == "host" {
			hosts = append(hosts, addrs...)
		} else {
			others = append(others, addrs...)
		}
	}
	spare := slices.DeleteFunc(append(hosts, others...), func(addr string) bool { return addr == f.next || slices.Contains(f.given, addr) })
	if !slices.Contains(f.given, f.next) {
		spare = slices.Insert(spare, 0, f.next)
	}
	f.spare, f.members, f.learned = spare[:min(spareSeeds, len(spare))], len(members), time.Now()
}

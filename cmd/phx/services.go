package main

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/extend"
	"github.com/phx-grid/phx/internal/resolve"
	"github.com/phx-grid/phx/phoenix"
)

// host is a node that lends its machine, as its services see it.
type host struct {
	extend.Parts
	copying
	flags nodeFlags
}

// services returns what a host offers to the cluster, beside its workers. Each
// may build on those before it.
func (c *cli) services(f nodeFlags) func(extend.Parts) []extend.Service {
	return func(p extend.Parts) (services []extend.Service) {
		h := &host{Parts: p, flags: f}
		for _, serve := range []func(*host) extend.Service{c.serveCopies, c.serveCommands, c.servePrograms, c.serveDetached} {
			if s := serve(h); s != nil {
				services = append(services, s)
			}
		}
		return services
	}
}

// guest starts the node of a verb that is a member while it runs, and has no
// workers. attach, if not nil, is as in [extend.Options].
func (c *cli) guest(ctx context.Context, a access, attach func(extend.Parts) []extend.Service) (node *phoenix.Node, parts extend.Parts, err error) {
	ctx = extend.With(ctx, extend.Options{Attach: func(p extend.Parts) []extend.Service {
		if parts = p; attach == nil {
			return nil
		}
		return attach(p)
	}})
	node, err = c.startNode(ctx, nodeFlags{listen: guestListen(ctx, a), workers: count{0, true}, leaveTimeout: timeout(5 * time.Second)}, a)
	return node, parts, err
}

// guestListen leaves the usual port to a host that may yet start here. A guest of
// a member on loopback opens no port to the network: that member can relay.
func guestListen(ctx context.Context, a access) string {
	var seeds []netip.AddrPort
	for _, seed := range a.seeds {
		seeds = append(seeds, resolve.Seed(ctx, seed)...)
	}
	if len(seeds) == 0 || slices.ContainsFunc(seeds, func(seed netip.AddrPort) bool { return !seed.Addr().IsLoopback() }) {
		return ":0"
	}
	return "127.0.0.1:0"
}

package main

import (
	"context"
	"time"

	"github.com/phx-grid/phx/internal/extend"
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
	// The usual port is left to a host that may yet start here.
	node, err = c.startNode(ctx, nodeFlags{listen: ":0", workers: count{0, true}, leaveTimeout: timeout(5 * time.Second)}, a)
	return node, parts, err
}

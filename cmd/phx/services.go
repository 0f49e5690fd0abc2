package main

import (
	"github.com/phx-grid/phx/internal/extend"
	"github.com/phx-grid/phx/internal/host/distribution"
)

// host is a node that lends its machine, as its services see it.
type host struct {
	extend.Parts
	flags    nodeFlags
	spreader *distribution.Spreader // set by serveCopies
}

// services returns what a host offers to the cluster, beside its workers. Each
// may build on those before it.
func (c *cli) services(f nodeFlags) func(extend.Parts) []extend.Service {
	return func(p extend.Parts) []extend.Service {
		h := &host{Parts: p, flags: f}
		return []extend.Service{c.serveCopies(h), c.serveCommands(h), c.servePrograms(h), c.serveDetached(h)}
	}
}

package main

import (
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/node"
)

// host is a node that lends its machine, as its services see it.
type host struct {
	*node.Node
	flags    nodeFlags
	spreader *distribution.Service // set by serveCopies
}

// services returns what a host offers to the cluster, beside its workers. Each
// may build on those before it.
func (c *cli) services(f nodeFlags) func(*node.Node) {
	return func(n *node.Node) {
		h := &host{Node: n, flags: f}
		n.Attach(c.serveCopies(h), c.serveCommands(h), c.servePrograms(h), c.serveDetached(h))
	}
}

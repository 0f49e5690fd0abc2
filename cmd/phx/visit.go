package main

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/node"
)

const (
	// guestPatience is how long a guest waits for its last messages to be acknowledged.
	guestPatience = 500 * time.Millisecond
	// guestLeaveTimeout bounds that and its goodbye.
	guestLeaveTimeout = 2 * time.Second
)

// guest is the node of a verb that is a member while it runs, and has no workers.
type guest struct {
	*node.Node
	spreader *distribution.Service
	stop     *stopper
	access   access
}

// visit is a guest of the cluster while do runs.
func (c *cli) visit(ctx context.Context, do func(guest) error) error {
	stop, release := stopOnSignals(ctx)
	defer release()
	a, err := c.clusterToAsk(stop.gently)
	if err != nil {
		return err
	}
	g := guest{stop: stop, access: a}
	g.Node, err = c.startNode(stop.gently, nodeFlags{listen: guestListen(stop.gently, a), workers: count{0, true}}, a, discovery.Guest, func(n *node.Node) {
		g.spreader = distribution.New(n.Net(), n.Membership(), n.Config().Logger, distribution.Config{})
		n.Attach(g.spreader)
	})
	if err != nil {
		return err
	}
	defer g.leave()
	return do(g)
}

// leave does not change the verb's outcome, as a guest has nothing to hand over. So it
// does not wait for a member that has just died. It says goodbye in any case, which
// spares the others a timeout.
func (g guest) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), guestLeaveTimeout)
	defer cancel()
	hurried := make(chan struct{})
	hurry := time.AfterFunc(guestPatience, func() {
		defer close(hurried)
		defer cancel()
		_ = g.Net().SayGoodbye(ctx)
	})
	if _ = g.Leave(ctx); !hurry.Stop() {
		<-hurried
	}
}

// guestListen leaves the usual port to a host that may yet start here. A guest of
// a member on loopback opens no port to the network: that member can relay.
func guestListen(ctx context.Context, a access) string {
	var seeds []netip.AddrPort
	for _, seed := range a.seeds {
		seeds = append(seeds, discovery.ResolveSeed(ctx, seed)...)
	}
	if len(seeds) == 0 || slices.ContainsFunc(seeds, func(seed netip.AddrPort) bool { return !seed.Addr().IsLoopback() }) {
		return ":0"
	}
	return "127.0.0.1:0"
}

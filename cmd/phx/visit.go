package main

import (
	"context"
	"time"

	"github.com/phx-grid/phx/internal/extend"
)

// hastyGoodbye is the time that a guest takes to leave after a second Ctrl-C.
const hastyGoodbye = 500 * time.Millisecond

// visit is a guest of the cluster while do runs.
func (c *cli) visit(ctx context.Context, attach func(extend.Parts) []extend.Service, do func(*stopper, extend.Parts, access) error) error {
	stop, release := stopOnSignals(ctx)
	defer release()
	a, err := c.clusterToAsk(stop.gently)
	if err != nil {
		return err
	}
	node, parts, err := c.guest(stop.gently, a, attach)
	if err != nil {
		return err
	}
	// A guest has nothing to hand over, so its leave does not change the outcome.
	// It tries one even when forced, as that spares the others a timeout.
	defer func() {
		leave, cancel := context.WithCancel(context.Background())
		defer cancel()
		defer context.AfterFunc(stop.now, func() { time.AfterFunc(hastyGoodbye, cancel) })()
		_ = node.Leave(leave)
	}()
	return do(stop, parts, a)
}

package main

import (
	"context"

	"github.com/phx-grid/phx/internal/job/engine"
	"github.com/phx-grid/phx/internal/node"
)

// stopJob follows the first signal to the driver of an app's job. It saves what can be
// resumed and calls end, unless that would discard a parked job.
func (c *cli) stopJob(ctx context.Context, n *node.Node, end context.CancelCauseFunc) {
	if c.detached.Job == "" { // a detached job has no user here, to resume it or to signal again
		switch dir, err := n.Engine().SaveParked(ctx); {
		case err != nil:
			c.console.printf("%v", err)
			return
		case dir != "":
			end(engine.SavedError{Dir: dir})
			return
		}
	}
	n.Suspend(ctx)
	end(nil)
}

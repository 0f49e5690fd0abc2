package main

import (
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/extend"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/routing"
)

func TestAGuestSaysGoodbyeWithoutWaitingForTheDead(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		hosts := c.Mesh("seed", "victim")
		seed, victim := hosts[0], hosts[1]
		var g guest
		ctx := extend.With(t.Context(), extend.Options{Network: c.Host("guest"), Attach: func(p extend.Parts) []extend.Service {
			g.Parts = p
			return nil
		}})
		node, err := phoenix.Start(ctx, phoenix.Config{Seeds: []string{seed.Net.Addr()}, Token: clustertest.Token, Workers: phoenix.NoWorkers})
		if err != nil {
			t.Fatal(err)
		}
		clustertest.Eventually(t, "the guest knows all", func() bool { return len(node.Members()) == 3 })

		victim.Kill()
		g.Net.Send(victim.Net.ID(), routing.ChannelSpace, []byte("question"), nil)
		began := time.Now()
		g.leave(node)
		if took, left := time.Since(began), seed.Net.HasLeft(g.Net.ID()); took >= guestLeaveTimeout || !left {
			t.Errorf("the leave took %v, and that the seed has its goodbye is %v", took, left)
		}
	})
}

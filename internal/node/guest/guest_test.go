package guest

import (
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
)

func TestAGuestSaysGoodbyeWithoutWaitingForTheDead(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		hosts := c.Mesh("seed", "victim")
		seed, victim := hosts[0], hosts[1]
		n, err := node.Start(t.Context(), node.Config{Network: c.Host("guest"), Seeds: []string{seed.Net.Addr()}, Token: clustertest.Token, Workers: node.NoWorkers})
		if err != nil {
			t.Fatal(err)
		}
		clustertest.Eventually(t, "the guest knows all", func() bool { return len(n.Members()) == 3 })

		g := Guest{Node: n}
		victim.Kill()
		g.Net().Send(victim.Net.ID(), routing.ChannelSpace, []byte("question"), nil)
		began := time.Now()
		g.Quit()
		if took, left := time.Since(began), seed.Net.HasLeft(g.Net().ID()); took >= leaveTimeout || !left {
			t.Errorf("the leave took %v, and that the seed has its goodbye is %v", took, left)
		}
	})
}

package discovery_test

import (
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/clustertest"
)

func TestASeedThatIsStartedAgainFindsItsCluster(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := c.Mesh("seed", "a", "b")
		nodes[0].Kill()
		time.Sleep(5 * time.Minute)
		again := c.Start("seed", nil)
		if again.Net.Addr() != nodes[0].Net.Addr() {
			t.Fatalf("the seed moved from %s to %s", nodes[0].Net.Addr(), again.Net.Addr())
		}
		c.Converge()
		if !slices.ContainsFunc(again.Members.Members(), func(m discovery.Member) bool { return m.Name == "b" }) {
			t.Errorf("the new seed's members are %v", again.Members.Members())
		}
	})
}

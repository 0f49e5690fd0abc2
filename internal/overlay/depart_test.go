package overlay_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/clustertest"
)

// settles returns how long the node takes to settle.
func settles(t *testing.T, n *clustertest.Node) time.Duration {
	t.Helper()
	began := time.Now()
	if err := n.Net.Settle(t.Context()); err != nil {
		t.Fatal(err)
	}
	return time.Since(began)
}

func TestAWitnessCountsThoughItHasGoneBeforeTheLeaverLooks(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := c.Chain("leaver", "relay", "stayer")
		leaver, relay, stayer := nodes[0], nodes[1], nodes[2]
		hurried, cancel := context.WithCancel(t.Context())
		cancel()
		_ = leaver.Net.SayGoodbye(hurried) // so it is not looking when the answer comes
		synctest.Wait()
		if err := relay.Leave(); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if took := settles(t, leaver); took > 0 || !stayer.Net.HasLeft(leaver.Net.ID()) {
			t.Errorf("the leaver sought a witness for %v, and the stayer has its goodbye: %v", took, stayer.Net.HasLeft(leaver.Net.ID()))
		}
	})
}

func TestALeaverSeeksAWitnessOnlyOnce(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		leaver := c.Mesh("leaver", "stayer")[0]
		c.Cut("leaver", "stayer")
		synctest.Wait()
		began := time.Now()
		if err := leaver.Net.SayGoodbye(t.Context()); err != nil {
			t.Fatal(err)
		}
		if first, second := time.Since(began), settles(t, leaver); first < time.Second || second > 0 {
			t.Errorf("it sought one for %v, and then for %v", first, second)
		}
	})
}

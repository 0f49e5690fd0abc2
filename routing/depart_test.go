package routing_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
)

// sayGoodbye lets the answers come while the node is not looking.
func sayGoodbye(t *testing.T, n *clustertest.Node) {
	hurried, cancel := context.WithCancel(t.Context())
	cancel()
	_ = n.Net.SayGoodbye(hurried) // it says that the answers are missing
	synctest.Wait()
}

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
		sayGoodbye(t, leaver)
		if err := relay.Leave(); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if took := settles(t, leaver); took > 0 || !stayer.Net.HasLeft(leaver.Net.ID()) {
			t.Errorf("the leaver sought a witness for %v, and the stayer has its goodbye: %v", took, stayer.Net.HasLeft(leaver.Net.ID()))
		}
	})
}

func TestALeaverSeeksOnWhenItsWitnessesLeaveToo(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := c.Chain("stayer", "leaver", "relay", "far")
		stayer, leaver := nodes[0], nodes[1]
		c.Cut("stayer", "leaver")
		synctest.Wait()
		for _, n := range nodes[1:] {
			sayGoodbye(t, n)
		}
		c.Heal("stayer", "leaver")
		settles(t, leaver)
		if !stayer.Net.HasLeft(leaver.Net.ID()) {
			t.Error("the stayer has not had the goodbye")
		}
	})
}

func TestALeaverSeeksAWitnessAfterItsRelayHasGoneSilent(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := c.Chain("leaver", "relay", "stayer")
		leaver, stayer := nodes[0], nodes[2]
		leaver.Members.SetLeaving()
		time.Sleep(time.Second) // after which it has nothing to flush
		c.Stall("leaver", "relay")
		time.AfterFunc(5*time.Second, func() { c.Heal("leaver", "stayer") })
		if err := leaver.Leave(); err != nil || !stayer.Net.HasLeft(leaver.Net.ID()) {
			t.Errorf("the leave gave %v, and the stayer has its goodbye: %v", err, stayer.Net.HasLeft(leaver.Net.ID()))
		}
	})
}

package discovery_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
)

func largeMesh(c *clustertest.Cluster) []*clustertest.Node {
	var names []string
	for i := range 24 {
		names = append(names, fmt.Sprint("n", i))
	}
	return c.Mesh(names...)
}

func TestRoutesBringAJoinerTheMembersOfALargeCluster(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		nodes := largeMesh(c)
		time.Sleep(time.Minute)
		began := time.Now()
		joiner := c.Start("joiner", nodes[0])
		c.Converge()
		// Gossip and its repair would need several seconds.
		if took := time.Since(began); took > time.Second {
			t.Errorf("all knew all after %v of simulated time", took)
		}
		for _, m := range joiner.Members.Members() {
			if len(m.Addrs) == 0 {
				t.Errorf("%s came without its metadata", m.Name)
			}
		}
	})
}

func TestLeavesAndCrashesInALargeClusterEvictNobodyElse(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		nodes := largeMesh(c)
		leaveAtOnce(t, nodes[:6])
		c.Converge()
		time.Sleep(time.Minute)
		d.expectNoFailure(t)

		for _, n := range nodes[6:9] {
			n.Kill()
		}
		c.Converge()
		for _, n := range nodes[9:] {
			d.expect(t, n, nodes[6].Net.ID(), "failed")
			for _, other := range nodes[9:] {
				if notes := d.read(n, other.Net.ID()); notes != "alive" {
					t.Errorf("%s noted of %s: %s", n.Name, other.Name, notes)
				}
			}
		}
	})
}

func TestAJoinerOfALargeClusterKnowsAllMembersOnReturn(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		var names []string
		for i := range 24 {
			names = append(names, fmt.Sprint("n", i))
		}
		nodes := c.Mesh(names...)
		for i := range 4 {
			time.Sleep(10 * time.Second)
			began := time.Now()
			known := len(c.Start(fmt.Sprint("joiner", i), nodes[0]).Members.Members())
			if took := time.Since(began); known != len(c.Nodes()) || took >= time.Second {
				t.Errorf("after %v, joiner %d knows %d of %d members", took, i, known, len(c.Nodes()))
			}
		}
	})
}

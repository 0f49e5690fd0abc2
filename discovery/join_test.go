package discovery_test

import (
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
)

func TestJoinMemberRefusesAnotherNodeAtTheAddress(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		old, joiner := c.Start("a", nil), c.Start("b", nil)
		id, addr := old.Net.ID(), old.Net.Addr()
		if err := joiner.Members.JoinMember(t.Context(), id, addr); err != nil {
			t.Fatal(err)
		}
		c.Converge()
		old.Kill()
		if next := c.Start("a", nil); next.Net.Addr() != addr {
			t.Fatalf("the next node is at %s, want %s", next.Net.Addr(), addr)
		}
		if joiner.Members.JoinMember(t.Context(), id, addr) == nil {
			t.Error("joined a node with another identity")
		}
		time.Sleep(2 * time.Minute) // on the simulated clock
		if members := joiner.Members.Members(); len(members) != 1 {
			t.Errorf("the members are %v, want the joiner alone", members)
		}
	})
}

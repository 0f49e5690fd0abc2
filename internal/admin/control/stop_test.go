package control

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/clustertest"
)

// stoppable has each node of c leave when it is told to. A node that then still
// sees another that has not halted would hand its cells to it.
func stoppable(t *testing.T, c *clustertest.Cluster) (servers map[string]*Server, allLeft *sync.WaitGroup) {
	servers, allLeft = map[string]*Server{}, &sync.WaitGroup{}
	c.Setup = func(n *clustertest.Node) {
		told, tell := context.WithCancel(t.Context())
		s := serve(n.Net, n.Members, &fakeJobs{}, tell)
		servers[n.Name] = s
		allLeft.Go(func() {
			<-told.Done()
			for _, m := range n.Members.Members() {
				select {
				case <-servers[m.Name].Stopping():
				default:
					t.Errorf("%s leaves before %s has halted", n.Name, m.Name)
				}
			}
			s.Left(n.Members.Leave(t.Context()))
			n.Kill()
		})
	}
	return servers, allLeft
}

func TestStopReachesMembersBehindRelays(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		servers, allLeft := stoppable(t, c)
		c.Chain("a", "b", "c", "d", "e")
		began := time.Now()
		results := servers["b"].stop(t.Context())
		allLeft.Wait()
		if took := time.Since(began); len(results) != 5 || took > guestGrace {
			t.Errorf("got %v after %v, want five members at once", results, took)
		}
		for _, f := range results {
			if f.State != Stopped {
				t.Errorf("%s is %s", f.Name, f.State)
			}
		}
	})
}

// Reviews and gossip come with pauses, so the news of a burst of joins is often late.
func TestStopReachesMembersThatTheSeedHasYetToList(t *testing.T) {
	for range 20 {
		clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
			servers, _ := stoppable(t, c)
			nodes := c.Mesh("a", "b")
			for _, name := range []string{"c", "d", "e"} {
				c.Start(name, nodes[1])
			}
			if results := servers["a"].stop(t.Context()); len(results) != 5 {
				t.Errorf("got %v, want five members", results)
			}
		})
	}
}

func TestHaltedMembersLeaveWhenTheSeedDies(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		seed := c.Start("seed", nil)
		servers, allLeft := stoppable(t, c)
		c.Start("a", seed)
		c.Converge()
		servers["a"].halt(seed.Net.ID())
		seed.Kill()
		allLeft.Wait()
		if left := c.Nodes(); len(left) > 0 {
			t.Errorf("%s is still running", left[0].Name)
		}
	})
}

package discovery_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
)

// addrOf returns where the first node of a host listens.
func addrOf(t *testing.T, c *clustertest.Cluster, host string) string {
	l, err := c.Host(host).Listen(":7470")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

func startWith(t *testing.T, c *clustertest.Cluster, host string, seeds ...string) *clustertest.Node {
	t.Helper()
	n := c.Start(host, nil)
	if err := n.Members.Join(t.Context(), seeds); err != nil {
		t.Errorf("%s: %v", host, err)
	}
	return n
}

func TestASeedThatIsStartedAgainFindsItsCluster(t *testing.T) {
	for how, end := range map[string]func(*clustertest.Node){
		"killed": (*clustertest.Node).Kill,
		"left":   func(n *clustertest.Node) { _ = n.Leave() }, // Converge fails if it is still there
	} {
		t.Run(how, func(t *testing.T) {
			clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
				seed := addrOf(t, c, "seed")
				first := startWith(t, c, "seed", seed)
				startWith(t, c, "a", seed)
				end(first)
				time.Sleep(70 * time.Minute) // on the simulated clock
				startWith(t, c, "seed", seed)
				c.Converge()
			})
		})
	}
}

func TestSeedsThatFoundApartMerge(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		seeds := []string{addrOf(t, c, "a"), addrOf(t, c, "b")}
		a := startWith(t, c, "a", seeds...)
		startWith(t, c, "worker", seeds...)
		// No node that has ever reached b is left.
		if err := a.Leave(); err != nil {
			t.Fatal(err)
		}
		if b := startWith(t, c, "b", seeds...); len(b.Members.Members()) != 1 {
			t.Fatal("b has not founded a cluster of its own")
		}
		c.Converge()
	})
}

// As in a headless service of Kubernetes, the name has every node's address, but
// only some time after the node's start, and addresses of nodes that have gone.
func TestANameForAllNodesMakesOneCluster(t *testing.T) {
	defer func(lookup func(context.Context, string, string) ([]netip.Addr, error)) { *discovery.Lookup = lookup }(*discovery.Lookup)
	for seed := range uint64(3) {
		clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
			random, began := rand.New(rand.NewPCG(seed, 0)), time.Now()
			listed, own := map[netip.Addr]time.Duration{}, map[string]netip.Addr{}
			for i := range 9 {
				host := fmt.Sprint("pod", i)
				own[host] = netip.MustParseAddrPort(addrOf(t, c, host)).Addr()
				listed[own[host]] = time.Duration(random.IntN(60)) * time.Second
			}
			*discovery.Lookup = func(_ context.Context, _, name string) (ips []netip.Addr, _ error) {
				for host, ip := range own {
					// A pod's resolver knows the pod itself first.
					if name == host+".phx" || time.Since(began) > listed[ip] {
						ips = append(ips, ip)
					}
				}
				return ips, nil
			}
			var starting sync.WaitGroup
			for i := range 6 {
				starting.Go(func() { startWith(t, c, fmt.Sprint("pod", i), fmt.Sprint("pod", i, ".phx")) })
			}
			starting.Wait()
			time.Sleep(time.Minute) // on the simulated clock
			c.Converge()
		})
	}
}

func TestWhoMayNotFound(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		other := c.Start("other", nil).Net.Addr()
		join := func(host, token string, role discovery.Role, seeds ...string) error {
			o, err := routing.New(routing.Config{Token: token, Network: c.Host(host)})
			if err != nil {
				t.Fatal(err)
			}
			defer o.Close()
			m, err := discovery.New(o, discovery.Config{Name: host, Traits: discovery.Traits{Role: role}, SeedWait: time.Hour})
			if err != nil {
				t.Fatal(err)
			}
			defer m.Close()
			o.Start()
			return m.Join(t.Context(), append(seeds, o.Addr()))
		}
		began, dead := time.Now(), net.JoinHostPort("127.0.0.1", "1")
		if err := join("host", "mine", discovery.Host, dead); err != nil || time.Since(began) > time.Second {
			t.Errorf("a seed beside a dead one: %v after %v", err, time.Since(began))
		}
		if err := join("host", "mine", discovery.Host, other); !errors.Is(err, routing.ErrToken) {
			t.Errorf("a seed beside one with another token: %v", err)
		}
		if err := join("host", "mine", discovery.Host, "host:port"); err == nil {
			t.Error("a seed beside a malformed one has founded a cluster")
		}
		if err := join("guest", "mine", discovery.Guest); err == nil || !strings.Contains(err.Error(), "own address") {
			t.Errorf("a guest at its seed's address: %v", err)
		}
	})
}

func TestAJoinerDoesNotWaitForANodeThatHasCrashed(t *testing.T) {
	for _, after := range []time.Duration{500 * time.Millisecond, 5 * time.Second} { // before it is given up, and after
		clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
			seed := c.Start("seed", nil).Net.Addr()
			victim := startWith(t, c, "victim", seed)
			c.Converge()
			victim.Kill()
			time.Sleep(after) // on the simulated clock
			for _, host := range []string{"first", "second"} {
				began := time.Now()
				seed = startWith(t, c, host, seed).Net.Addr()
				if took := time.Since(began); took > time.Second {
					t.Errorf("%v after the crash, the %s join took %v", after, host, took)
				}
			}
		})
	}
}

package guest

import (
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing/peer"
)

func TestNoHostIsLeftOut(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		guest, late := c.Start("guest", nil), c.Start("late", nil)
		listed := []control.Member{
			{Member: inspect.Member{ID: late.Net.ID().String(), Name: "late", Role: "host", State: "alive"}, Hops: new(1)},
			{Member: inspect.Member{ID: peer.ID{1}.String(), Name: "cut off", Role: "host", State: "suspect", Labels: map[string]string{"gpu": "a100"}}},
			{Member: inspect.Member{ID: peer.ID{2}.String(), Name: "leaver", Role: "host", State: "leaving"}, Hops: new(1)},
			{Member: inspect.Member{ID: peer.ID{3}.String(), Name: "dead guest", Role: "guest", State: "suspect"}},
		}
		time.AfterFunc(time.Second, func() { _ = late.Members.Join(t.Context(), []string{guest.Net.Addr()}) }) // the result tells
		began := time.Now()
		members, err := awaitHosts(t.Context(), guest.Members, listed)
		if took := time.Since(began); err != nil || took >= routeTimeout {
			t.Errorf("the wait gave %v after %v", err, took)
		}
		var got []string
		for _, m := range members {
			if m.ID != guest.Net.ID() {
				got = append(got, m.Name+" is "+m.State.String())
			}
		}
		if want := []string{"late is alive", "cut off is suspect"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		hosts, err := Choose(members, nil, Labels{"gpu": "a100"})
		if err != nil || len(hosts) != 1 || hosts[0].State != discovery.Suspect {
			t.Errorf("--where chose %+v, %v", hosts, err)
		}
		c.Converge()
	})
}

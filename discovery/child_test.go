package discovery_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
)

func TestAChildThatRelaysDoesNotWaitForItsParent(t *testing.T) {
	leavesAtOnce(t, discovery.Config{Traits: discovery.Traits{Role: discovery.Child}})
}

func TestAHostedGuestThatRelaysDoesNotWaitForItsHost(t *testing.T) {
	leavesAtOnce(t, discovery.Config{Hosted: true, Traits: discovery.Traits{Role: discovery.Guest}})
}

// leavesAtOnce has a node leave that relays for a member which is leaving too.
func leavesAtOnce(t *testing.T, cfg discovery.Config) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		parent, quiet := c.Start("parent", nil), slog.New(slog.DiscardHandler)
		net, err := routing.New(routing.Config{Token: clustertest.Token, Network: c.Host("child"), Logger: quiet})
		if err != nil {
			t.Fatal(err)
		}
		defer net.Close()
		cfg.Name, cfg.Logger = "child", quiet
		child, err := discovery.New(net, cfg)
		if err != nil {
			t.Fatal(err)
		}
		defer child.Close()
		net.Start()
		if err := child.Join(t.Context(), []string{parent.Net.Addr()}); err != nil {
			t.Fatal(err)
		}
		c.Cut("parent", "far")
		far := c.Start("far", &clustertest.Node{Net: net})

		parent.Members.SetLeaving()
		d.expect(t, far, parent.Net.ID(), "leaving")
		say(parent, far, "bye")
		d.expect(t, far, parent.Net.ID(), "bye")
		began := time.Now()
		if err := child.Leave(t.Context()); err != nil || time.Since(began) > time.Second {
			t.Errorf("the leave took %v: %v", time.Since(began), err)
		}
	})
}

package routing_test

import (
	"slices"
	"testing"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/lifeline"
)

func TestALifelineTellsALeaveFromADeath(t *testing.T) {
	for _, leaves := range []bool{false, true} {
		o, m := loopback(t, routing.Config{}, func(*routing.Overlay) {})
		witness, err := lifeline.Watch(o.ID(), o.Lifeline())
		if err != nil {
			t.Fatal(err)
		}
		defer witness.Close()
		if leaves {
			if err := m.Leave(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		o.Close()
		if died := witness.AwaitDeath(); died == leaves {
			t.Errorf("the node has left: %v, and has died: %v", leaves, died)
		}
	}
}

func TestMembersOnOneMachineWitnessADeath(t *testing.T) {
	for _, kind := range []string{"shm", "tcp", "quic"} {
		t.Run(kind, func(t *testing.T) {
			cfg := routing.Config{Links: []string{kind}}
			seed, members := loopback(t, cfg, func(*routing.Overlay) {})
			joiner, m := loopback(t, cfg, func(*routing.Overlay) {})
			if err := m.Join(t.Context(), []string{seed.Addr()}); err != nil {
				t.Fatal(err)
			}
			joiner.Close()
			clustertest.Eventually(t, "the seed gives the joiner up", func() bool {
				return !slices.ContainsFunc(members.Members(), func(m discovery.Member) bool { return m.ID == joiner.ID() })
			})
			if !seed.HasEnded(joiner.ID()) || seed.HasLeft(joiner.ID()) {
				t.Error("it does not know that the joiner has died")
			}
		})
	}
}

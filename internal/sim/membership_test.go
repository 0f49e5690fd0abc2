package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing"
)

// haveFailed counts the living nodes that have given up n.
func haveFailed(w *world, n *node) int {
	return len(filter(w.living, func(other *node) bool { return other != n && !other.remote(n).present }))
}

func TestAWitnessedDeathIsKnownEverywhereBeforeAnyTimeout(t *testing.T) {
	for name, shape := range map[string]shape{"mesh": mesh, "ring": ring, "star": star(2)} {
		// Each machine has more nodes than one of them watches.
		simulate(t, network{shape: shape, size: 40, machines: 2}, func(w *world) {
			startAll(w)
			for _, silently := range []bool{false, true} {
				w.pass(10 * time.Second)
				victim := w.living[len(w.living)-1] // so that a ring stays in one piece
				victim.kill(silently)
				if w.pass(time.Second); haveFailed(w, victim) != len(w.living) {
					t.Errorf("%s: %d of %d know of the death", name, haveFailed(w, victim), len(w.living))
				}
				if slices.ContainsFunc(w.living, func(n *node) bool { return n.policy.Knows(victim.id) }) {
					t.Errorf("%s: the dead node is still dialled", name)
				}
			}
		})
	}
}

func TestARefusalShortensTheWaitForANodeWithNoWitness(t *testing.T) {
	simulate(t, network{shape: mesh, size: 4}, func(w *world) {
		startAll(w)
		w.pass(10 * time.Second)
		victim := w.nodes[3]
		victim.kill(false)
		if w.pass(discovery.FailAfter - time.Second/2); haveFailed(w, victim) != 3 {
			t.Errorf("%d of its 3 neighbours have given it up", haveFailed(w, victim))
		}
	})
}

// The node's links are reset at the far ends only. It finds that out when it next pings, which
// an idle node does at its first tick after a link has been silent for long enough.
func TestAFirewallThatRejectsFailsNobody(t *testing.T) {
	for seed := range uint64(40) {
		net := network{seed: seed + 1, shape: mesh, size: 2 + int(seed%4)*4, latency: 40 * time.Millisecond, machines: seed % 3}
		simulate(t, net, func(w *world) {
			startAll(w)
			w.pass(10*time.Second + w.upTo(time.Second))
			victim := pick(w, w.living...)
			w.rejectFor(victim, time.Minute, routing.PingAfter+routing.IdleTickInterval)
			for range 100 {
				if w.pass(routing.TickInterval); haveFailed(w, victim) > 0 {
					t.Fatalf("seed %d: a node that can dial out was taken for failed", net.seed)
				}
			}
		})
	}
}

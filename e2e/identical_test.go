//go:build linux

package e2e

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/sim/netlab"
)

func TestOneCommandOnEveryNode(t *testing.T) {
	t.Parallel()
	inWorlds(t, map[string]func(*world){
		"the usual port": func(w *world) { identicalCommands(w, 7470, "") },
		"another port":   func(w *world) { identicalCommands(w, 9000, "") },
		"--listen":       func(w *world) { identicalCommands(w, 9000, "--listen :9000") },
	})
}

// identicalCommands starts two tasks on each of two hosts, the seed's last. They
// share a home folder that has no token yet.
func identicalCommands(w *world, port uint16, flags string) {
	lan := w.Switch(internet)
	first, second := lan.Host(2), lan.Host(3)
	seed := netip.AddrPortFrom(first.Addr(), port).String()
	hosts := []*netlab.Host{second, second, first, first}
	spawn := func(h *netlab.Host) *process {
		return w.at(h).phx("join --json --workers 1 --seed-wait 40s --seed " + seed + " " + flags)
	}
	var tasks []*process
	for _, h := range hosts {
		tasks = append(tasks, spawn(h))
	}
	var nodes []*node
	for i, task := range tasks {
		nodes = append(nodes, w.at(hosts[i]).member(task))
	}
	allMeet(nodes...)

	// The seed leaves and is started again, as by systemd. The others may find it
	// before its start is over, so it need not say that it founds a cluster.
	if nodes[2].Addr == seed {
		nodes[2], nodes[3] = nodes[3], nodes[2]
	}
	terminate(nodes[3])
	nodes[3] = w.at(first).member(spawn(first))
	if nodes[3].Addr != seed {
		w.t.Errorf("the new seed is at %s, want %s", nodes[3].Addr, seed)
	}
	allMeet(nodes...)
}

func TestAJoinerThatIsItsOwnSeedFoundsTheCluster(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	u := w.at(w.Host())
	u.env = append(u.env, ownToken(t))
	u.member(u.phx("join --json --workers 1 --seed 127.0.0.1")).says("founds the cluster")
}

func TestADriverLeavesTheSeedsPortFree(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	u := w.at(w.Host())
	u.env = append(u.env, ownToken(t))
	j := u.solveAlone("--n 200 --seed 127.0.0.1 --seed-wait 40s")
	j.says("waiting for a seed")
	n := u.member(u.phx("join --json --workers 1 --seed 127.0.0.1"))
	if j.passes().node(n.Name).Tasks == 0 {
		t.Errorf("%s did no work", n.Name)
	}
}

func TestANodeLeavesBeforeItsLifetimeEnds(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a", "--lifetime", "20s")
	a.says("left of its --lifetime")
	if said := a.exits(0).stderr.String(); !strings.Contains(said, "a has left") {
		t.Errorf("it said %q", said)
	}
}

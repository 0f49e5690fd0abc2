//go:build linux

package e2e

import (
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/sim/netlab"
	"github.com/phx-grid/phx/routing/link"
)

// network is hosts, and the best that they allow.
type network struct {
	// gates only relay. The first founds the cluster.
	gates []seat
	// workers start a job, and the first of them leaves during it.
	workers []seat
	// joiner comes during the job.
	joiner seat
	// best is called with two names in order.
	best func(a, b string) way
}

// star is a network whose workers a, b and c join through hub.
func star(hub, a, b, c *netlab.Host, best func(a, b string) way) network {
	seed := hub.Addr()
	return network{
		gates:   []seat{{"hub", hub, netip.Addr{}}},
		workers: []seat{{"a", a, seed}, {"b", b, seed}},
		joiner:  seat{"c", c, seed},
		best:    best,
	}
}

// spokes is for a hub that all reach over TCP.
func spokes(between way) func(a, b string) way {
	return func(_, b string) way {
		if b == "hub" {
			return overTCP
		}
		return between
	}
}

// firewalled is a star whose workers can only dial out. Where UDP passes, two
// such firewalls still let a punch through.
func firewalled(wan *netlab.Switch, hubRules ...string) network {
	worker := func(n int) *netlab.Host { return filtered(wan.Host(n), outboundOnly) }
	return star(filtered(wan.Host(10), hubRules...), worker(11), worker(12), worker(13), spokes(overQUIC))
}

func natted(w *world, mapping netlab.Mapping, between way) network {
	wan := w.Switch(internet)
	return star(wan.Host(10), behindNAT(wan, 11, mapping), behindNAT(wan, 12, mapping), behindNAT(wan, 13, mapping), spokes(between))
}

var networks = map[string]func(*world) network{
	"one open port": func(w *world) network {
		return firewalled(w.Switch(internet), "tcp dport 7470 accept", outboundOnly)
	},
	"two sites behind gateways": func(w *world) network {
		wan, east, west := w.Switch(internet), w.Switch("10.1.0.0/24"), w.Switch("10.2.0.0/24")
		eastGate, westGate := wan.Host(11), wan.Host(12) // they forward no packets
		eastGate.Plug(east, 1)
		westGate.Plug(west, 1)
		return network{
			gates:   []seat{{"east-gate", eastGate, netip.Addr{}}, {"west-gate", westGate, eastGate.Addr()}},
			workers: []seat{{"east-1", east.Host(2), east.Addr(1)}, {"west-1", west.Host(2), west.Addr(1)}},
			joiner:  seat{"east-2", east.Host(3), east.Addr(1)},
			best: func(a, b string) way {
				hops := 3 - strings.Count(a+b, "gate")
				if a[0] == b[0] || hops == 1 {
					return overTCP
				}
				return relayed(hops)
			},
		}
	},
	"NATs":                   func(w *world) network { return natted(w, netlab.KeepPorts, overQUIC) },
	"NATs with random ports": func(w *world) network { return natted(w, netlab.RandomPorts, relayed(2)) },
	"UDP blocked": func(w *world) network {
		wan := w.Switch(internet)
		return star(
			filtered(wan.Host(10), noUDP), filtered(wan.Host(11), noUDP),
			filtered(wan.Host(12), noUDP, outboundOnly), filtered(wan.Host(13), noUDP, outboundOnly),
			func(a, b string) way {
				if a == "b" && b == "c" {
					return relayed(2)
				}
				return overTCP
			})
	},
	"TCP blocked": func(w *world) network {
		wan := w.Switch(internet)
		return star(
			filtered(wan.Host(10), noTCP), filtered(wan.Host(11), noTCP),
			filtered(wan.Host(12), noTCP, outboundOnly), filtered(wan.Host(13), noTCP, outboundOnly),
			always(overQUIC))
	},
	"MTU 1280": func(w *world) network {
		wan := w.Switch(internet)
		wan.MTU = 1280
		return firewalled(wan)
	},
	"IPv6 only": func(w *world) network { return firewalled(w.Switch("2001:db8::/64")) },
	"loopback only": func(w *world) network {
		h := w.Host()
		return star(h, h, h, h, always(way{1, link.SHM}))
	},
	"two sites with the same addresses": func(w *world) network {
		wan := w.Switch(internet)
		hub := wan.Host(10)
		east, _ := wan.NAT(11, "10.0.0.0/24", netlab.KeepPorts)
		west, _ := wan.NAT(12, "10.0.0.0/24", netlab.KeepPorts)
		seed := hub.Addr()
		// The address of west-2 leads east-2 to itself, and east-3 to a stranger.
		return network{
			gates:   []seat{{"hub", hub, netip.Addr{}}},
			workers: []seat{{"east-2", east.Host(2), seed}, {"west-2", west.Host(2), seed}},
			joiner:  seat{"east-3", east.Host(3), seed},
			best: func(a, b string) way {
				if a[0] == b[0] || a == "hub" || b == "hub" {
					return overTCP
				}
				return overQUIC
			},
		}
	},
	"misleading addresses": misleading,
}

// misleading is a star whose workers each advertise, ahead of the address that
// works, one that swallows packets and one that all hosts have, like docker0's.
func misleading(w *world) network {
	wan, hole := w.Switch(internet), w.Switch("10.66.0.0/24")
	worker := func(n int) *netlab.Host {
		h := w.Host()
		h.Plug(hole, n)
		h.Plug(w.Switch("172.17.0.0/16"), 1)
		h.Plug(wan, n)
		return filtered(h, "iifname eth0 drop")
	}
	return star(wan.Host(10), worker(11), worker(12), worker(13), always(overTCP))
}

// The job is small, so that all networks can run at once. Its links crawl until the
// joiner is in, and then let the cells move. A brake makes it last, also where the
// links are shared memory, which cannot be slowed.
const (
	smallJob      = "--n 2048 --rand 5"
	smallJobWork  = 2 * 2048 * 2048 * 2048 / 3
	crawlMegabits = 20
	slowMegabits  = 100
)

func TestNetworks(t *testing.T) {
	t.Parallel()
	digest := newWorld(t).user.solveAlone(smallJob).passes().Digest
	tests := map[string]func(*world){}
	for name, build := range networks {
		tests[name] = func(w *world) { w.prove(build(w), digest) }
	}
	inWorlds(t, tests)
}

// prove demands the best paths, and the right solution from a job that one node
// joins and one leaves.
func (w *world) prove(n network, digest string) {
	w.user.env = append(w.user.env, brakeFor(w.t, smallJobWork))
	var nodes []*node
	for _, s := range n.gates {
		nodes = append(nodes, w.start(s, "--workers", "0"))
	}
	for _, s := range n.workers {
		s.host.Throttle(crawlMegabits)
		nodes = append(nodes, w.start(s))
	}
	founder, leaver := nodes[0], nodes[len(n.gates)]
	allMeet(nodes...)
	pingAll(nodes, n.best)

	// The driver has a port of its own, which no firewall has opened.
	j := founder.user.solveAlone(smallJob + " --log-level debug --min-nodes 2 --seed " + founder.Addr)
	o := founder.observer()
	j.worksOn(o, nodes[len(n.gates):]...)
	joiner := w.start(n.joiner)
	leaver.signal(syscall.SIGTERM)
	for _, s := range n.workers {
		s.host.Throttle(slowMegabits)
	}
	leaver.exits(0)
	j.worksOn(o, joiner)
	if r := j.endsUndisturbed(longJob{digest: digest}, leaver); r.node(joiner.Name).Tasks == 0 {
		w.t.Errorf("%s joined, but did no work", joiner.Name)
	}

	nodes[len(n.gates)] = joiner
	allMeet(nodes...)
	pingAll(nodes, n.best)
}

// A dial that waited for a dead address would take 3 s.
func TestMisleadingAddressesCostNoTime(t *testing.T) {
	w := newWorld(t)
	n := misleading(w)
	first := w.startAll(n.gates[0], n.workers[0])[1]
	if addrs := first.observer().self().Addrs; len(addrs) != 3 {
		t.Fatalf("%s advertises %v, want all three of its addresses", first.Name, addrs)
	}
	start := time.Now()
	second := w.start(n.workers[1])
	second.observer().until("a link to "+first.Name, func(s control.Status) bool {
		return slices.ContainsFunc(s.Members, func(m control.Member) bool { return m.Name == first.Name && m.Hops != nil && *m.Hops == 1 })
	})
	took := time.Since(start)
	// The ping is not timed. If both ends have dialled, one link replaces the other, and
	// a trace that is lost with it is waited for.
	got := decode[pingResult](second.user.phx("ping --json --seed", second.Addr, first.Name).exits(0))
	t.Logf("joined and connected in %v", took)
	if got.Hops != 1 || took >= 3*time.Second {
		t.Errorf("%+v after %v, want one hop within 3 s", got, took)
	}
}

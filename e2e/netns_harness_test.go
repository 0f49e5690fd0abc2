//go:build linux

package e2e

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/sim/netlab"
	"github.com/phx-grid/phx/internal/sim/netlab/agent"
	"github.com/phx-grid/phx/routing/link"
)

// Agents are copies of the test binary, and run no tests.
func init() { agent.Main() }

// internet is the subnet that the sites of a lab meet on.
const internet = "198.51.100.0/24"

// Rules for a host's firewall.
const (
	outboundOnly = "ct state new drop"
	noUDP        = "meta l4proto udp drop"
	noTCP        = "meta l4proto tcp drop"
)

// world is a lab, and a user with an account on each of its hosts.
type world struct {
	*netlab.Lab
	t    *testing.T
	user *user
}

func newWorld(t *testing.T) *world {
	t.Helper()
	if err := netlab.Available(); err != nil {
		if os.Getenv("PHX_TEST_NETNS") == "required" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	lab := netlab.New(func(err error) { t.Fatal(err) })
	t.Cleanup(lab.Close)
	return &world{lab, t, newUser(t)}
}

// inWorlds runs subtests [atOnce], each in a world of its own.
func inWorlds(t *testing.T, tests map[string]func(*world)) {
	inOwn := map[string]func(*testing.T){}
	for name, test := range tests {
		inOwn[name] = func(t *testing.T) { test(newWorld(t)) }
	}
	atOnce(t, inOwn)
}

// at returns the user, logged in on a host.
func (w *world) at(h *netlab.Host) *user {
	u := *w.user
	u.launch, u.network = h.Start, h
	return &u
}

func filtered(h *netlab.Host, rules ...string) *netlab.Host {
	h.Firewall(rules...)
	return h
}

// behindNAT returns a host that is alone behind a router at the nth address.
func behindNAT(wan *netlab.Switch, n int, mapping netlab.Mapping) *netlab.Host {
	inside, _ := wan.NAT(n, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(n)}), 24).String(), mapping)
	return inside.Host(2)
}

// seat is where a node is to run. It gets no flag about the network but its seed.
type seat struct {
	name string
	host *netlab.Host
	seed netip.Addr // none for the founder
}

func (w *world) spawn(s seat, flags ...string) *process {
	verb := "start"
	if s.seed.IsValid() {
		verb = "join --seed " + s.seed.String()
	}
	return w.at(s.host).phx(verb+" --json --log-level debug --workers 1 --name "+s.name, flags...)
}

// start returns a node whose Addr is on its own host's loopback, where the user
// can ask it whatever the firewall.
func (w *world) start(s seat, flags ...string) *node {
	w.t.Helper()
	n := w.at(s.host).member(w.spawn(s, flags...))
	n.Addr = "127.0.0.1" + n.Addr[strings.LastIndex(n.Addr, ":"):]
	return n
}

func (w *world) startAll(seats ...seat) []*node {
	w.t.Helper()
	var nodes []*node
	for _, s := range seats {
		nodes = append(nodes, w.start(s))
	}
	allMeet(nodes...)
	return nodes
}

// allMeet waits until each node has just these as members, and a route to each.
func allMeet(nodes ...*node) {
	nodes[0].t.Helper()
	for _, n := range nodes {
		n.observer().until(n.Name+" to know just the others", func(s control.Status) bool {
			return len(s.Members) == len(nodes) && !slices.ContainsFunc(s.Members, func(m control.Member) bool {
				return m.Hops == nil || m.State != "alive" || !slices.ContainsFunc(nodes, func(n *node) bool { return n.Name == m.Name })
			})
		})
	}
}

// pingResult is what `phx ping --json` promises.
type pingResult struct {
	Hops      int
	Path      []string
	Link      string
	RTTMicros int64 `json:"rtt_us"`
}

// way is the best path that a network allows between two nodes.
type way struct {
	hops int
	link link.Kind
}

var (
	overTCP  = way{1, link.TCP}
	overQUIC = way{1, link.QUIC}
)

func relayed(hops int) way { return way{hops, "relay"} }

// pingAll pings from every node to every other, and demands the way that best
// gives. The names that it is called with are in order.
func pingAll(nodes []*node, best func(a, b string) way) {
	t := nodes[0].t
	t.Helper()
	pings := map[[2]string]*process{}
	for _, from := range nodes {
		for _, to := range nodes {
			if from != to {
				pings[[2]string{from.Name, to.Name}] = from.user.phx("ping --json --seed", from.Addr, to.Name)
			}
		}
	}
	for ends, ping := range pings {
		from, to := ends[0], ends[1]
		got, want := decode[pingResult](ping.exits(0)), best(min(from, to), max(from, to))
		if (way{got.Hops, link.Kind(got.Link)}) != want {
			t.Errorf("from %s to %s: %+v, but the network allows %+v", from, to, got, want)
		}
		if len(got.Path) != got.Hops+1 || got.Path[0] != from || got.Path[got.Hops] != to || got.RTTMicros <= 0 {
			t.Errorf("from %s to %s: %+v is no path between them", from, to, got)
		}
	}
}

func always(w way) func(a, b string) way { return func(string, string) way { return w } }

// self returns the observed node as it sees itself.
func (o observer) self() control.Member {
	o.t.Helper()
	members := o.until("a status", func(control.Status) bool { return true }).Members
	return members[slices.IndexFunc(members, func(m control.Member) bool { return m.Hops != nil && *m.Hops == 0 })]
}

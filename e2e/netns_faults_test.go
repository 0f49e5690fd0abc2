//go:build linux

package e2e

import (
	"net/netip"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/sim/netlab"
	"github.com/phx-grid/phx/internal/sim/netlab/agent"
)

// ordeal is longer than it takes to evict a node that has gone silent.
const ordeal = 12 * time.Second

var trickle = agent.Load{Bytes: 1 << 10, Pause: 10 * time.Millisecond}

// The bounds are generous, for a busy machine. bench/relay measures the gaps.
func TestFaults(t *testing.T) {
	t.Parallel()
	inWorlds(t, map[string]func(*world){
		"a relay is killed":   func(w *world) { w.failOver(agent.Crash, 3*time.Second) },
		"a relay goes silent": func(w *world) { w.failOver(agent.Silence, 10*time.Second) },
		"saturated links":     saturatedLinks,
		"a pause":             pause,
		"a one-way block":     oneWayBlock,
		"a partition":         partition,
		"a new address":       newAddress,
	})
}

func (w *world) failOver(fail func(*agent.Agent), limit time.Duration) {
	gap := agent.Failover(w.Lab, fail)
	w.t.Logf("the stream stood still for %v", gap)
	if gap > limit {
		w.t.Errorf("that is over %v", limit)
	}
}

// crowd is agents that each stream to every other.
type crowd struct {
	t       *testing.T
	agents  []*agent.Agent
	streams []agent.Stream
}

// crowd names its agents a, b, c and so on. The first is the others' seed.
func (w *world) crowd(load agent.Load, hosts ...*netlab.Host) *crowd {
	c := &crowd{t: w.t}
	var seeds []netip.Addr
	for i, h := range hosts {
		a := agent.Start(h, string(rune('a'+i)), seeds...)
		w.t.Cleanup(func() {
			if w.t.Failed() {
				w.t.Logf("the log of %s:\n%s", a.Name, a.Kill())
			}
		})
		c.agents, seeds = append(c.agents, a), []netip.Addr{hosts[0].Addr()}
	}
	for _, from := range c.agents {
		for _, to := range c.agents {
			if from != to {
				c.streams = append(c.streams, from.Stream(to, load))
			}
		}
	}
	for _, s := range c.streams {
		s.Await(1)
	}
	return c
}

func (c *crowd) endures() {
	c.t.Helper()
	c.survives()
	c.finishes()
}

// survives demands that nobody is evicted for the length of an ordeal.
func (c *crowd) survives() {
	c.t.Helper()
	tick := time.Tick(250 * time.Millisecond)
	for end := time.Now().Add(ordeal); time.Now().Before(end); <-tick {
		c.untroubled()
	}
}

// finishes demands that every stream still flows, and arrives whole.
func (c *crowd) finishes() {
	c.t.Helper()
	for _, s := range c.streams {
		s.Await(1)
	}
	var gap time.Duration
	for _, s := range c.streams {
		gap = max(gap, s.Finish().LongestGap)
	}
	c.untroubled()
	c.t.Logf("the longest gap in a stream was %v", gap)
}

func (c *crowd) untroubled() {
	c.t.Helper()
	for _, a := range c.agents {
		if troubles := a.Troubles(); len(troubles) > 0 {
			c.t.Fatalf("%s reports %q", a.Name, troubles)
		}
	}
}

// mixedHosts have paths of every kind: TCP to the first, QUIC between the next
// two, and through the first to the last.
func mixedHosts(w *world) []*netlab.Host {
	wan := w.Switch(internet)
	return []*netlab.Host{
		wan.Host(10), filtered(wan.Host(11), outboundOnly), filtered(wan.Host(12), outboundOnly),
		filtered(wan.Host(13), noUDP, outboundOnly),
	}
}

// It runs alone, as it leaves no CPU for other tests.
func TestBusyCPUsEvictNobody(t *testing.T) {
	w := newWorld(t)
	c := w.crowd(trickle, mixedHosts(w)...)
	for _, a := range c.agents {
		a.Spin(2 * runtime.GOMAXPROCS(0))
	}
	c.endures()
}

func saturatedLinks(w *world) {
	hosts := mixedHosts(w)
	for _, h := range hosts {
		h.Throttle(20)
	}
	c := w.crowd(agent.Load{Bytes: 64 << 10}, hosts...)
	c.survives()
	// Each stream has many MiB queued, which are slow to drain at that rate.
	for _, h := range hosts {
		h.Throttle(2000)
	}
	c.finishes()
}

// pause stops the seed, which is also the only relay, and one other node.
func pause(w *world) {
	c := w.crowd(trickle, mixedHosts(w)...)
	for _, a := range c.agents[:2] {
		a.Signal(syscall.SIGSTOP)
	}
	time.Sleep(3 * time.Second) // the fault itself
	for _, a := range c.agents[:2] {
		a.Signal(syscall.SIGCONT)
	}
	c.endures()
}

func oneWayBlock(w *world) {
	wan := w.Switch(internet)
	c := w.crowd(trickle, wan.Host(10), wan.Host(11), wan.Host(12))
	from, to := c.agents[1], c.agents[2]
	if path := from.PathTo(to); len(path) != 2 {
		w.t.Fatalf("the path is %v before the block", path)
	}
	to.Host.Firewall("ip saddr " + from.Host.Addr().String() + " drop")
	c.endures()
	if path := from.PathTo(to); !slices.Equal(path, []string{"b", "a", "c"}) {
		w.t.Errorf("the path is %v during the block", path)
	}
}

func newAddress(w *world) {
	wan := w.Switch(internet)
	c := w.crowd(trickle, wan.Host(10), wan.Host(11), wan.Host(12))
	mover, want := c.agents[1], []string{wan.Addr(99).String() + ":7470"}
	mover.Host.Renumber(wan.Addr(99))
	c.endures()
	for _, a := range c.agents {
		observer{w.t, a.Control()}.until(a.Name+" to learn the new address", func(s control.Status) bool {
			return slices.ContainsFunc(s.Members, func(m control.Member) bool { return m.Name == mover.Name && slices.Equal(m.Addrs, want) })
		})
		if a == mover {
			continue
		}
		if path := a.PathTo(mover); len(path) != 2 {
			w.t.Errorf("the path is %v after the change", path)
		}
	}
}

func partition(w *world) {
	wan := w.Switch(internet)
	hosts := []*netlab.Host{wan.Host(10), wan.Host(11), wan.Host(20), wan.Host(21)}
	seed := wan.Addr(10)
	nodes := w.startAll(seat{"a", hosts[0], netip.Addr{}}, seat{"b", hosts[1], seed}, seat{"c", hosts[2], seed}, seat{"d", hosts[3], seed})
	start := time.Now()
	for i, h := range hosts {
		far := hosts[2-i/2*2:]
		h.Firewall("ip saddr { " + far[0].Addr().String() + ", " + far[1].Addr().String() + " } drop")
	}
	allMeet(nodes[:2]...)
	allMeet(nodes[2:]...)
	w.t.Logf("the sides gave each other up after %v", time.Since(start))

	start = time.Now()
	for _, h := range hosts {
		h.Firewall()
	}
	allMeet(nodes...)
	w.t.Logf("the sides merged after %v", time.Since(start))
	pingAll(nodes, always(overTCP))
	if r := nodes[0].user.solveAlone("--n 1000 --min-nodes 4 --seed " + nodes[0].Addr).passes(); len(r.Nodes) != len(nodes) {
		w.t.Errorf("%+v worked, want both sides", r.Nodes)
	}
}

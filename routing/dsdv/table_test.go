package dsdv

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

// network steps tables that are joined by reliable links, in a seeded order.
type network struct {
	t       *testing.T
	rng     *rand.Rand
	tables  []*Table
	links   []*direction
	now     time.Duration
	updates int
}

type direction struct {
	from, to int
	queue    []Message
}

func id(i int) peer.ID { return peer.ID{byte(i), 1} }

func newNetwork(t *testing.T, seed uint64, size int) *network {
	n := &network{t: t, rng: rand.New(rand.NewPCG(seed, 0))}
	for i := range size {
		n.tables = append(n.tables, New(id(i)))
	}
	return n
}

func (n *network) linked(a, b int) bool {
	return slices.ContainsFunc(n.links, func(d *direction) bool { return d.from == a && d.to == b })
}

func (n *network) connect(a, b int) {
	if a == b || n.linked(a, b) {
		return
	}
	rtt := time.Duration(n.rng.IntN(20)) * time.Millisecond
	for _, d := range []*direction{{from: a, to: b}, {from: b, to: a}} {
		n.links = append(n.links, d)
		n.tables[d.from].LinkUp(id(d.to))
		n.tables[d.from].SetRTT(id(d.to), rtt)
	}
}

func (n *network) disconnect(a, b int) {
	n.links = slices.DeleteFunc(n.links, func(d *direction) bool { return d.from == a && d.to == b || d.from == b && d.to == a })
	n.tables[a].LinkDown(id(b))
	n.tables[b].LinkDown(id(a))
}

func (n *network) flush(d *direction) {
	if m, ok := n.tables[d.from].Flush(id(d.to)); ok {
		d.queue = append(d.queue, m)
		n.updates += len(m.Updates)
	}
}

func (n *network) deliver(d *direction) bool {
	if len(d.queue) == 0 {
		return false
	}
	n.tables[d.to].Receive(id(d.from), d.queue[0])
	d.queue = d.queue[1:]
	return true
}

func (n *network) tick(step time.Duration) {
	n.now += step
	for _, table := range n.tables {
		table.Changed()
		table.Tick(n.now)
	}
}

// settle runs until nothing has been said for a second.
func (n *network) settle() {
	n.t.Helper()
	for quiet, rounds := 0, 0; quiet < 20; rounds++ {
		if rounds > 1000 {
			n.t.Fatal("the tables never fall quiet")
		}
		quiet++
		for _, d := range n.links {
			n.flush(d)
		}
		for _, d := range n.links {
			for n.deliver(d) {
				quiet = 0
			}
		}
		n.tick(50 * time.Millisecond)
	}
}

func (n *network) checkNoLoop() {
	n.t.Helper()
	for dest := range n.tables {
		for from := range n.tables {
			for at, steps := from, 0; ; steps++ {
				route, ok := n.tables[at].Lookup(id(dest))
				if !ok {
					break
				}
				if at = int(route.NextHop[0]); steps > len(n.tables) {
					n.t.Fatalf("the route from %d to %d loops", from, dest)
				}
			}
		}
	}
}

func (n *network) checkShortest() {
	n.t.Helper()
	for dest := range n.tables {
		hops := map[int]int{dest: 0}
		for frontier := []int{dest}; len(frontier) > 0; frontier = frontier[1:] {
			for _, d := range n.links {
				if _, seen := hops[d.to]; d.from == frontier[0] && !seen {
					hops[d.to] = hops[d.from] + 1
					frontier = append(frontier, d.to)
				}
			}
		}
		for from, table := range n.tables {
			route, ok := table.Lookup(id(dest))
			if next := int(route.NextHop[0]); route.Hops != hops[from] || ok && (!n.linked(from, next) || hops[next] != hops[from]-1) {
				n.t.Fatalf("from %d to %d: %+v, but a search finds %d hops", from, dest, route, hops[from])
			}
		}
	}
}

func (n *network) churn() {
	switch roll := n.rng.IntN(100); {
	case roll < 3 || len(n.links) == 0:
		n.connect(n.rng.IntN(len(n.tables)), n.rng.IntN(len(n.tables)))
	case roll < 5:
		d := n.links[n.rng.IntN(len(n.links))]
		n.disconnect(d.from, d.to)
	case roll < 8:
		n.tick(100 * time.Millisecond)
	case roll < 50:
		n.flush(n.links[n.rng.IntN(len(n.links))])
	default:
		n.deliver(n.links[n.rng.IntN(len(n.links))])
	}
}

func TestRoutesNeverLoopAndEndUpShortest(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			size := 3 + int(seed%10)
			n := newNetwork(t, seed, size)
			for range size * int(seed%3) {
				n.connect(n.rng.IntN(size), n.rng.IntN(size))
			}
			for range 4 {
				for range 300 {
					n.churn()
					n.checkNoLoop()
				}
				n.settle()
				n.checkShortest()
			}
		})
	}
}

func TestARingReroutesTheLongWayRound(t *testing.T) {
	const size = 40
	n := newNetwork(t, 1, size)
	for i := range size {
		n.connect(i, (i+1)%size)
	}
	n.settle()
	n.checkShortest()
	n.disconnect(0, 1)
	n.settle()
	n.checkShortest()
}

func TestAKeptOfferTakesOverWithoutAMessage(t *testing.T) {
	n := newNetwork(t, 1, 4)
	for _, link := range [][2]int{{0, 1}, {0, 2}, {1, 3}, {2, 3}} {
		n.connect(link[0], link[1])
	}
	n.settle()
	before, _ := n.tables[0].Lookup(id(3))
	n.tables[0].LinkDown(before.NextHop)
	if after, ok := n.tables[0].Lookup(id(3)); !ok || after.Hops != 2 || after.NextHop == before.NextHop {
		t.Errorf("the route went from %+v to %+v", before, after)
	}
	if changed := n.tables[0].Changed(); !slices.Contains(changed, id(3)) {
		t.Errorf("Changed() = %v", changed)
	}
}

func TestOnlyAClearlyFasterRouteReplacesAnEqualOne(t *testing.T) {
	table := New(id(0))
	offer := func(from int, seq uint64, rtt time.Duration) peer.ID {
		table.Receive(id(from), Message{Updates: []Update{{Dest: id(9), Seq: seq, Hops: 1, RTT: rtt}}})
		route, _ := table.Lookup(id(9))
		return route.NextHop
	}
	table.LinkUp(id(1))
	table.LinkUp(id(2))
	offer(1, 1, 40*time.Millisecond)
	if offer(2, 2, 35*time.Millisecond) != id(1) {
		t.Error("a fresher and slightly faster offer took over")
	}
	if offer(2, 2, 10*time.Millisecond) != id(2) {
		t.Error("a much faster offer did not take over")
	}
}

func TestAFullMeshSaysEachThingOnce(t *testing.T) {
	const size = 20
	n := newNetwork(t, 1, size)
	for a := range size {
		for b := range a {
			n.connect(a, b)
		}
	}
	n.settle()
	n.checkShortest()
	// Each node offers each neighbour every other node once, before it hears that
	// the neighbour is as close. After that there is nothing to say.
	if limit := size * (size - 1) * (size - 1); n.updates > limit {
		t.Errorf("%d updates, want at most %d", n.updates, limit)
	}
	n.updates = 0
	n.tick(time.Hour)
	n.settle()
	if n.updates != 0 {
		t.Errorf("a quiet network sent %d updates", n.updates)
	}
}

func TestATableIsBusyOnlyWhileItWaitsForANumber(t *testing.T) {
	n := newNetwork(t, 1, 3)
	for a := range 3 {
		n.connect(a, (a+1)%3)
	}
	n.settle()
	n.disconnect(0, 1)
	for _, d := range n.links {
		n.flush(d)
		n.deliver(d)
	}
	if !n.tables[0].Busy() {
		t.Error("a table with only a barred offer is not busy")
	}
	n.settle()
	if hops, ok := n.tables[0].Offer(id(2), id(1)); n.tables[0].Busy() || !ok || hops != 1 {
		t.Errorf("once quiet, Busy() = %t and Offer() = %d, %t", n.tables[0].Busy(), hops, ok)
	}
}

func TestALostDestinationIsForgotten(t *testing.T) {
	n := newNetwork(t, 1, 3)
	n.connect(0, 1)
	n.connect(1, 2)
	n.settle()
	n.disconnect(1, 2)
	n.settle()
	n.tick(2 * forgetAfter)
	if got := len(n.tables[0].dests); got != 2 {
		t.Errorf("the table holds %d destinations, want 2", got)
	}
	n.connect(0, 2)
	n.settle()
	n.checkShortest()
	if got := len(n.tables[0].slots); got != 3 {
		t.Errorf("the table has %d slots for 3 destinations", got)
	}
}

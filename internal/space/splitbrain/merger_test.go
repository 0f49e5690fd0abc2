package splitbrain

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/peer"
)

// arena is sides whose messages keep their order for each pair, and nothing else.
type arena struct {
	rng   *rand.Rand
	sides []*simSide // by port
	// queues[from][to] is what waits to happen; a side's own is its checks of its members.
	queues [][][]func()
	parted [][]bool
}

type simSide struct {
	*Merger
	arena *arena
	port  int
	// phantoms are processes that it counts until it checks its members.
	size, phantoms uint64
	gone           bool
}

func (s *simSide) Strength() Strength { return Strength{s.size + s.phantoms, s.self.Node} }
func (s *simSide) Dissolve()          { s.arena.push(s, s, func() { s.arena.end(s) }) }

func (s *simSide) CheckMembers() {
	s.arena.push(s, s, func() {
		s.phantoms = 0
		s.MembersChecked()
	})
}

func (s *simSide) Send(at ownership.Endpoint, n Message) {
	if to := s.arena.sides[at.Port]; !s.arena.parted[s.port][to.port] {
		s.arena.push(s, to, func() { to.Receive(s.self, n) })
	}
}

func (s *simSide) lose(other *simSide) {
	s.Lost(func(at ownership.Endpoint) bool { return at == other.self })
}

// newArena returns sides that cannot reach each other yet.
func newArena(seed uint64) *arena {
	a := &arena{rng: rand.New(rand.NewPCG(seed, 0))}
	n := 2 + a.rng.IntN(5)
	for port, node := range a.rng.Perm(n) {
		s := &simSide{arena: a, port: port, size: a.rng.Uint64N(4)}
		s.Merger = NewMerger(ownership.Endpoint{Node: peer.ID{byte(node)}, Port: uint64(port)}, s)
		a.sides = append(a.sides, s)
		a.queues = append(a.queues, make([][]func(), n))
		a.parted = append(a.parted, slices.Repeat([]bool{true}, n))
	}
	return a
}

func (a *arena) push(from, to *simSide, f func()) {
	a.queues[from.port][to.port] = append(a.queues[from.port][to.port], func() {
		switch {
		case !to.gone:
			f()
		case !from.gone: // the port is closed
			a.push(to, from, func() { from.lose(to) })
		}
	})
}

func (a *arena) end(s *simSide) {
	s.gone = true
	s.Close()
}

func (a *arena) connect(s, t *simSide, connected bool) {
	if s == t || a.parted[s.port][t.port] != connected {
		return
	}
	a.parted[s.port][t.port], a.parted[t.port][s.port] = !connected, !connected
	for _, pair := range [][2]*simSide{{s, t}, {t, s}} {
		switch from, to := pair[0], pair[1]; {
		case from.gone:
		case connected:
			from.Announce(to.self)
		default:
			a.queues[to.port][from.port] = nil
			from.lose(to)
		}
	}
}

// step has one thing happen, and reports whether any was waiting.
func (a *arena) step() bool {
	var busy []*[]func()
	for from := range a.queues {
		for to := range a.queues[from] {
			if q := &a.queues[from][to]; len(*q) > 0 {
				busy = append(busy, q)
			}
		}
	}
	if len(busy) == 0 {
		return false
	}
	q := busy[a.rng.IntN(len(busy))]
	next := (*q)[0]
	*q = (*q)[1:]
	next()
	return true
}

func (a *arena) any() *simSide { return a.sides[a.rng.IntN(len(a.sides))] }

// survivor heals all, and demands that one side is left.
func (a *arena) survivor(t *testing.T) *simSide {
	for _, s := range a.sides {
		for _, other := range a.sides {
			a.connect(s, other, true)
		}
	}
	for steps := 0; a.step(); steps++ {
		if steps > 10_000 {
			t.Fatal("the messages never stop")
		}
	}
	left := slices.DeleteFunc(slices.Clone(a.sides), func(s *simSide) bool { return s.gone })
	if len(left) != 1 {
		t.Fatalf("%d of %d sides are left", len(left), len(a.sides))
	}
	return left[0]
}

func eachSeed(t *testing.T, f func(*testing.T, *arena)) {
	for seed := range uint64(2000) {
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { f(t, newArena(seed)) }) {
			return
		}
	}
}

func TestTheLargestSideSurvives(t *testing.T) {
	eachSeed(t, func(t *testing.T, a *arena) {
		for _, s := range a.sides {
			s.phantoms = a.rng.Uint64N(4)
		}
		for range 100 {
			if a.step(); a.rng.IntN(4) == 0 {
				a.connect(a.any(), a.any(), true)
			}
		}
		winner := a.survivor(t)
		for _, s := range a.sides {
			if s.size > winner.size || s.size == winner.size && s.self.Node.Compare(winner.self.Node) < 0 {
				t.Fatalf("side %v of %d gave way, and %v of %d is left", s.self.Node, s.size, winner.self.Node, winner.size)
			}
		}
	})
}

func TestOneSideSurvivesWhileAllChange(t *testing.T) {
	eachSeed(t, func(t *testing.T, a *arena) {
		for range 300 {
			switch n := a.rng.IntN(20); {
			case n < 8:
				a.any().size = a.rng.Uint64N(8)
			case n < 12:
				a.connect(a.any(), a.any(), n > 8)
			default:
				a.step()
			}
		}
		a.survivor(t)
	})
}

func TestMeasureCountsAppsThatStay(t *testing.T) {
	on := func(node byte) ownership.Endpoint { return ownership.Endpoint{Node: peer.ID{node}} }
	got := Measure([]ownership.Member{{Endpoint: on(3)}, {Endpoint: on(2), MailHolder: true}, {Endpoint: on(4), Leaving: true}})
	if want := (Strength{1, peer.ID{2}}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

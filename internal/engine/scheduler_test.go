package engine

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func newScheduler(t *testing.T, cells int, newCell func(vnode.ID) cell.Cell) *scheduler {
	t.Helper()
	l, err := planJob(row(cells, 10, newCell), nil)
	must(t, err)
	s := &scheduler{residents: map[vnode.ID]*resident{}}
	for id := range l.cells.All() {
		r, err := newResident(l, id)
		must(t, err)
		s.add(r)
	}
	return s
}

// mostUrgent is the scheduler's choice made naively, from all letters in order of arrival.
func mostUrgent(s *scheduler, letters []letter) int {
	best, bestRank := -1, cell.Later
	heads := map[[2]vnode.ID]bool{}
	for i, l := range letters {
		r, pair := s.residents[l.to], [2]vnode.ID{l.from, l.to}
		if heads[pair] || r.running || r.frozen {
			continue
		}
		heads[pair] = true
		if rank, _ := r.priority(l); rank < bestRank {
			best, bestRank = i, rank
		}
	}
	return best
}

func TestSchedulerAgreesWithANaiveOne(t *testing.T) {
	const cells, senders = 6, 5
	for seed := range uint64(30) {
		rng := rand.New(rand.NewPCG(seed, 0))
		s := newScheduler(t, cells, func(id vnode.ID) cell.Cell {
			if id%2 == 0 {
				return &counter{}
			}
			return &ranked{priority: func(c *counter, msg cell.Message) int {
				return []int{-1, 0, 0, 1, 2, cell.Later}[(msg.Tag+int(c.handled))%6]
			}}
		})
		var letters []letter
		sent := map[[2]vnode.ID]uint32{}
		for step := range 1000 {
			r := s.residents[vnode.ID(rng.IntN(cells))]
			switch action := rng.IntN(10); {
			case action < 2:
				p := &parcel{from: vnode.ID(rng.IntN(senders)), tag: step}
				pair := [2]vnode.ID{p.from, r.id}
				l := letter{parcel: p, target: target{r.id, sent[pair]}}
				s.post(p, l.target)
				sent[pair], letters = l.seq+1, append(letters, l)
			case action == 2 && !r.frozen:
				s.freeze(r)
			case action < 6 && r.frozen:
				s.thaw(r)
			case r.running:
				_, err := r.handle(&outgoing{}, letter{parcel: &parcel{}})
				must(t, err)
				s.finish(r, r.cost)
			case len(s.ready) > 0:
				want := mostUrgent(s, letters)
				if _, l := s.start(); want < 0 || l.tag != letters[want].tag {
					t.Fatalf("seed %d, step %d: started the letter of step %d", seed, step, l.tag)
				}
				letters = slices.Delete(letters, want, want+1)
			}
			if (len(s.ready) == 0) != (mostUrgent(s, letters) < 0) || s.queued != int64(len(letters)) {
				t.Fatalf("seed %d, step %d: %d cells are ready, and %d of %d letters counted", seed, step, len(s.ready), s.queued, len(letters))
			}
		}
	}
}

func TestASharedParcelCountsOnce(t *testing.T) {
	s := newScheduler(t, 2, counting(nil))
	want := func(cellBytes, mailBytes int64, idle bool) {
		t.Helper()
		if s.cellBytes != cellBytes || s.mailBytes != mailBytes || s.idle() != idle {
			t.Fatalf("cells %d, mail %d, idle %v; want %d, %d, %v", s.cellBytes, s.mailBytes, s.idle(), cellBytes, mailBytes, idle)
		}
	}
	shared, early := &parcel{data: make([]byte, 1000)}, &parcel{data: make([]byte, 1)}
	if !s.post(shared, target{0, 0}) || !s.post(shared, target{1, 0}) || !s.post(early, target{1, 5}) || s.post(shared, target{2, 0}) {
		t.Fatal("post is wrong about which cells are here")
	}
	want(20, 1001+3*letterSize, false)
	r, _ := s.start()
	s.finish(r, cell.Cost{Bytes: 50})
	want(60, 1001+2*letterSize, false)

	s.freeze(s.residents[1])
	want(60, 1001+2*letterSize, false)
	left := s.remove(s.residents[1])
	want(50, 0, true)
	slices.SortFunc(left, func(a, b letter) int { return cmp.Compare(a.seq, b.seq) })
	if len(left) != 2 || left[0].parcel != shared || left[1].parcel != early {
		t.Errorf("the cell left %v", left)
	}
}

// A search through all waiting senders for each message would take minutes here.
func TestACellGathersFromManySenders(t *testing.T) {
	const senders = 50_000
	s := newScheduler(t, 1, counting(nil))
	for from := range vnode.ID(senders) {
		s.post(&parcel{from: from}, target{})
	}
	for from := range vnode.ID(senders) {
		r, l := s.start()
		if s.finish(r, r.cost); l.from != from {
			t.Fatalf("sender %d came before %d", l.from, from)
		}
	}
}

func TestJobsShareABudget(t *testing.T) {
	b := &budget{total: 100}
	one, other := allowance{of: b}, allowance{of: b}
	if !one.set(70) || other.set(31) || !other.set(30) || one.set(71) || one.capacity() != 70 {
		t.Error("the allowances do not add up to the budget")
	}
	if !one.set(0) || other.capacity() != 100 {
		t.Error("what one job gives back does not reach the other")
	}
}

package cellexec

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func newScheduler(cells int, newCell func(vnode.ID) cell.Cell) *scheduler {
	s := &scheduler{residents: map[vnode.ID]*resident{}}
	for id := range vnode.ID(cells) {
		r := newResident(id)
		r.cell, r.cost.Bytes = newCell(id), 10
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
		if heads[pair] || r.holds > 0 {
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
		s := newScheduler(cells, func(id vnode.ID) cell.Cell {
			if id%2 == 0 {
				return &counter{}
			}
			return &ranked{priority: func(c *counter, msg cell.Message) int {
				return []int{-1, 0, 0, 1, 2, cell.Later}[(msg.Tag+int(c.handled))%6]
			}}
		})
		var letters []letter
		frozen, running := map[*resident]bool{}, map[*resident]bool{}
		sent := map[[2]vnode.ID]uint32{}
		for step := range 1000 {
			r := s.residents[vnode.ID(rng.IntN(cells))]
			switch action := rng.IntN(10); {
			case action < 2:
				p := &parcel{from: vnode.ID(rng.IntN(senders)), tag: step}
				pair := [2]vnode.ID{p.from, r.id}
				l := letter{parcel: p, target: target{r.id, sent[pair]}}
				s.post(r, p, l.target)
				sent[pair], letters = l.seq+1, append(letters, l)
			case action == 2 && !frozen[r]:
				s.hold(r)
				frozen[r] = true
			case action < 6 && frozen[r]:
				s.release(r)
				frozen[r] = false
			case running[r]:
				running[r] = false
				_, err := r.handle(&outgoing{}, letter{parcel: &parcel{}})
				must(t, err)
				s.finish(r, r.cost)
			case len(s.ready) > 0:
				want := mostUrgent(s, letters)
				started, l := s.start()
				if running[started] = true; want < 0 || l.tag != letters[want].tag {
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
	s := newScheduler(2, newCounter)
	want := func(cellBytes, mailBytes int64, idle bool) {
		t.Helper()
		if s.cellBytes != cellBytes || s.mailBytes != mailBytes || s.idle() != idle {
			t.Fatalf("cells %d, mail %d, idle %v; want %d, %d, %v", s.cellBytes, s.mailBytes, s.idle(), cellBytes, mailBytes, idle)
		}
	}
	shared, early := &parcel{data: make([]byte, 1000)}, &parcel{data: make([]byte, 1)}
	s.post(s.residents[0], shared, target{0, 0})
	s.post(s.residents[1], shared, target{1, 0})
	s.post(s.residents[1], early, target{1, 5})
	want(20, 1001+3*letterSize, false)
	r, _ := s.start()
	s.finish(r, cell.Cost{Bytes: 50})
	want(60, 1001+2*letterSize, false)

	s.hold(s.residents[1])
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
	s := newScheduler(1, newCounter)
	for from := range vnode.ID(senders) {
		s.post(s.residents[0], &parcel{from: from}, target{})
	}
	for from := range vnode.ID(senders) {
		r, l := s.start()
		if s.finish(r, r.cost); l.from != from {
			t.Fatalf("sender %d came before %d", l.from, from)
		}
	}
}

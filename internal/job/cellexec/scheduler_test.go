package cellexec

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func newScheduler(cells int, newCell func(vnode.ID) cell.Cell) *scheduler {
	s := &scheduler{fullAt: math.MaxInt64}
	for id := range vnode.ID(cells) {
		r := newLocalCell(id)
		r.cell, r.cost.Bytes = newCell(id), 10
		r.loaded()
		s.add(r)
	}
	return s
}

// rankAll takes the turns that rank messages, as a session would.
func (s *scheduler) rankAll(t *testing.T) {
	for len(s.ready) > 0 && s.ready[0].item.mustRank() {
		c := s.ready[0].item
		s.hold(c)
		ranks, err := c.priorities(c.ranking.unranked, nil)
		must(t, err)
		for i, q := range c.ranking.unranked {
			c.setRank(q, ranks[i])
		}
		c.ranking.unranked = nil
		s.release(c)
	}
}

// start holds the most urgent cell until finish.
func (s *scheduler) start() (*localCell, *queued) {
	c := s.ready[0].item
	s.hold(c)
	_, m := s.take(c)
	return c, m
}

func (s *scheduler) finish(c *localCell, m *queued, cost cell.Cost) {
	s.setCost(c, cost)
	s.handled(c, m)
	s.release(c)
}

// mostUrgent is the scheduler's choice made naively, from all messages in order of arrival.
func mostUrgent(s *scheduler, messages []message) int {
	best, bestRank := -1, cell.Later
	heads := map[[2]vnode.ID]bool{}
	for i, l := range messages {
		r, pair := s.cell(l.to), [2]vnode.ID{l.from, l.to}
		if heads[pair] || r.holds > 0 {
			continue
		}
		heads[pair] = true
		rank := 0
		if r.ranking != nil {
			rank = r.ranking.Priority(l.public())
		}
		if rank < bestRank {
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
		var messages []message
		frozen, running := map[*localCell]bool{}, map[*localCell]*queued{}
		sent := map[[2]vnode.ID]uint32{}
		for step := range 1000 {
			r := s.cell(vnode.ID(rng.IntN(cells)))
			switch action := rng.IntN(10); {
			case action < 2:
				p := &payload{from: vnode.ID(rng.IntN(senders)), tag: step}
				pair := [2]vnode.ID{p.from, r.id}
				l := message{payload: *p, target: target{r.id, sent[pair]}}
				s.enqueue(r, p, l.target)
				sent[pair], messages = l.seq+1, append(messages, l)
			case action == 2 && !frozen[r]:
				s.hold(r)
				frozen[r] = true
			case action < 6 && frozen[r]:
				s.release(r)
				frozen[r] = false
			case running[r] != nil:
				_, err := r.handle(&turn{}, cell.Message{})
				must(t, err)
				s.finish(r, running[r], r.cost.public())
				running[r] = nil
			case len(s.ready) > 0:
				want := mostUrgent(s, messages)
				started, l := s.start()
				if running[started] = l; want < 0 || l.tag != messages[want].tag {
					t.Fatalf("seed %d, step %d: started the message of step %d", seed, step, l.tag)
				}
				messages = slices.Delete(messages, want, want+1)
			}
			if s.rankAll(t); (len(s.ready) == 0) != (mostUrgent(s, messages) < 0) || s.queued != int64(len(messages)) {
				t.Fatalf("seed %d, step %d: %d cells are ready, and %d of %d messages counted", seed, step, len(s.ready), s.queued, len(messages))
			}
		}
	}
}

func TestASharedPayloadCountsOnce(t *testing.T) {
	s := newScheduler(2, newCounter)
	want := func(cellBytes, messageBytes int64, idle bool) {
		t.Helper()
		if s.cellBytes != cellBytes+int64(s.cells)*cellOverhead || s.messageBytes != messageBytes || s.idle() != idle {
			t.Fatalf("cells %d, mail %d, idle %v; want %d, %d, %v", s.cellBytes, s.messageBytes, s.idle(), cellBytes, messageBytes, idle)
		}
	}
	shared, early := &payload{data: make([]byte, 1000)}, &payload{data: make([]byte, 1)}
	s.enqueue(s.cell(0), shared, target{0, 0})
	s.enqueue(s.cell(1), shared, target{1, 0})
	s.enqueue(s.cell(1), early, target{1, 5})
	want(20, 1001+3*job.MessageOverhead, false)
	r, m := s.start()
	s.finish(r, m, cell.Cost{Bytes: 50})
	want(60, 1001+2*job.MessageOverhead, false)

	s.hold(s.cell(1))
	want(60, 1001+2*job.MessageOverhead, false)
	left := s.remove(s.cell(1))
	want(50, 0, true)
	slices.SortFunc(left, func(a, b message) int { return cmp.Compare(a.seq, b.seq) })
	if len(left) != 2 || left[0].refs != shared.refs || left[1].refs != early.refs {
		t.Errorf("the cell left %v", left)
	}
}

// A search through all waiting senders for each message would take minutes here.
func TestACellGathersFromManySenders(t *testing.T) {
	const senders = 50_000
	s := newScheduler(1, newCounter)
	for from := range vnode.ID(senders) {
		s.enqueue(s.cell(0), &payload{from: from}, target{})
	}
	for from := range vnode.ID(senders) {
		r, l := s.start()
		if s.finish(r, l, r.cost.public()); l.from != from {
			t.Fatalf("sender %d came before %d", l.from, from)
		}
	}
}

package distribution

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

// stepper drives a tracker whose nodes begin as the chain 0, 1, 2, 3.
type stepper struct {
	*tracker
	t   *testing.T
	now time.Time
}

func newStepper(t *testing.T) *stepper {
	s := &stepper{t: t, now: time.Unix(0, 0)}
	s.tracker = newTracker(1<<30, supplier{peer.ID{100}, 1}, netip.AddrPort{}, rand.New(rand.NewPCG(1, 1)))
	for i := range byte(3) {
		s.onReport(s.now, s.admit(s.now, peer.ID{i + 1}, netip.AddrPort{}), report{Phase: receiving, FileID: 1})
	}
	s.pass(time.Second, func(_ index, r *report) { r.Probed = 1 })
	s.parentsAre(0, 1, 2)
	return s
}

// pass lets time go by, while each receiver reports what change makes of its last report.
func (s *stepper) pass(d time.Duration, change func(index, *report)) {
	for end := s.now.Add(d); s.now.Before(end); s.now = s.now.Add(reportInterval) {
		s.step(s.now)
		for i, e := range s.entries[1:] {
			r := e.report
			r.Parent = e.order.Parent
			change(index(i+1), &r)
			s.onReport(s.now, index(i+1), r)
		}
	}
}

func (s *stepper) parentsAre(want ...index) {
	s.t.Helper()
	var got []index
	for _, e := range s.entries[1:] {
		got = append(got, e.parent)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the parents are %v, want %v", got, want)
	}
}

func TestAReceiverWhoseDiskHangsIsBypassedAndThenGivenUp(t *testing.T) {
	s := newStepper(t)
	hang := func(at index, r *report) {
		if r.Starved = at != 2; at == 1 || at == 3 && s.entries[3].parent == 1 {
			r.Have++
		}
	}
	s.pass(stallLimit-time.Second, hang)
	s.parentsAre(0, 1, 2)
	s.pass(2*time.Second, hang)
	s.parentsAre(0, 1, 1)
	s.pass(giveUpLimit, hang)
	for at, e := range s.entries {
		if (e.report.Phase == failed) != (at == 2) {
			t.Errorf("node %d: %+v", at, e.report)
		}
	}
}

func TestAParentThatDoesNotDeliverIsBypassed(t *testing.T) {
	s := newStepper(t)
	s.pass(stallLimit+time.Second, func(at index, r *report) {
		if r.Starved = true; at == 1 {
			r.Have++
		}
	})
	s.parentsAre(0, 0, 2)
}

func TestAReceiverThatNobodyCanSupplyLeavesTheChainAsItIs(t *testing.T) {
	s := newStepper(t)
	s.pass(3*stallLimit, func(at index, r *report) {
		if r.Starved = true; at != 3 {
			r.Have++
		}
	})
	s.parentsAre(0, 1, 0)
}

func TestARelayFurtherDownTheChainMovesAhead(t *testing.T) {
	s := newStepper(t)
	e := s.entries[1]
	s.onReport(s.now, 1, report{Phase: receiving, FileID: 1, Parent: e.order.Parent, Relay: s.entries[3].node})
	s.parentsAre(3, 1, 0)
}

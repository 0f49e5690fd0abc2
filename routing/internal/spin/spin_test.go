package spin

import (
	"testing"
	"time"
)

func TestSpinningInVainBecomesRareAndComesBack(t *testing.T) {
	var s Spinner
	spun := 0
	for range 4 * maxRest {
		tried := false
		if s.Until(func() Outcome { tried = true; return Nothing }) {
			t.Fatal("a wait without an end was reported as done")
		}
		if tried {
			spun++
		}
	}
	if spun < 3 || spun > 12 {
		t.Errorf("it spun for %d of %d waits", spun, 4*maxRest)
	}

	done := func() Outcome { return Done }
	for range maxRest {
		s.Until(done)
	}
	for range maxRest {
		if !s.Until(done) {
			t.Fatal("it rests although the waits are short again")
		}
	}
}

func TestProgressProlongsASpin(t *testing.T) {
	var s Spinner
	began := now()
	finished := s.Until(func() Outcome {
		if now()-began > 10*limit {
			return Done
		}
		return Progress
	})
	if !finished {
		t.Error("it gave up")
	}
}

func TestOffersThatCostATimeSliceBecomeRare(t *testing.T) {
	const slice, span = 3 * time.Millisecond, 10 * time.Second
	var b Busy
	if b.plan(0, slice); b.nextOffer != slice+offerEvery {
		t.Errorf("after one loss, the next offer comes at %v", b.nextOffer)
	}
	var lost time.Duration
	for b.nextOffer < span {
		b.plan(b.nextOffer, b.nextOffer+slice)
		lost += slice
	}
	if lost > span/10 {
		t.Errorf("it lost %v of %v", lost, span)
	}
}

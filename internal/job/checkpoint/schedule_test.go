package checkpoint

import (
	"testing"
	"time"
)

func TestCopiesOnOtherHostsAddToTheCost(t *testing.T) {
	for _, c := range []struct {
		cost, every, want time.Duration
		copies            int
	}{
		{cost: 2 * time.Second, want: 50 * time.Second},
		{cost: 2 * time.Second, copies: 4, want: 250 * time.Second},
		{cost: time.Second / 8, copies: 4, want: calmInterval},
		{cost: 2 * time.Second, copies: 4, every: time.Second, want: time.Second},
	} {
		s := Schedule{Every: c.every, Copies: c.copies, Taken: 1, cost: c.cost, Destination: func() Destination { return Destination{} }}
		if got := s.interval(); got != c.want {
			t.Errorf("%+v gives an interval of %v", c, got)
		}
	}
}

package machine

import (
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestBudgetFollowsTheLowerLimit(t *testing.T) {
	none := func() (uint64, error) { return 0, memlimit.ErrNoLimit }
	for _, c := range []struct {
		name           string
		system, cgroup memlimit.Provider
		want           int64
	}{
		{"no cgroup", memlimit.Limit(1000), none, 800},
		{"tight cgroup", memlimit.Limit(1000), memlimit.Limit(100), 80},
		{"cgroup beyond the machine", memlimit.Limit(1000), memlimit.Limit(1 << 62), 800},
		{"unknown machine", none, none, assumedMemory / 5 * 4},
	} {
		if got := budget(c.system, c.cgroup); got != c.want {
			t.Errorf("%s: got %d, want %d", c.name, got, c.want)
		}
	}
}

package machine

import (
	"os"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestZoneIsTheSlurmJobOrElseTheHost(t *testing.T) {
	host, _ := os.Hostname()
	for job, want := range map[string]string{"4711": "slurm-4711", "": host} {
		t.Setenv("SLURM_JOB_ID", job)
		if got := Zone(); got != want {
			t.Errorf("in job %q: got %q, want %q", job, got, want)
		}
	}
}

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

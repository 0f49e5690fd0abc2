package machine

import (
	"os"
	"testing"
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

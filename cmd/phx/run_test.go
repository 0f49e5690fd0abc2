package main

import (
	"strings"
	"testing"
)

func TestLocalWorkersShareTheMachine(t *testing.T) {
	var three, told nodeFlags
	told.Workers, told.Memory, told.Zone, told.NoExec = 5, 7, "z", true
	for _, c := range []struct {
		flags nodeFlags
		cpus  int
		want  [3]string
	}{
		{three, 8, [3]string{"3 --memory 300", "3 --memory 300", "2 --memory 300"}},
		{three, 2, [3]string{"1 --memory 300", "1 --memory 300", "1 --memory 300"}},
		{told, 2, [3]string{"5 --memory 7 --zone z --no-exec", "5 --memory 7 --zone z --no-exec", "5 --memory 7 --zone z --no-exec"}},
	} {
		for i, want := range c.want {
			if got := strings.Join(workerArgs(c.flags, i, 3, c.cpus, 900), " "); !strings.HasSuffix(got, "--workers "+want) {
				t.Errorf("worker %d on %d CPUs: %q, want --workers %s", i, c.cpus, got, want)
			}
		}
	}
}

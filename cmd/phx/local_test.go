package main

import (
	"strings"
	"testing"
)

func TestLocalWorkersShareTheMachine(t *testing.T) {
	three := runFlags{local: count{3, true}}
	told := three
	told.node = nodeFlags{workers: count{5, true}, memory: 7, zone: "z", noExec: true}
	for _, c := range []struct {
		flags runFlags
		cpus  int
		want  [3]string
	}{
		{three, 8, [3]string{"3 --memory 300", "3 --memory 300", "2 --memory 300"}},
		{three, 2, [3]string{"1 --memory 300", "1 --memory 300", "1 --memory 300"}},
		{told, 2, [3]string{"5 --memory 7 --zone z --no-exec", "5 --memory 7 --zone z --no-exec", "5 --memory 7 --zone z --no-exec"}},
	} {
		for i, want := range c.want {
			if got := strings.Join(workerArgs(&c.flags, i, c.cpus, 900), " "); !strings.HasSuffix(got, "--workers "+want) {
				t.Errorf("worker %d on %d CPUs: %q, want --workers %s", i, c.cpus, got, want)
			}
		}
	}
}

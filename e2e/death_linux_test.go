package e2e

import (
	"strings"
	"syscall"
	"testing"
)

func TestOnlyAKilledProcessIsSeenToDie(t *testing.T) {
	t.Parallel()
	const seen = "a witness has seen a node die"
	for _, links := range []string{"shm,tcp,quic", "tcp", "quic"} {
		t.Run(links, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			witness := u.start("witness", "--links", links, "--log-level", "debug")
			leaver, victim := u.join(witness, "leaver", "--links", links), u.join(witness, "victim", "--links", links)
			terminate(leaver)
			victim.signal(syscall.SIGSTOP)
			witness.observer().idleWith("witness")
			victim.signal(syscall.SIGCONT)
			witness.observer().idleWith("victim", "witness")
			if log := witness.stderr.String(); strings.Contains(log, seen) {
				t.Fatalf("a leave or a stop was taken for a death:\n%s", log)
			}
			kill(victim)
			witness.says(seen)
			witness.observer().idleWith("witness")
		})
	}
}

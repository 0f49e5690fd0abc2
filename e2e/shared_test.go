//go:build unix

package e2e

import (
	"syscall"
	"testing"
)

// On a fast machine the job may end first. The example's own test ties the joins and leaves to its progress.
func TestTheHistogramIsExactThroughAJoinAndALeave(t *testing.T) {
	t.Parallel()
	u, histogram := newUser(t), builtProgram(t, "histogram")
	a := u.start("a")
	b := u.join(a, "b")
	run := u.phx("run --min-nodes 2 --listen "+loopback+" --seed "+a.Addr, histogram, "--", "-n", "100000")
	run.await(&run.stderr, "counting\n")
	b.signal(syscall.SIGTERM)
	u.join(a, "c")
	b.exits(0)
	run.computes().await(&run.stdout, "total = 100000\n")
}

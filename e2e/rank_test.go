//go:build unix

package e2e

import (
	"flag"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
)

var allExamples = flag.Bool("examples", false, "run every example of ranks through a join, a leave and a kill, which takes a minute")

func TestRanksKeepTheirBitsThroughAJoinALeaveAndAKill(t *testing.T) {
	t.Parallel()
	keepsItsBits(t, builtProgram(t, "cg")+" -- -n 320 -it 2000 -ranks 12")
}

func TestTheOtherExamplesOfRanksKeepTheirBits(t *testing.T) {
	if !*allExamples {
		t.Skip("give -examples")
	}
	dir := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", dir, "../examples/halo", "../examples/nas").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, command := range []string{"halo -- -n 320 -steps 4000 -ranks 12", "nas -- -kernel mg -class A -ranks 8", "nas -- -kernel ft -class A -ranks 8"} {
		t.Run(command, func(t *testing.T) { keepsItsBits(t, dir+"/"+command) })
	}
}

func keepsItsBits(t *testing.T, command string) {
	u := newUser(t)
	a := u.start("a")
	b, c := u.join(a, "b"), u.join(a, "c")
	run := u.phx("run --listen " + loopback + " --seed " + a.Addr + " --checkpoint-every 200ms " + command)
	// The job is paused for each event, so that it cannot end before them.
	paused := func(what string, holds func(control.Job) bool, event func()) {
		t.Helper()
		id := a.observer().until(what, func(s control.Status) bool { return len(s.Jobs) == 1 && holds(s.Jobs[0]) }).Jobs[0].ID
		u.phx("pause --seed "+a.Addr, id).exits(0)
		event()
		u.phx("resume --seed "+a.Addr, id).exits(0)
	}
	hasRanks := func(j control.Job, name string) bool {
		return slices.ContainsFunc(j.Nodes, func(n control.JobNode) bool { return n.Name == name && n.Cells > 0 })
	}
	paused("a checkpoint", func(j control.Job) bool { return j.Checkpoints > 0 }, func() {
		id := a.observer().until("the job", func(s control.Status) bool { return len(s.Jobs) == 1 }).Jobs[0].ID
		waitFor(t, "phx why to name a rank's call", func() bool { // while a checkpoint encodes the ranks, it tells of that instead
			return strings.Contains(u.phx("why --seed "+a.Addr, id).exits(0).stdout.String(), ".go:")
		})
		u.join(a, "d")
		a.observer().until("ranks on the joiner", func(s control.Status) bool { return hasRanks(s.Jobs[0], "d") })
		b.signal(syscall.SIGTERM)
		b.exits(0)
		kill(c)
	})
	want := u.phx("run " + command).computes().stdout.String()
	if run.computes().says("recovery 1"); run.stdout.String() != want || !strings.Contains(want, " = ") {
		t.Errorf("got %q, and undisturbed %q", run.stdout.String(), want)
	}
}

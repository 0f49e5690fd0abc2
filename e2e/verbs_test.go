//go:build unix

package e2e

import (
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
)

// statusResult is what `phx status --json` promises.
type statusResult struct {
	Members []struct {
		Name, State, Link string
		Hops              *int
	}
	Jobs []struct {
		ID, App  string
		Progress float64
		Nodes    []struct {
			Name  string
			Cells int
		}
	}
}

func TestStartPrintsTheLineThatJoins(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	founder := u.phx("start --listen " + loopback)
	_, line, _ := strings.Cut(founder.await(&founder.stdout, "phx join"), "phx ")
	joiner := u.member(u.phx(line + " --json --listen " + loopback))

	members := decode[statusResult](u.phx("status --json --seed", joiner.Addr).exits(0)).Members
	if len(members) != 2 || members[0].Name == members[1].Name {
		t.Fatalf("want two members with names of their own, and not the asker: %+v", members)
	}
	for _, m := range members {
		hops := 1
		if m.Name == joiner.Name {
			hops = 0
		}
		if m.State != "alive" || m.Hops == nil || *m.Hops != hops {
			t.Errorf("%+v, want alive at %d hops", m, hops)
		}
	}
}

func TestSignalsLeaveGracefully(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a")
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if sig == syscall.SIGHUP && signal.Ignored(sig) {
			continue // under nohup, which phx honours
		}
		b := u.join(a, "b")
		b.signal(sig)
		b.exits(0)
		a.observer().idleWith("a")
	}
	terminate(a)
}

// stuckLeaver returns a worker whose leave cannot end, because the driver of its
// job has been stopped.
func stuckLeaver(u *user, want longJob, leaveTimeout string) (stayer, leaver *node, j job) {
	u.t.Helper()
	stayer = u.start("stayer")
	leaver = u.join(stayer, "leaver", "--leave-timeout", leaveTimeout)
	j = u.solve(stayer, want.flags+" --min-nodes 2")
	j.worksOn(stayer.observer(), leaver)
	j.signal(syscall.SIGSTOP)
	return stayer, leaver, j
}

func TestSecondSignalEndsALeave(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	_, leaver, _ := stuckLeaver(u, want, "10m")
	leaver.signal(syscall.SIGTERM)
	leaver.says("is leaving")
	time.Sleep(200 * time.Millisecond) // signals within a tenth of a second count as one
	leaver.signal(syscall.SIGTERM)
	leaver.exits(1).says("stopped before it had handed everything over")
}

func TestLeaveThatRunsOutOfTime(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	stayer, leaver, j := stuckLeaver(u, want, "1s")
	asker := stayer.user.phx("leave leaver --seed", stayer.Addr)
	leaver.exits(1)
	j.signal(syscall.SIGCONT)
	for _, phrase := range []string{"ran out of time", "waiting for", "lu-", "recover"} {
		leaver.says(phrase)
	}
	asker.fails(1, "leaver failed")
	j.survives(want, leaver)
	stayer.observer().idleWith("stayer")
}

func TestTokenLetsAnotherUserIn(t *testing.T) {
	t.Parallel()
	owner := newUser(t)
	owner.phx("token").fails(1, "phx start")
	a := owner.start("a")
	token := strings.TrimSpace(owner.phx("token").exits(0).stdout.String())

	newUser(t, "PHX_TOKEN="+token).join(a, "by-environment")
	guest := newUser(t, "PHX_SEED="+deadPort(t)+","+a.Addr)
	guest.writeFile("token.txt", "\ufeff"+token+"\r\n")
	guest.join(a, "by-file", "--token-file", "token.txt")
	if text := guest.phx("status --token-file token.txt").exits(0).stdout.String(); !strings.Contains(text, "by-environment") {
		t.Errorf("the status is %q", text)
	}
}

func TestLeaveByName(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a")
	twins, c := u.joinAll(a, "twin", "twin"), u.join(a, "c")
	u.phx("leave nobody --seed", a.Addr).fails(1, `"nobody"`, "phx status")
	u.phx("leave twin --seed", a.Addr).fails(1, "2 members", "ID")

	u.phx("leave a --seed", a.Addr).exits(0) // the seed itself
	a.exits(0)
	o := c.observer()
	o.idleWith("c", "twin", "twin")
	for _, m := range o.until("the members", func(control.Status) bool { return true }).Members {
		if m.Name == "twin" {
			u.phx("leave --seed", c.Addr, m.ID[:8]).exits(0)
		}
	}
	twins[0].exits(0)
	twins[1].exits(0)
	o.idleWith("c")
}

func TestStatusAndCancelOfARunningJob(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	a := u.start("a")
	o := a.observer()
	j := u.solve(a, want.flags+" --out x.mtx")
	j.reaches(o, 0.01)

	jobs := decode[statusResult](u.phx("status --json --seed", a.Addr).exits(0)).Jobs
	if len(jobs) != 1 || jobs[0].App != "lu" || jobs[0].Progress <= 0 || jobs[0].Progress >= 1 ||
		len(jobs[0].Nodes) != 1 || jobs[0].Nodes[0].Name != "a" || jobs[0].Nodes[0].Cells == 0 {
		t.Fatalf("the jobs are %+v", jobs)
	}
	u.phx("cancel --seed", a.Addr, jobs[0].ID).exits(0)
	j.fails(1, "canceled")
	u.hasOnly()
	o.idleWith("a")
	u.phx("cancel --seed", a.Addr, jobs[0].ID).fails(1, "no job")
	u.solve(a, "--n 300").passes()
}

// It is not parallel, since a completion gives up after a second.
func TestCompletionAndVersion(t *testing.T) {
	u := newUser(t)
	a := u.start("alpha")
	for line, want := range map[string]string{
		"__complete leave --seed " + a.Addr + " a":     "alpha\n",
		"__complete exec --seed " + a.Addr + " --on a": "alpha\n",
		"__complete run lu --links q":                  "quic\n",
		"__complete leave a":                           ":4\n", // no cluster, and no file names
		"completion bash":                              "__start_phx",
		"version --json":                               `"protocol":2`,
	} {
		if got := u.phx(line).exits(0).stdout.String(); !strings.Contains(got, want) {
			t.Errorf("phx %s printed %q, want %q in it", line, got, want)
		}
	}
}

//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/sim/handlerlog"
)

// loggingHost starts a host whose processes record their handlers. With no seed it founds a cluster.
func (u *user) loggingHost(seed *node, name string, flags ...string) *node {
	u.t.Helper()
	logging := *u
	logging.env = append(slices.Clip(u.env), handlerlog.Env+"="+u.path(name+".log"))
	if seed == nil {
		return logging.start(name, flags...)
	}
	return logging.join(seed, name, flags...)
}

func (n *node) handlers() handlerlog.Summary { return handlerlog.Read(n.user.path(n.Name + ".log")) }

// runBusy runs a program that works until [user.stopBusy] is called with its name.
func (u *user) runBusy(seed *node, name, flags string, args ...string) *process {
	u.t.Helper()
	args = append([]string{builtProgram(u.t, "busy"), "--", "-name", name, "-stop", u.path(name + ".stop")}, args...)
	return u.phx("run --listen "+loopback+" --seed "+seed.Addr+" "+flags, args...)
}

func (u *user) stopBusy(name string) { u.writeFile(name+".stop", "") }

// hasJob waits for a job of a priority to be in a state, and to wait for something with these words.
func (o observer) hasJob(priority int, state, words string) (job control.Job) {
	o.t.Helper()
	o.until(fmt.Sprintf("a %s job of priority %d that waits for %q", state, priority, words), func(s control.Status) bool {
		return slices.ContainsFunc(s.Jobs, func(j control.Job) bool {
			job = j
			return j.Priority == priority && j.State == state && strings.Contains(j.Waiting, words)
		})
	})
	return job
}

func TestJobsNeverRunMoreHandlersThanAHostHasWorkers(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	a := u.loggingHost(nil, "a")
	hosts := []*node{a, u.loggingHost(a, "b")}
	programs := map[string]*process{}
	for _, name := range []string{"one", "two", "three"} {
		programs[name] = u.runBusy(a, name, "--min-nodes 2")
	}
	lu := u.solve(a, want.flags+" --min-nodes 2")
	for _, host := range hosts {
		waitFor(t, "all jobs to have had turns on "+host.Name, func() bool {
			turns := host.handlers().Turns
			return min(turns["one"], turns["two"], turns["three"], turns["lu"]) >= 3
		})
	}
	for name, p := range programs {
		u.stopBusy(name)
		p.exits(0)
	}
	if r := lu.passes(); r.Digest != want.digest {
		t.Errorf("the digest is %s, and %s without other jobs", r.Digest, want.digest)
	}
	for _, host := range hosts {
		if most := host.handlers().MostAtOnce; most != 1 {
			t.Errorf("%s has one worker, and ran %d handlers at once", host.Name, most)
		}
	}
}

func TestProgramsWaitForMemoryPriorityAndResume(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.loggingHost(nil, "a", "--memory", "1G")
	o := a.observer()
	hasTurns := func(name string, turns int) {
		t.Helper()
		waitFor(t, fmt.Sprint("turn ", turns, " of job ", name), func() bool { return a.handlers().Turns[name] >= turns })
	}
	low := u.runBusy(a, "low", "", "-mib", "150")
	hasTurns("low", 1)

	large := u.runBusy(a, "large", "--priority 1", "-mib", "150")
	queued := o.hasJob(1, "queued", "memory that other jobs hold")
	if why := u.phx("why --seed "+a.Addr, queued.ID).exits(0).stdout.String(); !strings.Contains(why, "It is queued, with priority 1") {
		t.Errorf("phx why says:\n%s", why)
	}
	u.runBusy(a, "huge", "", "-mib", "300").fails(1, "raise --memory")

	high := u.runBusy(a, "high", "--priority 2")
	o.hasJob(0, "running", "higher priority")
	id := o.hasJob(2, "running", "").ID
	turns := a.handlers().Turns
	u.phx("pause --seed "+a.Addr, id).exits(0)
	o.hasJob(2, "paused", "phx resume")
	hasTurns("low", turns["low"]+1)
	u.phx("resume --seed "+a.Addr, id).exits(0)
	hasTurns("high", turns["high"]+1)
	u.stopBusy("high")
	high.exits(0)
	u.phx("pause --seed "+a.Addr, id).fails(1, id)

	if turns := a.handlers().Turns["large"]; turns > 0 {
		t.Errorf("a job had %d turns while another held its memory", turns)
	}
	low.signal(syscall.SIGKILL)
	u.stopBusy("large")
	large.exits(0)
}

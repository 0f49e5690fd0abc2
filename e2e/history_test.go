//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/history"
)

// eventsOf returns the whole lines that a `phx events --json` has printed so far, as "who kind: cause".
func eventsOf(p *process) (events []string) {
	p.t.Helper()
	out := p.stdout.String()
	for line := range strings.Lines(out[:strings.LastIndex(out, "\n")+1]) {
		var e struct {
			Time                   time.Time
			Kind, Node, Job, Cause string
		}
		if err := json.Unmarshal([]byte(line), &e); err != nil || time.Since(e.Time).Abs() > time.Hour {
			p.t.Fatalf("%v printed %q: %v", p, line, err)
		}
		events = append(events, fmt.Sprintf("%s %s: %s", e.Node, e.Kind, e.Cause))
	}
	return events
}

// jobsThrough returns what `phx jobs` lists, once that satisfies done.
func (u *user) jobsThrough(seed *node, flags string, done func([]control.ListedJob) bool) (jobs []control.ListedJob) {
	u.t.Helper()
	waitFor(u.t, "the list of jobs", func() bool {
		jobs = decode[struct{ Jobs []control.ListedJob }](u.phx("jobs --json --seed " + seed.Addr + " " + flags).exits(0)).Jobs
		return done(jobs)
	})
	return jobs
}

// waitingJob starts a job that waits for ever, and returns once the seed lists it.
func (u *user) waitingJob(seed *node, driver string, flags ...string) (_ job, id string) {
	u.t.Helper()
	j := u.solve(seed, "--n 64 --min-nodes 9 --name "+driver, flags...)
	u.jobsThrough(seed, "", func(jobs []control.ListedJob) bool {
		i := slices.IndexFunc(jobs, func(j control.ListedJob) bool { return j.Driver == driver && j.Waiting != "" })
		if i >= 0 {
			id = jobs[i].ID
		}
		return i >= 0
	})
	return j, id
}

func TestTheHistoryOutlastsEveryHost(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a")
	follower := u.phx("events --follow --json --seed " + a.Addr)
	follows := func(event string) {
		t.Helper()
		waitFor(t, event, func() bool {
			return slices.ContainsFunc(eventsOf(follower), func(e string) bool { return strings.HasPrefix(e, event) })
		})
	}
	b := u.join(a, "b")
	follows("b joined")
	u.solve(a, "--n 64 --name good").passes()
	u.phx("exec --seed " + a.Addr + " -- true").exits(0) // a guest, which is left out
	follows("good job_succeeded")

	killed, _ := u.waitingJob(a, "killed")
	killed.signal(syscall.SIGKILL)
	follows("killed job_failed")
	c := u.join(b, "c")
	follows("c joined")
	kill(a) // the follower's seed
	follows("a failed")
	b.says("name=a")
	d := u.join(c, "d")
	follows("d joined")
	u.phx("leave b --seed " + d.Addr).exits(0)
	follows("b left")
	terminate(c)
	follows("c left")

	want := []string{
		"a joined", "b joined", "good job_started", "good job_succeeded", "killed job_started", "killed job_failed: its driver killed has gone",
		"c joined", "a failed: it", "d joined", "b left: `phx leave`", "c left: a signal",
	}
	for _, reader := range []*process{follower, u.phx("events --json --since 1h --seed " + d.Addr).exits(0)} {
		if got := eventsOf(reader); !slices.EqualFunc(got, want, strings.HasPrefix) {
			t.Errorf("%v printed %q, want %q", reader, got, want)
		}
	}
	if old := u.phx("events --since 1ns --seed " + d.Addr).exits(0).stdout.String(); old != "" {
		t.Errorf("--since lets %q through", old)
	}
	u.jobsThrough(d, "", func(jobs []control.ListedJob) bool { return len(jobs) == 0 })
	jobs := u.jobsThrough(d, "--all", func(jobs []control.ListedJob) bool { return len(jobs) == 2 })
	if good, lost := jobs[0], jobs[1]; good.State != "succeeded" || good.App != "lu" || good.User != history.User() || lost.State != "failed" || lost.Error == "" {
		t.Errorf("the jobs are %+v", jobs)
	}
	if m := decode[control.Status](u.phx("status --json --seed " + d.Addr)).Members[0]; m.Version == "" || m.Load == nil || m.Load.BudgetBytes == 0 {
		t.Errorf("the status has %+v", m)
	}
	terminate(d)
	follower.exits(1).says("no member answers")
}

//go:build unix

package e2e

import (
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/inspect"
)

// The tests here take the driver of an attached job away, by default only until the workers
// would have given any other node up.

// attachedJob is an app or a program whose driver is named laptop.
type attachedJob struct {
	job
	id      string
	workers []*node
	again   func() job // runs the same command
}

// brakedUser returns a user whose jobs are slow, and the arguments of `phx run` for one.
func brakedUser(t *testing.T, program bool) (u *user, args []string) {
	t.Helper()
	if program {
		return newUser(t, brakeFor(t, 1_000_000)), []string{builtProgram(t, "primes"), "--", "-n", "1000000"}
	}
	want, u := withBrakedJob(t)
	return u, strings.Fields("lu " + want.flags)
}

// attach returns once the job works on all the workers.
func (u *user) attach(workers []*node, flags string, args []string) attachedJob {
	u.t.Helper()
	j := attachedJob{workers: workers, again: func() job { return job{u.phx("run --json --name laptop --min-nodes 2 "+flags, args...)} }}
	j.job = j.again()
	j.id = j.worksOn(workers[0].observer(), workers...).ID
	return j
}

// attachOnLoopback starts two workers, and a job on them.
func attachOnLoopback(t *testing.T, program bool, flags string) attachedJob {
	t.Helper()
	u, args := brakedUser(t, program)
	a := u.start("a")
	return u.attach([]*node{a, u.join(a, "b")}, "--listen "+loopback+" --seed "+a.Addr+flags, args)
}

// stop stops processes until resume is called.
func stop(t *testing.T, pids ...int) (resume func()) {
	t.Helper()
	signal := func(sig syscall.Signal) {
		for _, pid := range pids {
			if err := syscall.Kill(pid, sig); err != nil {
				t.Fatal(err)
			}
		}
	}
	signal(syscall.SIGSTOP)
	return func() { signal(syscall.SIGCONT) }
}

// stopAll stops `phx run` and the first process of its program.
func (j attachedJob) stopAll() (resume func()) {
	return stop(j.t, j.cmd.Process.Pid, programUnder(j.process, "primes"))
}

// isMissed waits until the workers, and their processes, have so many of the laptop's as away.
func (j attachedJob) isMissed(processes int) {
	j.t.Helper()
	missed := func(s control.Status) bool {
		return len(slices.DeleteFunc(slices.Clone(s.Members), func(m control.Member) bool { return !m.Away })) == processes
	}
	for _, n := range j.workers {
		j.waitsFor(n.observer(), inspect.AwayDriver)
		for _, m := range n.observer().until("the driver to be away", missed).Members {
			if m.Job != "" && m.Name == n.Name {
				n.user.observe(m.Addrs[0]).until("a process to miss the driver", missed)
			}
		}
	}
}

// losesNothing demands the result, and just the handlers, of a run that is left alone.
func (j attachedJob) losesNothing() {
	j.t.Helper()
	j.releaseBrake()
	got := decode[programResult](j.computes())
	want := decode[programResult](j.again().computes())
	tasks := func(r programResult) (sum int64) {
		for _, n := range r.Nodes {
			sum += n.Tasks
		}
		return sum
	}
	j.t.Logf("%d recoveries and %d handlers in %.0f s; the driver saw:\n%s", got.Recoveries, tasks(got), got.Seconds, &j.stderr)
	failed := slices.ContainsFunc(got.Nodes, func(n nodeResult) bool { return n.Failed })
	for _, n := range j.workers {
		failed = failed || strings.Contains(j.stderr.String(), "! "+n.Name+" failed")
	}
	if failed || got.Recoveries > 0 || got.Digest != want.Digest || tasks(got) != tasks(want) {
		j.t.Errorf("got %+v, and left alone %+v", got, want)
	}
}

// atOnce runs subtests that mostly wait. t.Parallel would run only one for each CPU.
func atOnce(t *testing.T, tests map[string]func(*testing.T)) {
	var wg sync.WaitGroup
	for name, test := range tests {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}

func TestAStoppedDriverCostsNoWork(t *testing.T) {
	t.Parallel()
	stopped := func(program, run, first bool) func(*testing.T) {
		return func(t *testing.T) {
			j := attachOnLoopback(t, program, "")
			var pids []int
			if run {
				pids = append(pids, j.cmd.Process.Pid)
			}
			if first {
				pids = append(pids, programUnder(j.process, "primes"))
			}
			resume, due := stop(t, pids...), time.After(*stopFor)
			j.isMissed(len(pids))
			a := j.workers[0]
			why := a.user.phx("why --seed "+a.Addr, j.id).exits(0).stdout.String()
			if !strings.HasPrefix(why, "The job is waiting for its driver on laptop, which is away") {
				t.Errorf("why says:\n%s", why)
			}
			<-due
			resume()
			j.losesNothing()
		}
	}
	atOnce(t, map[string]func(*testing.T){
		"an app":                    stopped(false, true, false),
		"a program's phx run":       stopped(true, true, false),
		"a program's first process": stopped(true, false, true),
		"both":                      stopped(true, true, true),
	})
}

func TestADriverThatIsAwayHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	atOnce(t, map[string]func(*testing.T){
		"its time runs out": func(t *testing.T) {
			j := attachOnLoopback(t, true, " --driver-wait 5s")
			onA, resume := programUnder(j.workers[0].process, "primes"), j.stopAll()
			j.workers[0].observer().idleWith("a", "b")
			waitFor(t, "a worker's process to end", func() bool { return programEnded(onA) })
			resume()
			j.releaseBrake()
			if r := decode[programResult](j.exits(0)); r.Recoveries == 0 {
				t.Errorf("got %+v", r)
			}
		},
		"cancel": func(t *testing.T) {
			j := attachOnLoopback(t, true, "")
			a, resume := j.workers[0], j.stopAll()
			a.user.phx("cancel --seed "+a.Addr, j.id).exits(0)
			for _, n := range j.workers {
				n.observer().idleWith("a", "b")
			}
			resume()
			j.exits(1).says("canceled")
		},
		"another job, a leave and a crash": func(t *testing.T) {
			j := attachOnLoopback(t, false, "")
			a, b := j.workers[0], j.workers[1]
			c := a.user.join(a, "c")
			j.worksOn(a.observer(), c)
			resume := stop(t, j.cmd.Process.Pid)
			j.isMissed(1)
			a.user.solve(a, "--n 300 --min-nodes 3").passes()
			terminate(b)
			kill(c)
			resume()
			if r := j.result(); r.Recoveries == 0 || r.node("a").Failed || !r.node("c").Failed {
				t.Errorf("got %+v", r)
			}
		},
		"stop": func(t *testing.T) {
			j := attachOnLoopback(t, true, "")
			j.stopAll()
			j.isMissed(2)
			j.workers[0].user.phx("stop --seed " + j.workers[0].Addr).exits(1).says("laptop did not answer")
			for _, n := range j.workers {
				n.exits(0)
			}
		},
	})
}

//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/replica"
)

// fleet is hosts that have one token and one brake, and no folder in common.
type fleet struct {
	t      *testing.T
	env    []string
	laptop *user
	steps  string // the file in which the program phases notes its steps
	hosts  []*node
	joined int
}

func newFleet(t *testing.T, work, hosts int, flags ...string) *fleet {
	f := &fleet{t: t, steps: filepath.Join(t.TempDir(), "steps")}
	f.env = []string{ownToken(t), brakeFor(t, work), "STEPS=" + f.steps}
	f.laptop = newUser(t, f.env...)
	for range hosts {
		f.add(flags...)
	}
	return f
}

func (f *fleet) add(flags ...string) *node {
	f.t.Helper()
	u, name := newUser(f.t, f.env...), fmt.Sprint("h", f.joined)
	if f.joined++; len(f.hosts) == 0 {
		f.hosts = append(f.hosts, u.start(name, flags...))
	} else {
		f.hosts = append(f.hosts, u.join(f.seed(), name, flags...))
	}
	return f.seed()
}

// seed returns the newest host.
func (f *fleet) seed() *node { return f.hosts[len(f.hosts)-1] }

func (f *fleet) without(n *node) *node {
	f.hosts = slices.DeleteFunc(f.hosts, func(other *node) bool { return other == n })
	return n
}

// copyOf returns the record that a host has on its disk, or the zero one.
func copyOf(n *node, id string) (r record.Record) {
	for _, cache := range []string{".cache", "Library/Caches"} {
		for _, path := range n.user.glob(cache + "/phx/jobs/*/*/" + id + ".job/record.json") {
			data, _ := os.ReadFile(path) // it may just have been removed
			_ = json.Unmarshal(data, &r)
		}
	}
	return r
}

// driverOf waits until a job has all its copies, from a driver that is one of them. It returns that one.
func (f *fleet) driverOf(id string, enough func(record.Record) bool) (driver *node) {
	f.t.Helper()
	waitFor(f.t, "the copies of "+id, func() bool {
		copies := map[*node]int{}
		for _, n := range f.hosts {
			r := copyOf(n, id)
			if r.Outcome != nil {
				f.t.Fatalf("job %s has ended too soon: %+v", id, r.Outcome)
			}
			if i := slices.IndexFunc(f.hosts, func(h *node) bool { return h.Name == r.Member }); i >= 0 && enough(r) {
				driver = f.hosts[i]
				copies[driver]++
			}
		}
		return len(copies) == 1 && copies[driver] >= min(replica.Copies, len(f.hosts))
	})
	return driver
}

func anyRecord(record.Record) bool { return true }

func hasCheckpoints(count int) func(record.Record) bool {
	return func(r record.Record) bool { return len(r.Checkpoints) >= count }
}

// stepsDone counts how often each step of the program phases was done.
func (f *fleet) stepsDone() map[string]int {
	data, _ := os.ReadFile(f.steps) // there is none before the first step
	done := map[string]int{}
	for line := range strings.Lines(string(data)) {
		done[line]++
	}
	return done
}

// worksOn waits until the program phases has done some steps for the first time.
func (f *fleet) worksOn() {
	f.t.Helper()
	before := len(f.stepsDone())
	waitFor(f.t, "new steps", func() bool { return len(f.stepsDone()) >= before+12 })
}

func denseMatrix(n int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%%%%MatrixMarket matrix array real general\n%d %d\n", n, n)
	rng := rand.New(rand.NewPCG(1, 2))
	for range n * n {
		fmt.Fprintf(&b, "%.3f\n", rng.Float64())
	}
	return b.String()
}

func TestDetachedJobsOutliveEveryHostTwice(t *testing.T) {
	t.Parallel()
	const n = 384
	f := newFleet(t, 2*n*n*n/3/5, 3, "--label", "sorts=yes")
	phases, u, calm := builtProgram(t, "phases"), f.laptop, newUser(t)
	lines := map[string]string{
		"x.mtx":  "lu --matrix A.mtx --block 16 --out x.mtx",
		"sorted": "qsort --in lines --out sorted",
		"":       phases,
	}
	for _, u := range []*user{u, calm} {
		u.writeFile("A.mtx", denseMatrix(n))
		u.writeFile("lines", unsorted())
	}
	ids := map[string]string{}
	for out, line := range lines {
		if out == "sorted" { // it is too short to last, so it has to wait for a host with the label
			line += " --where sorts=yes"
		}
		ids[out] = u.detach(f.seed(), "", line+" --checkpoint-every 300ms")
	}
	for _, input := range []string{"A.mtx", "lines"} {
		if err := os.Remove(u.path(input)); err != nil {
			t.Fatal(err)
		}
	}
	following := u.phx("logs --follow --seed "+f.seed().Addr, ids[""])

	for turn := range 6 {
		for _, id := range ids {
			f.driverOf(id, hasCheckpoints(min(turn, 1)))
		}
		f.add()
		if oldest := f.without(f.hosts[0]); turn%2 == 0 {
			// A host and its drivers that waited for each other would give up only after 10 s.
			began := time.Now()
			if terminate(oldest); time.Since(began) >= 10*time.Second {
				t.Errorf("%s took %v to leave", oldest.Name, time.Since(began))
			}
		} else {
			kill(oldest)
		}
	}
	for _, id := range ids {
		f.driverOf(id, anyRecord)
	}
	newcomer := f.add("--label", "sorts=yes")
	job{newcomer.process}.releaseBrake()

	for out, line := range lines {
		want := decode[programResult](calm.phx("run --json " + line).computes())
		got := decode[programResult](u.phx("wait --json --seed "+newcomer.Addr, ids[out]).computes())
		if got.Digest != want.Digest || !got.Passed || !got.Resumed {
			t.Errorf("%s gave %+v, and undisturbed %+v", line, got, want)
		}
		if out != "" && u.readFile(out) != calm.readFile(out) {
			t.Errorf("%s differs from that of an undisturbed run", out)
		}
		if out != "" {
			continue
		}
		for _, printed := range []*process{following, u.phx("wait --seed "+newcomer.Addr, ids[out])} {
			if got := printed.exits(0).stdout.String(); got != want.Output {
				t.Errorf("%v printed %q, want %q", printed, got, want.Output)
			}
		}
	}
}

func TestAChangeOfDriverRedoesLittleWork(t *testing.T) {
	t.Parallel()
	f := newFleet(t, brakedSeconds, 3)
	id := f.laptop.detach(f.seed(), "", builtProgram(t, "phases")+" --checkpoint-every 300ms")
	f.driverOf(id, hasCheckpoints(2))
	for range 2 {
		f.worksOn()
		driver := f.driverOf(id, anyRecord)
		f.add()
		terminate(f.without(driver))
	}
	f.worksOn()
	safe := f.stepsDone()
	for step, times := range safe {
		if times > 1 {
			t.Errorf("after a graceful change of driver, step %q was done %d times", step, times)
		}
	}

	// The second checkpoint that the driver completes from now on has all those steps.
	driver, seen := f.driverOf(id, anyRecord), map[string]bool{}
	f.add()
	waitFor(t, "more checkpoints", func() bool {
		r := copyOf(driver, id)
		seen[r.Checkpoints[len(r.Checkpoints)-1].Name] = true
		return len(seen) > 4
	})
	revision := copyOf(driver, id).Revision
	f.driverOf(id, func(r record.Record) bool { return r.Revision >= revision })
	kill(f.without(driver))
	f.worksOn()
	job{driver.process}.releaseBrake()
	f.laptop.phx("wait --seed "+f.seed().Addr, id).exits(0)
	done := f.stepsDone()
	for step := range safe {
		if done[step] > 1 {
			t.Errorf("after a kill, step %q was done again, although a checkpoint had it", step)
		}
	}
}

func TestAPauseOutlastsTheDriver(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		line string
		work int
	}{"app": {"lu --n 384 --block 16", 2 * 384 * 384 * 384 / 3}, "program": {builtProgram(t, "phases"), brakedSeconds}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, c.work, 2)
			u := f.laptop
			id := u.detach(f.seed(), "", c.line)
			u.phx("pause --seed "+f.seed().Addr, id).exits(0)
			driver := f.without(f.driverOf(id, anyRecord))
			kill(driver)
			f.seed().observer().until("a new driver that is paused", func(s control.Status) bool {
				return len(s.Jobs) == 1 && s.Jobs[0].Driver == f.seed().Name+".run" && s.Jobs[0].State == "paused"
			})
			job{driver.process}.releaseBrake()
			u.phx("resume --seed "+f.seed().Addr, id).exits(0)
			u.phx("wait --seed "+f.seed().Addr, id).exits(0)
		})
	}
}

func TestASilentDriverIsFencedWhenItComesBack(t *testing.T) {
	t.Parallel()
	f := newFleet(t, brakedSeconds, 3)
	u := f.laptop
	id := u.detach(f.seed(), "", builtProgram(t, "phases")+" --checkpoint-every 300ms -- -salted")
	silent := f.without(f.driverOf(id, hasCheckpoints(2)))
	silent.signal(syscall.SIGSTOP)

	// Its input differs from the checkpoint's, so the job begins anew.
	u.phx("logs --follow --seed "+f.seed().Addr, id).says("starts the job again from its beginning")
	f.seed().observer().until("the new driver", func(s control.Status) bool {
		return len(s.Jobs) == 1 && s.Jobs[0].ID == id && s.Jobs[0].Driver != silent.Name+".run" && s.Jobs[0].Checkpoints > 0
	})
	silent.signal(syscall.SIGCONT)
	f.hosts = append(f.hosts, silent)
	f.driverOf(id, anyRecord)
	f.seed().observer().until("one driver", func(s control.Status) bool {
		drivers := slices.DeleteFunc(s.Members, func(m control.Member) bool { return m.Role != "guest" || !strings.HasSuffix(m.Name, ".run") })
		return len(drivers) == 1 && len(s.Jobs) == 1
	})
	u.phx("cancel --seed "+silent.Addr, id).exits(0)
	u.phx("wait --seed "+f.hosts[0].Addr, id).exits(1).says("canceled")
	f.hosts[0].observer().idleWith("h0", "h1", "h2")

	jobs := u.jobsThrough(silent, "--all", func(jobs []control.ListedJob) bool { return len(jobs) > 0 && jobs[0].Ended != nil })
	if j := jobs[0]; len(jobs) != 1 || j.ID != id || j.State != "canceled" || !j.Detached || j.Started == nil {
		t.Errorf("the jobs are %+v", jobs)
	}
	events := u.phx("events --seed " + silent.Addr).exits(0).stdout.String()
	if strings.Count(events, id+" started") != 1 || strings.Count(events, id+" canceled") != 1 || !strings.Contains(events, id+" taken over") {
		t.Errorf("the events are:\n%s", events)
	}
}

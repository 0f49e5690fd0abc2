//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"
)

// savedIn stops a parked job that has no folder, and returns the flags that it says will resume it.
func (j job) savedIn(stop func()) (flags string) {
	j.t.Helper()
	j.says("parked")
	stop()
	j.exits(1)
	flags = regexp.MustCompile(` --checkpoint-dir \S+ --resume`).FindString(j.stderr.String())
	if flags == "" {
		j.t.Fatalf("%v does not say how to go on:\n%s", j, &j.stderr)
	}
	return flags
}

func TestASignalSavesAParkedJobThatHasNoFolder(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	u.env = append(u.env, "TMPDIR="+t.TempDir())
	relay := u.start("relay", "--workers", "0")
	last := u.join(relay, "last")
	j := u.solve(relay, want.flags)
	reached := j.reaches(relay.observer(), 0.1).Progress
	terminate(last)
	resume := j.savedIn(j.pressCtrlC)

	u.join(relay, "next")
	r := u.solve(relay, want.flags+resume).endsUndisturbed(want)
	whole := u.solve(relay, want.flags).passes()
	if share := workOf(r.Nodes) / workOf(whole.Nodes); !r.Resumed || share > 1-reached+1e-9 {
		t.Errorf("%.1f%% of the work was done before the signal, and %.1f%% after: %+v", 100*reached, 100*share, r)
	}
}

func TestASignalSavesAParkedProgramThatHasNoFolder(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(job){
		"to phx":               func(j job) { j.signal(syscall.SIGTERM) },
		"to the first process": func(j job) { _ = syscall.Kill(programUnder(j.process, "primes"), syscall.SIGTERM) }, // the exit tells
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, primes := newUser(t, brakeFor(t, 1_000_000), "TMPDIR="+t.TempDir()), builtProgram(t, "primes")
			relay := u.start("relay", "--workers", "0")
			last := u.join(relay, "last")
			run := func(flags string) job {
				return job{u.phx("run --json --listen "+loopback+" --seed "+relay.Addr+flags, primes, "--", "-n", "1000000")}
			}
			j := run("")
			j.worksOn(relay.observer(), last)
			terminate(last)
			resume := j.savedIn(func() { stop(j) })
			before := decode[programResult](j.exits(1))

			j.releaseBrake()
			u.join(relay, "next")
			after := decode[programResult](run(resume).exits(0))
			whole := decode[programResult](run("").exits(0))
			if !after.Resumed || after.Digest != whole.Digest || tasksOf(before.Nodes)+tasksOf(after.Nodes) != tasksOf(whole.Nodes) {
				t.Errorf("got %+v and then %+v, and undisturbed %+v", before, after, whole)
			}
		})
	}
}

func TestOnlyASecondSignalDiscardsAParkedJobThatCannotBeSaved(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	temp := filepath.Join(t.TempDir(), "temp")
	if err := os.Mkdir(temp, 0o700); err != nil {
		t.Fatal(err)
	}
	u.env = append(u.env, "TMPDIR="+temp)
	relay := u.start("relay", "--workers", "0")
	last, o := u.join(relay, "last"), relay.observer()
	j := u.solve(relay, want.flags)
	j.reaches(o, 0.05)
	terminate(last)
	j.waitsFor(o, "parked")
	if err := os.RemoveAll(temp); err != nil {
		t.Fatal(err)
	}
	j.signal(syscall.SIGTERM)
	j.says("cannot be saved for --resume")
	distinct := time.After(200 * time.Millisecond) // two signals within half of that count as one
	j.worksOn(o, u.join(relay, "next"))
	<-distinct
	j.signal(syscall.SIGTERM)
	j.fails(1, "interrupted")
}

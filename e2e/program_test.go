//go:build unix

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/phx-grid/phx/internal/admin/control"
)

// programResult is what `phx run PROGRAM --json` promises.
type programResult struct {
	Output, Digest    string
	Seconds           float64
	Passed, Resumed   bool
	Moves, Recoveries int
	Nodes             []nodeResult
}

// primesBrake is a file to add to the program of `phx new`; see [brakeFor].
const primesBrake = "testdata/primes/brake.go"

// buildPrograms puts the examples, testdata/busy and the program of `phx new` beside phx.
var buildPrograms = sync.OnceValue(func() error {
	if _, err := buildPhx(); err != nil {
		return err
	}
	overlay := filepath.Join(binDir, "overlay.json")
	if err := os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {"../internal/admin/scaffold/primes/brake.go": %q}}`, primesBrake), 0o600); err != nil {
		return err
	}
	build := goBuild("-overlay", overlay, "-o", binDir, "../examples/array", "../examples/cg", "../examples/histogram", "./testdata/busy", "./testdata/phases", "./testdata/solves", "../internal/admin/scaffold/primes")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, out)
	}
	return nil
})

func builtProgram(t *testing.T, name string) string {
	t.Helper()
	if err := buildPrograms(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(binDir, name)
}

// goEnv lets a user with an empty home folder build from this machine's caches, offline.
func goEnv(t *testing.T) []string {
	t.Helper()
	env := []string{"GOPROXY=off", "GOTOOLCHAIN=local", "GOWORK=off"}
	names := []string{"GOCACHE", "GOMODCACHE", "GOFLAGS", "CGO_ENABLED"}
	out, err := exec.Command("go", append([]string{"env"}, names...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	for i, value := range strings.Split(string(out), "\n")[:len(names)] {
		env = append(env, names[i]+"="+value)
	}
	return env
}

// tool runs another command than phx, in a folder under the user's home.
func (u *user) tool(dir string, argv ...string) *process {
	u.t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = u.path(dir), u.env
	return startProcess(u.t, cmd, u.launch)
}

// programUnder returns the ID of the one child of p that has that name.
func programUnder(p *process, name string) int {
	p.t.Helper()
	out, err := exec.Command("ps", "-A", "-o", "pid=,ppid=,args=").Output()
	found := regexp.MustCompile(fmt.Sprintf(`(?m)^ *(\d+) +%d %s\b`, p.cmd.Process.Pid, name)).FindAllSubmatch(out, -1)
	if len(found) != 1 {
		p.t.Fatalf("%v has %d processes of %s, want one (%v)", p, len(found), name, err)
	}
	pid, _ := strconv.Atoi(string(found[0][1]))
	return pid
}

// programEnded takes a process for ended that only waits to be reaped.
func programEnded(pid int) bool {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output() // it fails if there is none
	return len(state) == 0 || strings.HasPrefix(strings.TrimSpace(string(state)), "Z")
}

func TestHelloFromItsFolder(t *testing.T) {
	t.Parallel()
	env := goEnv(t)
	tmp := t.TempDir()
	u := newUser(t, append(env, "TMPDIR="+tmp)...)
	// This go builds with the tests' own setting for cgo, as only that is in the build cache.
	realGo, err := exec.LookPath("go")
	if err != nil {
		t.Fatal(err)
	}
	script := fmt.Sprintf("#!/bin/sh\n[ $CGO_ENABLED = 0 ] && %s exec '%s' \"$@\"\n", env[len(env)-1], realGo)
	if err := os.WriteFile(u.path("go"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	u.env = append(u.env, "PATH="+u.home+":"+os.Getenv("PATH"))
	folder, err := filepath.Abs("../examples/hello")
	if err != nil {
		t.Fatal(err)
	}

	lines := slices.Sorted(strings.Lines(u.phx("run --name me --local 2 --min-nodes 2", folder).computes().stdout.String()))
	if want := []string{"hello from me\n", "hello from me.1\n", "hello from me.2\n"}; !slices.Equal(lines, want) {
		t.Errorf("got %q, want %q", lines, want)
	}
	if left, err := os.ReadDir(tmp); len(left) > 0 || err != nil {
		t.Errorf("the temporary folder has %v (%v)", left, err)
	}
}

func TestArrayFollowsTheMembers(t *testing.T) {
	t.Parallel()
	u, array := newUser(t), builtProgram(t, "array")
	if out := u.tool("", array, "-rounds", "1").exits(0).stdout.String(); out != "round 1: the sum is 500500\n" {
		t.Errorf("alone, it printed %q", out)
	}
	if _, err := os.Stat(u.path(".config")); err == nil {
		t.Error("a program that runs alone has written a token")
	}

	a := u.start("a")
	run := u.phx("run --listen "+loopback+" --seed "+a.Addr, array, "--", "-rounds", "1000000")
	// The program checks every round's sum, and fails if it is wrong.
	goesOn := func() {
		t.Helper()
		next := len(regexp.MustCompile(`(?m)^round `).FindAllString(run.stdout.String(), -1)) + 2
		run.await(&run.stdout, fmt.Sprintf("round %d:", next))
	}
	run.await(&run.stdout, "a: took 1000 elements\n")
	joiners := u.joinAll(a, "b", "c", "d")
	for _, n := range joiners {
		run.await(&run.stdout, n.Name+": took ")
	}
	goesOn()
	terminate(a, joiners[0], joiners[1])
	goesOn()

	first, onD := programUnder(run, "array"), programUnder(joiners[2].process, "array")
	run.signal(syscall.SIGKILL)
	waitFor(t, "the processes to end with their driver", func() bool { return programEnded(first) && programEnded(onD) })
}

func TestProgramRecoversAndResumes(t *testing.T) {
	t.Parallel()
	u, primes := newUser(t, brakeFor(t, 1_000_000)), builtProgram(t, "primes")
	a := u.start("a")
	b, o := u.join(a, "b"), a.observer()
	run := func(flags string) job {
		return job{u.phx("run --json --checkpoint-dir ckpt --checkpoint-every 50ms --listen "+loopback+" --seed "+a.Addr+flags, primes, "--", "-n", "1000000")}
	}

	j := run(" --min-nodes 2")
	j.worksOn(o, a, b)
	onB := programUnder(b.process, "primes")
	kill(b)
	waitFor(t, "a process to die with its member", func() bool { return programEnded(onB) })
	j.until(o, "a checkpoint after the recovery", func(job control.Job) bool {
		saved, _ := filepath.Glob(u.path("ckpt/*.ckpt"))
		return job.Recoveries > 0 && len(saved) > 0
	})
	j.pressCtrlC()
	if r := decode[programResult](j.exits(1)); r.Passed {
		t.Errorf("an interrupted job gave %+v", r)
	}
	j.says("run the same command with --resume")

	// The checkpoints of a program's later jobs count too.
	move := func(from, to string) {
		if err := os.Rename(u.path(from), u.path(to)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Mkdir(u.path("several"), 0o700); err != nil {
		t.Fatal(err)
	}
	move("ckpt", "several/job-7")
	u.phx("run --checkpoint-dir several", primes).fails(1, "use --resume")
	move("several/job-7", "ckpt")

	j.releaseBrake()
	r := decode[programResult](run(" --resume").exits(0))
	const want = "78498 primes below 1000000\n"
	if r.Output != want || r.Digest != fmt.Sprintf("%x", sha256.Sum256([]byte(want))) || !r.Passed || !r.Resumed || r.Seconds <= 0 {
		t.Errorf("got %+v", r)
	}
}

func TestAProgramEndsWhenItsDriverIsToldToLeave(t *testing.T) {
	t.Parallel()
	u, array := newUser(t), builtProgram(t, "array")
	a := u.start("a")
	run := u.phx("run --name laptop --listen "+loopback+" --seed "+a.Addr, array, "--", "-rounds", "1000000")
	run.await(&run.stdout, "a: took 1000 elements\n")
	first, onA := programUnder(run, "array"), programUnder(a.process, "array")
	u.phx("leave laptop --seed " + a.Addr).exits(0)
	run.exits(1).says("its driver was told to leave")
	if !programEnded(first) || !programEnded(onA) {
		t.Error("a process has outlived its job")
	}
}

func TestProgramMistakes(t *testing.T) {
	t.Parallel()
	u, primes := newUser(t), builtProgram(t, "primes")
	u.phx("run ./missing").fails(1, "./missing", "no such file")
	u.phx("run", filepath.Join(binDir, "phx")).fails(1, "never calls phoenix.Main")
	u.phx("run", primes, "-n", "5").fails(2, "-n", "after --")
	run := u.phx("run", primes, "--", "-m")
	run.exits(2).says("flag provided but not defined: -m")
	u.phx("run", primes, "--", "-h").exits(0).says("count the primes")

	u.writeFile("notes.txt", "mine")
	u.phx("new .").fails(1, "not empty", "notes.txt")
}

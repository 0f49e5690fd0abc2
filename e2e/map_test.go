//go:build unix

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/host/detached/record"
)

var sweepTasks = flag.Int("sweep-tasks", 100, "the tasks of each sweep whose hosts are replaced")

// squareScript notes its start, and takes an uneven time. It waits while the gate is below its number,
// so that a sweep lasts as long as its test needs.
const squareScript = `import os, sys, time
n = int(open(sys.argv[1]).read())
with open(os.environ["STEPS"], "a") as f:
    f.write(f"{n} {os.environ['PHX_NODE']}\n")
while n >= int(open(os.environ["STEPS"] + ".gate").read()):
    time.sleep(0.02)
time.sleep(n * 7919 % 11 * 0.005)
os.makedirs("out", exist_ok=True)
open(sys.argv[2], "w").write(str(n * n))
print("task", n)
`

// squares is a sweep of Python tasks on a fleet, each with a file in and a file out.
type squares struct {
	*fleet
	python string
	killed []string
}

func newSquares(t *testing.T) *squares {
	// python3 may be a version manager's script, which takes far longer to start than a task does to run.
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	if err != nil {
		t.Skip("python3 is not installed")
	}
	s := &squares{fleet: newFleet(t, 1, 3), python: string(python)}
	s.open(0)
	s.laptop.writeFile("square.py", squareScript)
	var list strings.Builder
	for n := range *sweepTasks {
		s.laptop.writeFile(fmt.Sprint("in", n), fmt.Sprint(n))
		fmt.Fprintln(&list, fmt.Sprint("in", n))
	}
	s.laptop.writeFile("list", list.String())
	return s
}

// open lets so many sevenths of the tasks finish.
func (s *squares) open(sevenths int) {
	err := os.WriteFile(s.steps+".new", fmt.Append(nil, *sweepTasks*sevenths/7), 0o600)
	if err != nil || os.Rename(s.steps+".new", s.steps+".gate") != nil {
		s.t.Fatal("cannot set the gate:", err)
	}
}

func (s *squares) run(flags string) *process {
	return s.laptop.phx("map --seed " + s.seed().Addr + " --listen " + loopback + " --joblog log --basefile square.py --transferfile {} --return out/{} " +
		flags + " " + s.python + " -SI square.py {} out/{} :::: list")
}

// reaches lets the sweep run into the next seventh of its tasks, and returns in the middle of that.
func (s *squares) reaches(sevenths int) {
	s.t.Helper()
	s.open(sevenths)
	waitFor(s.t, "more tasks", func() bool { return len(s.stepsDone()) >= *sweepTasks*(2*sevenths-1)/14 })
}

// replace ends a host by SIGTERM and by kill -9 in turn.
func (s *squares) replace(turn int, host *node) {
	s.add()
	if s.without(host); turn%2 == 0 {
		host.signal(syscall.SIGTERM)
		s.reaches(turn + 2) // it waits for its task
		host.exits(0)
	} else {
		waitFor(s.t, "a task at the gate", func() bool {
			for n, started := *sweepTasks*(turn+1)/7, s.stepsDone(); n < *sweepTasks; n++ {
				if started[fmt.Sprintln(n, host.Name)] > 0 {
					return true
				}
			}
			return false
		})
		kill(host)
		s.killed = append(s.killed, host.Name)
		s.reaches(turn + 2)
	}
}

// check demands each result once. A task may have started twice only on a host that was killed, or up to interrupted times.
func (s *squares) check(printed string, interrupted int) {
	s.t.Helper()
	lines, logged := slices.Sorted(strings.Lines(printed)), strings.Count(s.laptop.readFile("log"), "\n")-1
	if len(lines) != *sweepTasks || len(slices.Compact(lines)) != *sweepTasks || logged != *sweepTasks {
		s.t.Errorf("%d tasks are in the log, and the output is %q", logged, printed)
	}
	for n := range *sweepTasks {
		if got := s.laptop.readFile(fmt.Sprint("out/in", n)); got != fmt.Sprint(n*n) {
			s.t.Errorf("task %d has returned %q", n, got)
		}
	}
	data, _ := os.ReadFile(s.steps) // without it, no file would be right
	lastHost, lost := map[string]string{}, 0
	for line := range strings.Lines(string(data)) {
		task, host, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch before, again := lastHost[task]; {
		case !again:
		case slices.Contains(s.killed, before):
			lost++
		case interrupted > 0:
			interrupted--
		default:
			s.t.Errorf("task %s has started on %s, and again on %s", task, before, host)
		}
		lastHost[task] = host
	}
	if lost < len(s.killed) {
		s.t.Error("a kill has hit no task")
	}
	s.t.Logf("%d kills have cost %d of %d tasks", len(s.killed), lost, *sweepTasks)
}

func TestASweepGoesOnWhileHostsAreReplaced(t *testing.T) {
	t.Parallel()
	s := newSquares(t)
	sweep := s.run("")
	s.reaches(1)
	for turn := range 4 {
		s.replace(turn, s.hosts[0])
	}
	s.open(7)
	s.check(sweep.exits(0).stdout.String(), 0)
}

func TestADetachedSweepOutlivesEveryHost(t *testing.T) {
	t.Parallel()
	s := newSquares(t)
	id := strings.TrimSpace(s.run("--detach -k").exits(0).stdout.String())
	for _, input := range append(s.laptop.glob("in*"), s.laptop.path("square.py"), s.laptop.path("list")) {
		if err := os.Remove(input); err != nil {
			t.Fatal(err)
		}
	}
	s.reaches(1)
	for turn := range 5 {
		host := s.driverOf(id, func(r record.Record) bool { return len(r.Checkpoints) > 0 })
		if turn >= 2 {
			host = s.hosts[0]
		}
		s.replace(turn, host)
	}
	s.open(7)
	printed := s.laptop.phx("wait --seed "+s.add().Addr, id).exits(0).stdout.String()
	if s.check(printed, 0); !strings.HasPrefix(printed, "task 0\ntask 1\ntask 2\n") {
		t.Errorf("-k has printed %q", printed)
	}

	s.laptop.writeFile("out/in0", "edited")
	again := s.laptop.phx("wait --seed "+s.seed().Addr, id).exits(0)
	if again.says("fetched before"); again.stdout.String() != printed || s.laptop.readFile("out/in0") != "edited" {
		t.Error("a second wait should print the same, and leave the files alone")
	}
}

func TestACancelBetweenTwoDriversEndsTheTasks(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, 2)
	id := strings.TrimSpace(f.laptop.phx("map --detach --seed "+f.seed().Addr, `echo $$ >> "$STEPS"; exec sleep {}`, ":::", "600", "600").exits(0).stdout.String())
	waitFor(t, "a task on each host", func() bool { return len(f.stepsDone()) == 2 })
	kill(f.without(f.driverOf(id, anyRecord)))
	f.laptop.phx("cancel --seed "+f.seed().Addr, id).exits(0)
	for line := range f.stepsDone() {
		waitFor(t, "the end of process "+line, func() bool {
			state, _ := exec.Command("ps", "-o", "state=", "-p", strings.TrimSpace(line)).Output() // it fails if there is none
			return len(state) == 0 || state[0] == 'Z'
		})
	}
}

func TestAnInterruptedSweepResumes(t *testing.T) {
	t.Parallel()
	s := newSquares(t)
	first := s.run("")
	s.reaches(3)
	s.seed().observer().until("the tasks at the gate", func(st control.Status) bool {
		return len(st.Jobs) == 1 && st.Jobs[0].Tasks.Running == 3 && st.Jobs[0].Tasks.Done == int64(*sweepTasks*3/7)
	})
	id := s.seed().observer().until("the job", func(st control.Status) bool { return len(st.Jobs) == 1 }).Jobs[0].ID
	for _, verb := range []string{"status", "jobs", "why " + id} {
		want := fmt.Sprintf("%d waiting, 3 running, %d done, 0 failed", *sweepTasks-3-*sweepTasks*3/7, *sweepTasks*3/7)
		if got := s.laptop.phx(verb + " --seed " + s.seed().Addr).exits(0).stdout.String(); !strings.Contains(got, want) {
			t.Errorf("phx %s does not say %q:\n%s", verb, want, got)
		}
	}
	first.pressCtrlC()
	first.exits(255).says("--resume")
	s.open(7)
	s.check(first.stdout.String()+s.run("--resume").exits(0).stdout.String(), 3)
}

func TestATaskThatKillsItsHostsIsGivenUp(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, 5)
	sweep := f.laptop.phx("map -k --seed "+f.seed().Addr, "test {} = poison && kill -9 $PPID; echo {}", ":::", "a", "poison", "b")
	if sweep.exits(1).says("task 2 (test poison = poison && kill -9 $PPID; echo poison): it is given up"); sweep.stdout.String() != "a\nb\n" {
		t.Errorf("it has printed %q", sweep.stdout.String())
	}
	if alive := slices.DeleteFunc(f.hosts, func(n *node) bool { return !n.running() }); len(alive) == 0 {
		t.Error("the task has killed every host")
	}
}

func TestASweepsFilesAndFolders(t *testing.T) {
	t.Parallel()
	scratch := t.TempDir()
	u := newUser(t, "TMPDIR="+scratch)
	a := u.start("a")
	onCluster := "map --seed " + a.Addr + " "
	if err := os.MkdirAll(u.path("lib/deep"), 0o700); err != nil {
		t.Fatal(err)
	}
	u.writeFile("lib/deep/x", "base\n")
	u.writeFile("mine", "")

	// What a task adds to a base folder is its own, and it has neither the caller's files nor the token.
	got := u.phx(onCluster+"-k --basefile lib", `cat lib/deep/x; touch lib/{}; ls . lib | xargs; echo "[$PHX_TOKEN]"`, ":::", "p", "q").exits(0).stdout.String()
	if want := "base\n.: lib lib: deep p\n[]\nbase\n.: lib lib: deep q\n[]\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := u.phx("map ls ::: mine").exits(0).stdout.String(); got != "mine\n" {
		t.Errorf("on this machine, a task sees %q", got)
	}

	big := u.phx(onCluster+"--return big", "head -c {} /dev/zero | tee big; echo note >&2", ":::", "3000000").exits(0)
	if big.says("note"); len(big.stdout.String()) != 3000000 || len(u.readFile("big")) != 3000000 {
		t.Error("a large output or file is not whole")
	}
	u.phx(onCluster + "--transferfile {} cat ::: mine missing").exits(1).says("task 2 was not run: --transferfile: cannot read missing")
	u.phx(onCluster + "--return never true ::: x").exits(1).says("it has made no never")
	u.phx(onCluster + "--return {} touch ::: ../escaped").exits(1).says("not below this folder")
	u.phx(onCluster+"--basefile missing true ::: x").fails(255, "--basefile", "missing")
	u.phx(onCluster+"--cpus 2 true ::: x").fails(255, "needs 2 CPUs")
	outside := t.TempDir()
	if err := os.Symlink(outside, u.path("link")); err != nil {
		t.Fatal(err)
	}
	u.phx(onCluster+"--return link/x", "mkdir link; touch link/{}", ":::", "x").fails(255, "--return of task 1")

	waitFor(t, "the tasks' folders to go", func() bool {
		left, _ := os.ReadDir(scratch) // if it is gone, so are they
		return len(left) == 0
	})
	if left, _ := os.ReadDir(outside); len(left) > 0 { // it exists
		t.Errorf("%v was written outside the caller's folder", left)
	}
}

func TestARetryGetsANewFolder(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("f", "input\n")
	u.phx("map --retries 2 --transferfile {} --return {}", "echo added >> {}; test -e "+u.path("tried")+" || ! touch "+u.path("tried"), ":::", "f").exits(0)
	if got := u.readFile("f"); got != "input\nadded\n" {
		t.Errorf("got %q", got)
	}
}

func TestAWaitForASweepSeesChangesThroughLinks(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	seed := " --seed " + u.start("a").Addr
	detach := func(sent string) string {
		return strings.TrimSpace(u.phx("map --detach --return d --transferfile "+sent+seed, "echo {} >> d/f", ":::", "added").exits(0).stdout.String())
	}
	if err := errors.Join(os.Mkdir(u.path("d"), 0o700), os.Symlink("f", u.path("d/link")), os.Symlink(".", u.path("here"))); err != nil {
		t.Fatal(err)
	}
	u.writeFile("d/f", "")
	u.phx("wait"+seed, detach("d")).exits(0)

	id := detach(u.path("here") + "/./d")
	u.writeFile("d/f", "edited")
	u.phx("wait"+seed, id).fails(255, "d/f has changed")

	id = detach("d")
	if err := os.Remove(u.path("d/link")); err != nil {
		t.Fatal(err)
	}
	u.writeFile("d/link", "a file now")
	u.phx("wait"+seed, id).fails(255, "d/link has changed")
}

func TestAWaitForASweepReplacesNoNewerWork(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	seed := " --seed " + u.start("a").Addr
	detach := func(flags string) string {
		line := "map --detach --transferfile {} --return {}" + flags + seed
		return strings.TrimSpace(u.phx(line, "echo added >> {}", ":::", "f", "g").exits(0).stdout.String())
	}
	u.writeFile("f", "")
	u.writeFile("g", "")
	id := detach("")
	u.writeFile("f", "added\n") // as a wait that was interrupted leaves it
	u.phx("wait"+seed, id).exits(0)

	id = detach(" --joblog " + u.path("log") + " --results ../up")
	u.writeFile("g", "edited")
	if err := os.Chtimes(u.path("g"), time.Time{}, time.Now().Add(-time.Hour)); err != nil { // as when an older file takes its place
		t.Fatal(err)
	}
	u.phx("wait"+seed, id).fails(255, "g has changed since the sweep read it", "--out")
	if err := os.Mkdir(u.path("out"), 0o700); err != nil {
		t.Fatal(err)
	}
	u.phx("wait --out out"+seed, id).exits(0)
	for name, want := range map[string]string{"f": "added\n", "g": "edited", "out/g": "added\nadded\n", "out/__/up/1/g/seq": "2"} {
		if got := u.readFile(name); got != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
	if strings.Contains(u.readFile("log"), "added") || !strings.Contains(u.readFile("out"+u.path("log")), "added >> g") {
		t.Error("the log is not below the folder of --out")
	}
}

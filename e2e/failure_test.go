//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// hasOnly demands that the commands left no file in the home folder but these.
func (u *user) hasOnly(names ...string) {
	u.t.Helper()
	entries, err := os.ReadDir(u.home)
	if err != nil {
		u.t.Fatal(err)
	}
	for _, entry := range entries {
		// The token is in .config and the hosts seen are in .cache, or both on macOS in Library.
		if name := entry.Name(); name != ".config" && name != ".cache" && name != "Library" && !slices.Contains(names, name) {
			u.t.Errorf("%s was left behind", name)
		}
	}
}

func TestBadMatricesLeaveTheClusterUsable(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a", "--memory", "256M")
	u.join(a, "b", "--memory", "256M")
	const banner = "%%MatrixMarket matrix coordinate real general\n"
	u.writeFile("x.mtx", "an earlier result")
	for _, c := range []struct {
		file    string
		phrases []string
	}{
		{banner + "2 2 4\n1 1 1\n1 2 2\n2 1 2\n2 2 4\n", []string{"singular"}},
		{banner + "2 3 1\n1 1 1\n", []string{"square"}},
		{"%%MatrixMarket matrix coordinate complex general\n1 1 1\n1 1 1\n", []string{"a.mtx", "line 3"}},
		{banner + "2 2 3\n1 1 1\n2 2 1\n", []string{"a.mtx", "2", "3"}},
		{banner + "2 2 2\n1 1 NaN\n2 2 1\n", []string{"a.mtx", "line 3", "NaN"}},
		{banner + "2 2 2\n1 1 1\n3 2 1\n", []string{"a.mtx", "line 4"}},
		{banner + "100000 100000 1\n1 1 1\n", []string{"memory", "GiB"}},
		{"1,2\n3,4\n", []string{"a.mtx", "Matrix"}},
	} {
		u.writeFile("a.mtx", c.file)
		u.solve(a, "--matrix a.mtx --out x.mtx --min-nodes 2").fails(1, c.phrases...)
	}
	u.solve(a, "--n 20000 --out x.mtx").fails(1, "memory", "GiB")
	u.solve(a, "--matrix absent.mtx --out x.mtx").fails(1, "absent.mtx")
	if u.readFile("x.mtx") != "an earlier result" {
		t.Error("a failed job changed its output file")
	}
	u.hasOnly("a.mtx", "x.mtx")
	a.observer().idleWith("a", "b")
	u.solve(a, "--n 1000 --min-nodes 2").passes()
}

func TestOutputIsCheckedBeforeAnyWork(t *testing.T) {
	t.Parallel()
	// The job would wait for ever for its second node.
	newUser(t).solveAlone("--n 100 --min-nodes 2 --out absent/x.mtx").fails(1, "absent/x.mtx")
}

func TestWrongOrMissingToken(t *testing.T) {
	t.Parallel()
	a := newUser(t).start("a")
	stranger, newcomer := newUser(t, "PHX_TOKEN=a guess"), newUser(t)
	for _, verb := range []string{"join --listen " + loopback, "run lu --n 10 --listen " + loopback, "status", "leave a"} {
		stranger.phx(verb, "--seed", a.Addr).fails(1, "token", "`phx token`")
		newcomer.phx(verb, "--seed", a.Addr).fails(1, "no cluster token", "`phx token`")
	}
	a.observer().idleWith("a")
}

func TestDeadSeed(t *testing.T) {
	t.Parallel()
	u, dead := newUser(t, ownToken(t)), deadPort(t)
	for _, p := range []*process{
		u.phx("join --seed-wait 1s --listen", loopback, "--seed", dead),
		u.phx("run lu --n 10 --seed-wait 0 --listen", loopback, "--seed", dead),
		u.phx("status --seed", dead),
	} {
		p.fails(1, dead)
	}
}

func TestPortInUse(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a")
	u.phx("start --listen", a.Addr).fails(1, a.Addr, "in use")
	a.observer().idleWith("a")
}

func TestCtrlCEndsTheJobEverywhere(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	a := u.start("a")
	b := u.join(a, "b")
	j := u.solve(a, want.flags+" --min-nodes 2 --out x.mtx")
	j.worksOn(a.observer(), a, b)
	j.pressCtrlC()
	j.fails(1, "interrupted")
	u.hasOnly()
	a.observer().idleWith("a", "b")
	b.observer().idleWith("a", "b")
	u.solve(a, "--n 300 --min-nodes 2").passes()
}

func TestKilledDriverFreesTheCluster(t *testing.T) {
	t.Parallel()
	want, u := withBrakedJob(t)
	// It has no room for a second job beside the first.
	a := u.start("a", "--memory", want.memoryForCells(t, 1.5))
	j := u.solve(a, want.flags)
	j.worksOn(a.observer(), a)
	j.signal(syscall.SIGKILL)
	a.observer().idleWith("a")
	u.solve(a, want.flags).endsUndisturbed(want)
	terminate(a)
}

func TestLocalWorkersEndWithTheirDriver(t *testing.T) {
	if _, err := exec.LookPath("ps"); err != nil {
		t.Skipf("cannot list processes: %v", err)
	}
	t.Parallel()
	for name, end := range map[string]func(job){
		"Ctrl-C":  func(j job) { j.pressCtrlC(); j.fails(1, "interrupted") },
		"kill -9": func(j job) { j.signal(syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			const token = "a-secret-for-nobody-else"
			want, u := withBrakedJob(t)
			u.env = append(u.env, "PHX_TOKEN="+token)
			j := u.solveAlone(want.flags + " --local 2 --workers 1")
			seed := j.seed()
			j.reaches(u.observe(seed), 0.01)
			workers := func() []string {
				return commandLines(t, j.cmd.Path+" join", "--seed "+seed+" ")
			}
			if lines := workers(); len(lines) != 2 || strings.Contains(strings.Join(lines, ""), token) {
				t.Errorf("want two workers, with no token in sight: %q", lines)
			}
			end(j)
			waitFor(t, "the workers to exit", func() bool { return len(workers()) == 0 })
		})
	}
}

// commandLines lists this user's processes whose command line starts with
// prefix and contains part.
func commandLines(t *testing.T, prefix, part string) []string {
	t.Helper()
	out, err := exec.Command("ps", "-ww", "-U", strconv.Itoa(os.Getuid()), "-o", "args=").Output()
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(strings.Split(string(out), "\n"), func(line string) bool {
		return !strings.HasPrefix(line, prefix) || !strings.Contains(line, part)
	})
}

//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/phx-grid/phx/internal/sim/netlab"
)

// A newcomer installs phx from git, starts a project, and runs it on stock nodes.
func TestNewProgramOnStockNodes(t *testing.T) {
	t.Parallel()
	w, tmp := newWorld(t), t.TempDir()
	u := w.user
	u.env = slices.Concat(u.env, goEnv(t), []string{"GOBIN=" + u.path("bin"), "TMPDIR=" + tmp})
	tree, err := filepath.Abs("..")
	if err == nil {
		err = noteSources(tree)
	}
	if err != nil {
		t.Fatal(err)
	}
	// The repository is made of the files as they are, committed or not.
	git := []string{"git", "-c", "user.name=test", "-c", "user.email=test@example.com", "--git-dir=" + u.path("phx.git"), "--work-tree=" + tree}
	u.tool("", "git", "init", "-q", "--bare", "phx.git").exits(0)
	u.tool("", append(git, "add", "--all")...).computes()
	u.tool("", append(git, "commit", "-qm", "phx")...).exits(0)
	u.tool("", "git", "clone", "-q", "file://"+u.path("phx.git"), "phx").exits(0)
	// Go's build cache goes by paths too. So the compiler sees the clone in the place
	// of the checkout, through a mount that no other process has.
	u.tool("", "unshare", "--mount", "sh", "-c", `mount --bind phx "$0" && cd "$0" && go install -ldflags=-s ./cmd/phx`, tree).computes()

	wan := w.Switch(internet)
	hub := wan.Host(10)
	phx := func(h *netlab.Host, line string) *process {
		return w.at(h).tool("", append([]string{u.path("bin/phx")}, strings.Fields(line)...)...)
	}
	start := func(h *netlab.Host, name, line string) *node {
		// Each machine has a cache of its own, so each has to fetch the program.
		u.env = append(u.env, "XDG_CACHE_HOME="+u.path("cache-"+name))
		return w.at(h).member(phx(h, line+" --json --name "+name))
	}
	phx(hub, "new myapp").exits(0)
	u.tool("myapp", "go", "test", "-vet=off").computes()
	u.tool("myapp", "cp", filepath.Join(tree, "e2e", primesBrake), ".").exits(0)
	u.tool("myapp", "go", "build", "-ldflags=-s").computes()
	u.env = append(u.env, brakeFor(t, 1_000_000))

	seed := " --seed " + hub.Addr().String()
	a := start(hub, "a", "start --workers 0")
	b := start(wan.Host(11), "b", "join --workers 1"+seed)
	o := a.observer()
	// The laptop cannot reach the node behind the NAT, nor be reached by it.
	laptop := behindNAT(wan, 12, netlab.RandomPorts)
	j := job{phx(laptop, "run myapp/myapp --json"+seed+" -- -n 1000000")}
	j.worksOn(o, b)
	pids := []int{programUnder(j.process, "myapp"), programUnder(b.process, "myapp")}

	c := start(behindNAT(wan, 13, netlab.RandomPorts), "c", "join --workers 1"+seed)
	j.worksOn(o, c)
	pids = append(pids, programUnder(c.process, "myapp"))
	b.signal(syscall.SIGTERM)
	b.exits(0)

	j.releaseBrake()
	r := decode[programResult](j.exits(0))
	if nodes := (luResult{Nodes: r.Nodes}); r.Output != "78498 primes below 1000000\n" || !r.Passed ||
		r.Recoveries != 0 || r.Moves == 0 || !nodes.node("b").Left || nodes.node("c").Work == 0 {
		t.Errorf("got %+v", r)
	}
	if slices.ContainsFunc(pids, func(pid int) bool { return !programEnded(pid) }) {
		t.Errorf("one of the processes %v has outlived the job", pids)
	}
	o.idleWith("a", "c")
	if left, err := os.ReadDir(tmp); len(left) > 0 || err != nil {
		t.Errorf("the temporary folder has %v (%v)", left, err)
	}
	terminate(a, c)
}

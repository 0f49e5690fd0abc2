//go:build unix

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

// pageState is the part of a dashboard's state that these tests look at.
type pageState struct {
	Lost, EndMessage string
	Nodes            []struct{ Name, State string }
	Links            []struct{ Kind string }
	Jobs             []struct {
		inspect.Job
		Ended bool
		Why   []string
	}
}

func (s pageState) alive() (names []string) {
	for _, n := range s.Nodes {
		if n.State == "alive" {
			names = append(names, n.Name)
		}
	}
	return names
}

// watchPage connects as the page does. The result returns the next state that satisfies done.
func watchPage(t *testing.T, url string) func(what string, done func(pageState) bool) pageState {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url+"events", nil)
	stream, err := http.DefaultClient.Do(request) // the context's end closes it
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(stream.Body)
	lines.Buffer(nil, 1<<20)
	return func(what string, done func(pageState) bool) (s pageState) {
		t.Helper()
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				s = pageState{}
				if err := json.Unmarshal([]byte(data), &s); err != nil {
					t.Fatal(err)
				}
				if done(s) {
					return s
				}
			}
		}
		t.Fatalf("the dashboard ended (%v) without %s; last it had %+v", lines.Err(), what, s)
		return s
	}
}

func (p *process) dashboardURL() string {
	p.t.Helper()
	return regexp.MustCompile(`dashboard: (\S+)`).FindStringSubmatch(p.await(&p.stderr, "dashboard: http"))[1]
}

func TestDashboardOutlivesItsSeed(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	a := u.start("a")
	b := u.join(a, "b")
	ui := u.phx("ui --json --listen " + loopback + " --seed " + a.Addr)
	until := watchPage(t, decode[struct{ URL string }](ui).URL)
	until("both nodes and their link", func(s pageState) bool { return slices.Equal(s.alive(), []string{"a", "b"}) && len(s.Links) == 1 })

	newUser(t, "PHX_TOKEN="+strings.Repeat("wrong", 8)).phx("ui --listen "+loopback+" --seed "+a.Addr).fails(1, "does not accept the token")

	terminate(a)
	until("b alone", func(s pageState) bool { return s.Lost == "" && slices.Equal(s.alive(), []string{"b"}) })
	terminate(b)
	until("the cluster's loss", func(s pageState) bool { return s.Lost != "" })
	ui.pressCtrlC()
	until("the end message", func(s pageState) bool { return s.EndMessage != "" })
	ui.exits(0)
}

func TestDashboardOfARunSaysWhyItWaits(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.phx("run lu --n 64 --ui "+loopback).fails(2, "--ui="+loopback)
	u.phx("run lu --n 64 --ui --detach --on a").fails(2, "--detach")
	u.phx("run lu --n 64 --ui=nowhere").fails(2, "host:port")

	run := u.phx("run lu --n 64 --workers 1 --min-nodes 2 --ui=" + loopback)
	until := watchPage(t, run.dashboardURL())
	s := until("a reason", func(s pageState) bool { return len(s.Jobs) == 1 && len(s.Jobs[0].Why) > 0 })
	if j := s.Jobs[0]; j.Waiting == "" || !strings.Contains(j.Why[0], j.Waiting) {
		t.Errorf("a job that waits for %q has the reasons %q", j.Waiting, j.Why)
	}
	seed := regexp.MustCompile(`--seed (\S+)`).FindStringSubmatch(run.stderr.String())[1]
	u.spawnNode("join --seed "+seed, "b", nil)
	until("the job's end", func(s pageState) bool { return strings.Contains(s.EndMessage, "finished") })
	run.exits(0)
}

// startDemo returns once the job runs, with a check that the demo has left no file and no node behind.
func startDemo(t *testing.T, flags string) (demo *process, leftNothing func()) {
	const n = 768
	temp, brake := t.TempDir(), filepath.Join(t.TempDir(), "brake")
	// Nothing that the user has set for another cluster may count.
	u := newUser(t, "TMPDIR="+temp, "PHX_SEED="+deadPort(t), "PHX_TOKEN=x", brakeEnv+brake)
	demo = u.phx(fmt.Sprintf("demo --n %d --listen %s %s", n, loopback, flags))
	demo.says("runs on 3 nodes")
	// A demo that is late stops holding back, and so small a job would then end before
	// the dashboard had looked. Any sooner, the brake would slow its trial of the machine.
	applyBrake(t, brake, longJob{n: n}.work())
	nodes := demo.childPIDs()
	if runtime.GOOS == "linux" && len(nodes) < 3 {
		t.Fatalf("the demo's processes are %v", nodes)
	}
	return demo, func() {
		t.Helper()
		for _, folder := range []string{u.home, temp} {
			if files, err := os.ReadDir(folder); err != nil || len(files) > 0 {
				t.Errorf("the demo has left %v (%v)", files, err)
			}
		}
		awaitDeaths(t, nodes)
	}
}

// childPIDs is empty where the system does not show them.
func (p *process) childPIDs() (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.cmd.Process.Pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list) // the thread may have ended
		for child := range strings.FieldsSeq(string(children)) {
			if pid, err := strconv.Atoi(child); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

func TestDemoTellsAndShowsItsStory(t *testing.T) {
	t.Parallel()
	demo, leftNothing := startDemo(t, "--json --duration 10s")
	until := watchPage(t, demo.dashboardURL())
	var events []inspect.Event
	until("the end message", func(s pageState) bool {
		if len(s.Jobs) > 0 && !s.Jobs[0].Ended {
			events = s.Jobs[0].Events
		}
		return s.EndMessage != ""
	})
	result := decode[struct {
		Passed            bool
		Moves, Recoveries int
	}](demo.exits(0))
	if !result.Passed || result.Moves == 0 || result.Recoveries == 0 {
		t.Errorf("the result is %+v", result)
	}
	for _, e := range []struct {
		kind       inspect.EventKind
		node, line string
	}{{inspect.Joined, "elm", "+ elm joined"}, {inspect.Left, "birch", "- birch left"}, {inspect.Crashed, "cedar", "! cedar failed"}} {
		demo.says(e.line)
		if !slices.ContainsFunc(events, func(shown inspect.Event) bool { return shown.Kind == e.kind && shown.Node == e.node }) {
			t.Errorf("the dashboard lacks %q: it has %v", e.line, events)
		}
	}
	leftNothing()
}

func TestDemoLeavesNothingWhenCutShort(t *testing.T) {
	t.Parallel()
	interrupted, leftNothing := startDemo(t, "--duration 1m")
	interrupted.pressCtrlC()
	interrupted.fails(1, "interrupted")
	leftNothing()

	killed, leftNothing := startDemo(t, "--duration 1m")
	killed.signal(syscall.SIGKILL)
	leftNothing()
}

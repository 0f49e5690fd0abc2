//go:build unix

package program

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	inspection "github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode/cell"
)

func TestMembersOfOneNameTellTheirProcessesApart(t *testing.T) {
	c := newCluster(t)
	twins := []member{c.host("twin"), c.host("twin")}
	r := c.run("copy", func(j *Job, _ *Node) { j.Options.MinNodes = 2 })
	r.pid("first is", 1)
	seen := map[string]bool{}
	for _, twin := range twins {
		waitFor(t, "all processes to be members", func() bool { return len(twin.inner.Membership().Members()) == 6 })
		for _, n := range twin.inner.Control().InspectHere(t.Context(), inspection.Query{}).Nodes {
			if seen[n.ID] {
				t.Errorf("both members claim %s", n.ID)
			}
			seen[n.ID] = true
		}
	}
	if len(seen) != 4 {
		t.Errorf("the two members and their processes are %v", seen)
	}
	r.finishes()
}

func TestProcessesFollowTheMembers(t *testing.T) {
	c := newCluster(t)
	c.host("a")
	r := c.run("copy", func(j *Job, _ *Node) {
		j.Args, j.Options.MinNodes = append(j.Args, "two words", "\xff"), 2
	})
	r.says("waiting for 1 more node")
	b := c.host("b")
	first, onA, onB := r.pid("first is", 1), r.pid("a: pid", 1), r.pid("b: pid", 1)
	if want := `on driver, of 3, with ["two words" "\xff"]`; !strings.Contains(r.stdout.String(), want) {
		t.Errorf("the first process did not say %s", want)
	}

	if waits := b.host.Waiting(); len(waits) != 1 || !strings.Contains(waits[0], "job probe-") {
		t.Errorf("a leave would wait for %q", waits)
	}
	if err := b.Leave(t.Context()); err != nil || exists(onB) {
		t.Errorf("b left with %v, and its child exists: %v", err, exists(onB))
	}
	late := c.host("c")
	onC := r.pid("c: pid", 1)
	if late.Close(); exists(onC) {
		t.Error("a child has outlived its parent")
	}

	fmt.Fprint(r.input, "\x00no newline")
	r.finishes()
	if exists(first) || exists(onA) {
		t.Error("a process has outlived its job")
	}
	if !strings.HasSuffix(r.stdout.String(), "\n\x00no newline") {
		t.Error("the first process's output was changed")
	}
	r.says("a: last words\n")
	r.says("b: last words\n")
	// The processes that a job waits for start side by side, so either may arrive first.
	slices.SortFunc(r.report.Nodes[:2], func(x, y cell.NodeReport) int { return strings.Compare(x.Name, y.Name) })
	if want := []cell.NodeReport{{Name: "a"}, {Name: "b", Left: true}}; !slices.Equal(r.report.Nodes[:2], want) {
		t.Errorf("the report has %+v, want %+v first", r.report.Nodes, want)
	}
	if text := r.stderr.String(); strings.Contains(text, "crashed") || strings.Contains(text, "canceled") {
		t.Error("an end in good order was told as a fault")
	}
}

func TestJobsShareNothingAndEndApart(t *testing.T) {
	c := newCluster(t)
	a := c.host("a")
	canceled, orphaned := c.run("wait", nil), c.run("wait", nil)
	for _, r := range []*running{canceled, orphaned} {
		if r.pid("first is", 1); !strings.Contains(r.stdout.String(), "of 2,") {
			t.Error("a program sees members that are not its own")
		}
	}

	client := control.Client{Seeds: []string{a.Addr()}, Token: "secret"}
	id := regexp.MustCompile(`job (\S+) runs`).FindStringSubmatch(canceled.stderr.String())[1]
	if err := client.Cancel(t.Context(), id); err != nil {
		t.Fatal(err)
	}
	if err := canceled.ended(); !errors.Is(err, cell.ErrCanceled) || exists(canceled.pid("a: pid", 1)) {
		t.Errorf("the job ended with %v, or has left a process", err)
	}

	onA := orphaned.pid("a: pid", 1)
	if !exists(onA) {
		t.Fatal("one job has ended another's process")
	}
	orphaned.driver.Close()
	waitFor(t, "the end of a child whose driver has gone", func() bool { return !exists(onA) })
}

func TestACrashedProcessStartsAgain(t *testing.T) {
	c := newCluster(t)
	c.host("a")
	r := c.run("copy", nil)
	if err := syscall.Kill(r.pid("a: pid", 1), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	r.pid("a: pid", 2)
	r.says("the process on a has crashed (ended by SIGKILL)")
	r.finishes()
}

func TestAProcessThatKeepsCrashingFailsTheJob(t *testing.T) {
	c := newCluster(t)
	c.host("a")
	c.run("panic", func(j *Job, _ *Node) { j.Options.MinNodes = 2 }).fails("keeps crashing on a", "panic: out of cheese", "runProbe")
}

func TestAProcessThatClosesItsNodeIsToldSo(t *testing.T) {
	c := newCluster(t)
	c.host("a")
	c.run("close", func(j *Job, _ *Node) { j.Options.MinNodes = 2 }).fails("keeps crashing on a", "has closed its node")
}

func TestTheFirstProcessDecidesTheOutcome(t *testing.T) {
	c := newCluster(t)
	works := func(j *Job, _ *Node) { j.Workers = 1 }
	if r := c.run("fail", works); !errors.Is(r.ended(), cell.ErrMemory) || r.err.Error() != "no room: not enough memory" {
		t.Errorf("got %v", r.err)
	}
	c.run("exit", works).fails("has failed (exit status 3)")
	c.run("unlisted", works).fails(`"stray" is not among the Apps`)
	r := c.run("leave", works)
	waitFor(t, "the leave", func() bool { return strings.HasSuffix(r.stdout.String(), "left\n") })
	r.finishes()
	if r := c.run("help", works); r.ended() != nil || r.report.Job != "" {
		t.Errorf("got %+v and %v", r.report, r.err)
	}
	if r := c.run("usage", works); !errors.Is(r.ended(), ErrUsage) || r.report.Job != "" {
		t.Errorf("got %+v and %v", r.report, r.err)
	}
}

func TestOutputThatIsLostFailsTheJob(t *testing.T) {
	c := newCluster(t)
	_, closed := io.Pipe()
	closed.Close()
	c.run("wait", func(j *Job, _ *Node) { j.Workers, j.Stdout = 1, closed }).fails("output", "closed pipe")
}

func TestNobodyWaitsForTheDeadOfAJobThatIsOver(t *testing.T) {
	c := newCluster(t)
	a := c.host("a")
	r := c.run("wait", nil)
	first := r.pid("first is", 1)
	var children []discovery.Member
	waitFor(t, "both processes", func() bool {
		children = slices.DeleteFunc(a.inner.Membership().Members(), func(m discovery.Member) bool { return m.Role != discovery.Child })
		return len(children) == 2
	})
	if err := syscall.Kill(first, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	r.fails("the first process of probe has failed (ended by SIGKILL)")
	for _, m := range children {
		waitFor(t, "a goodbye for "+m.Name, func() bool { return a.inner.Net().HasLeft(m.ID) })
	}
}

func TestMembersSitOut(t *testing.T) {
	c := newCluster(t)
	c.refuser("shy")
	c.start(node.Config{Name: "relay", Workers: phoenix.NoWorkers}, discovery.Host, false)
	c.run("copy", nil).fails("no member can run the program: shy (it was started with --no-exec)")
	where := func(j *Job, _ *Node) { j.Options.Where = map[string]string{"gpu": "yes"} }
	c.run("copy", where).fails("matches --where")

	c.start(node.Config{Name: "gpu", Workers: 1, Labels: map[string]string{"gpu": "yes"}}, discovery.Host, false)
	r := c.run("copy", nil)
	r.says("shy sits this job out: it was started with --no-exec")
	r.finishes()

	c.host("plain")
	r = c.run("copy", where)
	if r.finishes(); !slices.Equal(r.report.Nodes, []cell.NodeReport{{Name: "gpu"}}) {
		t.Errorf("the job ran on %+v", r.report.Nodes)
	}
}

func TestAProgramForAnotherPlatform(t *testing.T) {
	c := newCluster(t)
	c.refuser("a")
	c.host("b")
	c.host("c")
	r := c.run("copy", func(j *Job, n *Node) { n.Platform, j.Options.MinNodes = "plan9/arm", 2 })
	r.says("its first process runs on b")
	if r.finishes(); !strings.Contains(r.stdout.String(), "on b, of 2,") {
		t.Error("b did not run just the first process, beside c's")
	}

	c.run("copy", func(j *Job, n *Node) {
		j.Source.binaries = map[string]string{"plan9/arm": j.Source.binaries[n.Platform]}
	}).fails("no member can run the program: a, b, c, 1 more (it is ", "built only for plan9/arm")
}

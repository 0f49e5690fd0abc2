//go:build unix

package program

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/vnode/cell"
)

func TestTwoAttemptsShareOnlyTheirID(t *testing.T) {
	c := newCluster(t)
	a := c.host("a")
	var attempts []*running
	for _, attempt := range []string{"1", "2"} {
		r := c.run("copy", func(j *Job, _ *Node) { j.ID, j.Attempt = "probe-same", attempt })
		if r.pid("first is", 1); !strings.Contains(r.stdout.String(), "of 2,") {
			t.Error("an attempt sees members that are not its own")
		}
		attempts = append(attempts, r)
	}
	status, err := control.Client{Seeds: []string{a.Addr()}, Token: "secret"}.Status(t.Context())
	if err != nil || len(status.Jobs) != 1 || status.Jobs[0].ID != "probe-same" {
		t.Errorf("got %+v (%v)", status.Jobs, err)
	}
	for _, m := range status.Members {
		if m.Role == discovery.Child.String() && m.Job != "probe-same" {
			t.Errorf("a process is of the job %q", m.Job)
		}
	}
	for _, r := range attempts {
		r.finishes()
	}
}

func TestAProgramWaitsForAMemberThatCanRunIt(t *testing.T) {
	c := newCluster(t)
	c.refuser("shy")
	refused := c.run("copy", func(j *Job, _ *Node) { j.WaitForRoom = true })
	unmatched := c.run("copy", func(j *Job, _ *Node) { j.WaitForRoom, j.Options.Where = true, map[string]string{"gpu": "yes"} })
	elsewhere := c.run("copy", func(j *Job, n *Node) { j.WaitForRoom, n.Platform = true, "plan9/arm" })
	refused.says("waiting for a member that can run the program, unlike shy (it was started with --no-exec)")
	unmatched.says("waiting for 1 more node with workers and the labels of --where")
	elsewhere.says("waiting for a member that can run the program")
	c.start(node.Config{Name: "gpu", Workers: 1, Labels: map[string]string{"gpu": "yes"}}, discovery.Host, false)
	for _, r := range []*running{refused, unmatched, elsewhere} {
		r.finishes()
	}
}

func TestAResumedProgramRunsNoCellOfItsFinishedJobs(t *testing.T) {
	c := newCluster(t)
	c.host("a")
	dir := t.TempDir()
	r := c.run("jobs", func(j *Job, _ *Node) { j.Options.CheckpointDir, j.Args = dir, append(j.Args, "wait") })
	r.pid("echo", 2)
	r.cancel(cell.ErrCanceled)
	r.fails("canceled")
	want := []string{"job-2/phx-checkpoint-000001.done", "phx-checkpoint-000001.done"}
	if got := parentconn.ResumeFiles(dir); !slices.Equal(got, want) {
		t.Fatalf("the folder has %q", got)
	}

	r = c.run("jobs", func(j *Job, _ *Node) { j.Options.CheckpointDir, j.Options.Resume = dir, true })
	if r.finishes(); !r.report.Resumed || !strings.Contains(r.stdout.String(), "echo 1 from 0 node(s)") {
		t.Errorf("got %+v and %q", r.report, &r.stdout)
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("the program has succeeded, and left %v (%v)", left, err)
	}
}

func TestAFirstProcessElsewhereGoesWithoutALocalFolder(t *testing.T) {
	c := newCluster(t)
	c.host("a")
	c.run("jobs", func(j *Job, n *Node) {
		n.Platform, j.FolderIsLocal = "plan9/arm", true
		j.Options.CheckpointDir, j.Options.Resume = filepath.Join(t.TempDir(), "missing"), true
	}).finishes()
}

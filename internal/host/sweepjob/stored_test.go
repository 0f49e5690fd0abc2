package sweepjob

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/host/sweep"
	"github.com/phx-grid/phx/internal/job/checkpoint"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/rpc"
)

// testdata/format1 has what a host kept of this sweep, in which the file a had "x":
//
//	phx map --detach -k --tag --joblog log --transferfile {} --return {}.out \
//	    'cat {} > {}.out; seq 20000; echo note >&2; exit 3' ::: a

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAStoredBundleOpens(t *testing.T) {
	s := must(OpenBundle([]string{"testdata/format1/tasks", "testdata/format1/files"}))
	count := 0
	for in, err := range s.inputs {
		var packed bytes.Buffer
		if count++; err != nil || s.transfer(in, &packed) != nil || packed.Len() == 0 {
			t.Fatalf("%+v has %d bytes of files, %v", in, packed.Len(), err)
		}
		task := in.Task
		if task.Seq != 1 || len(task.Argv) == 0 || !slices.Equal(task.Transfer, []sweep.File{{Path: "a", Name: "a"}}) || len(task.Return) != 1 {
			t.Errorf("got %+v", task)
		}
	}
	if count != 1 || s.Total != 1 || s.Left != 1 {
		t.Errorf("it has %d tasks, and says %d of %d", count, s.Left, s.Total)
	}
}

func TestStoredResultsAreReported(t *testing.T) {
	journal, folder := t.TempDir(), t.TempDir()
	if err := os.CopyFS(journal, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	kept := must(DecodeKept(must(os.ReadFile("testdata/format1/kept"))))
	if o := kept.Options; !o.KeepOrder || o.Joblog != "log" || len(o.ReturnFiles) != 1 || kept.Total != 1 || kept.Folder != "/tmp/sweep" {
		t.Errorf("got %+v", kept)
	}
	kept.Options.Joblog = filepath.Join(folder, "log")
	var stdout, stderr strings.Builder
	rep := &Report{Reporter: must(sweep.NewReporter(kept.Options, 1, &stdout, &stderr)), Folder: folder}
	if err := rep.Replay(t.Context(), journal); err != nil || must(rep.Close()) != 1 {
		t.Fatalf("%v, or the task has not failed", err)
	}
	if !strings.HasPrefix(stdout.String(), "a\t1\na\t2\n") || !strings.HasSuffix(stdout.String(), "\na\t20000\n") || stderr.String() != "a\tnote\n" {
		t.Errorf("it has printed %d bytes, and %q", stdout.Len(), &stderr)
	}
	if got := string(must(os.ReadFile(filepath.Join(folder, "a.out")))); got != "x" {
		t.Errorf("it has returned %q", got)
	}
	if log := string(must(os.ReadFile(kept.Options.Joblog))); !strings.Contains(log, "\t3\t0\tcat a > a.out") {
		t.Errorf("the log is %q", log)
	}
}

// FuzzJournal replays two records, as they might be in a journal whose sums are right.
func FuzzJournal(f *testing.F) {
	out := rpc.Marshal(output{Task: sweep.Task{Seq: 1}, StdoutBytes: 2, StderrBytes: 1})
	f.Add(rpc.Marshal(taskexec.Result{Output: out, Attachment: taskexec.Attachment{Size: 3}}), []byte("abc"))
	f.Add(rpc.Marshal(taskexec.Result{Output: out, Crashes: []string{}, Attachment: taskexec.Attachment{Size: 4, Bytes: []byte("abcd")}}), []byte{})
	f.Fuzz(func(t *testing.T, head, body []byte) {
		dir := t.TempDir()
		var segment bytes.Buffer
		w := checkpoint.NewWriter(&segment)
		if w.Write(1, head, nil) != nil || len(body) > 0 && w.Write(1, nil, body) != nil || w.Finish() != nil ||
			os.WriteFile(filepath.Join(dir, "phx-checkpoint-000001-000001.tasks"), segment.Bytes(), 0o600) != nil {
			t.Fatal("cannot write the journal")
		}
		var stdout bytes.Buffer
		rep := &Report{Reporter: must(sweep.NewReporter(sweep.Options{}, 0, &stdout, io.Discard)), Folder: t.TempDir()}
		if err := rep.Replay(t.Context(), dir); err == nil && rep.Tasks != 1 || stdout.Len() > len(head)+len(body) {
			t.Errorf("%d tasks and %d bytes of output, %v", rep.Tasks, stdout.Len(), err)
		}
	})
}

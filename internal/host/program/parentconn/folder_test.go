package parentconn

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestResumeFilesAndWhatASuccessLeaves(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{
		"phx-checkpoint-000002.ckpt", "phx-checkpoint-000003.done", "notes.txt",
		"job-2/phx-checkpoint-000001.done",
		"job-10/phx-checkpoint-999999.ckpt", "job-10/phx-checkpoint-1000000.ckpt", "job-10/phx-checkpoint-7.draft",
		"job-11/phx-checkpoint.lock", "job-mine/phx-checkpoint-000001.done",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{"job-10/phx-checkpoint-1000000.ckpt", "job-2/phx-checkpoint-000001.done", "phx-checkpoint-000003.done"}
	if got := ResumeFiles(dir); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if err := RemoveFinished(dir); err != nil {
		t.Fatal(err)
	}
	if got := ResumeFiles(dir); !slices.Equal(got, want[:1]) {
		t.Errorf("without the finished jobs, got %q", got)
	}
	if _, err := os.Stat(filepath.Join(dir, LaterFolder(2))); err == nil {
		t.Error("an empty folder stays")
	}
	if Unfinished(filepath.Join(dir, "missing")) {
		t.Error("a missing folder has something to resume")
	}
}

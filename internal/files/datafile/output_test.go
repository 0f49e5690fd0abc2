//go:build unix

package datafile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeOutput writes text to name, and then fails with failure unless it is nil.
func writeOutput(name, text string, failure error) error {
	out, err := Prepare(name, nil)
	if err != nil {
		return err
	}
	return out.Write(func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return errors.Join(err, failure)
	})
}

func TestOutputIsReplacedWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "x.mtx"), filepath.Join(dir, "link")
	check(t, os.WriteFile(file, []byte("old"), 0o600))
	check(t, os.Symlink(file, link))
	holds := func(want string) {
		t.Helper()
		data, err := os.ReadFile(file)
		check(t, err)
		info, err := os.Stat(file)
		check(t, err)
		entries, err := os.ReadDir(dir)
		check(t, err)
		if string(data) != want || info.Mode().Perm() != 0o600 || len(entries) != 2 {
			t.Errorf("got %.20q with mode %v among %v, want %q with mode 0600", data, info.Mode(), entries, want)
		}
	}
	if err := writeOutput(link, strings.Repeat("half", 1e4), syscall.ENOSPC); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v, want the writer's error", err)
	}
	holds("old")
	check(t, writeOutput(link, "new", nil))
	holds("new")
}

func TestOutputFollowsLinksToAFileThatIsYetToBe(t *testing.T) {
	dir := t.TempDir()
	check(t, os.MkdirAll(dir+"/disk/deep", 0o700))
	check(t, os.Mkdir(dir+"/disk/results", 0o700))
	check(t, os.Symlink("disk/deep", dir+"/here"))
	check(t, os.Symlink("../results/x", dir+"/here/link"))
	check(t, writeOutput(dir+"/here/link", "new", nil))
	if data, err := os.ReadFile(dir + "/disk/results/x"); string(data) != "new" {
		t.Errorf("the link's target has %q, %v", data, err)
	}
}

func TestOutputSparesAnInputThatHasChanged(t *testing.T) {
	then := time.Now().Add(-time.Hour)
	write := func(path, text string, at time.Time) {
		check(t, errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, at, at)))
	}
	for want, change := range map[string]func(path string){
		"longer": func(path string) { write(path, "longer", then) },
		"two":    func(path string) { write(path, "two", then.Add(time.Minute)) },
		"new":    func(path string) { write(path+"~", "new", then); check(t, os.Rename(path+"~", path)) },
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "lines")
		write(path, "one", then)
		out, err := Prepare(path, nil)
		check(t, err)
		out.isInput = true
		err = out.Write(func(io.Writer) error { change(path); return nil })
		data, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "has changed") || string(data) != want || len(entries) != 1 {
			t.Errorf("got %v, and %q among %v; want a refusal, and %q", err, data, entries, want)
		}
	}
}

func TestOutputThatCannotTakeItsPlaceIsKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x")
	out, err := Prepare(path, nil)
	check(t, err)
	check(t, os.Mkdir(path, 0o700))
	err = out.Write(func(w io.Writer) error { _, err := io.WriteString(w, "result"); return err })
	_, kept, _ := strings.Cut(fmt.Sprint(err), "the result is in ")
	if data, _ := os.ReadFile(kept); string(data) != "result" {
		t.Errorf("got %v, and that file has %q", err, data)
	}
}

func TestOutputToAPipe(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	check(t, syscall.Mkfifo(pipe, 0o600))
	reader, err := os.OpenFile(pipe, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	check(t, err)
	defer reader.Close()
	check(t, writeOutput(pipe, "x", nil))
	if data, err := io.ReadAll(reader); err != nil || string(data) != "x" {
		t.Errorf("the pipe gave %q, %v", data, err)
	}
}

func TestOutputThatCannotBeWritten(t *testing.T) {
	dir := t.TempDir()
	for name, phrase := range map[string]string{
		dir:                                "is a folder",
		filepath.Join(dir, "absent", "x"):  "no folder",
		filepath.Join(dir, "absent") + "/": "no folder",
	} {
		if _, err := Prepare(name, nil); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s gave %v, want %q", name, err, phrase)
		}
	}
}

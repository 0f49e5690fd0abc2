//go:build unix

package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeOutput writes text to name, and then fails with failure unless it is nil.
func writeOutput(name, text string, failure error) error {
	out, err := prepareOutput(name)
	if err != nil {
		return err
	}
	return out.write(func(w io.Writer) error {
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
		if _, err := prepareOutput(name); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s gave %v, want %q", name, err, phrase)
		}
	}
}

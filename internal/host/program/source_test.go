package program

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/host/program/parentconn"
)

func writeFiles(t *testing.T, files map[string]string) (dir string) {
	dir = t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestOpenSaysWhatAFileIs(t *testing.T) {
	dir := writeFiles(t, map[string]string{"script": "#!/bin/sh\n", "main.go": "package main", "empty": ""})
	for name, want := range map[string]string{
		"script": "is a script", "main.go": "give its package's folder", "empty": "is not a Go program", "missing": "cannot run",
	} {
		if _, err := Open(filepath.Join(dir, name)); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestAFolderIsBuiltAndLeavesNothing(t *testing.T) {
	for source, want := range map[string]string{
		fmt.Sprintf("package main\nfunc main() { println(%q) }", parentconn.Stamp()): "<nil>",
		"package main\nfunc main() {}":         "never calls phoenix.Main",
		"package main\nfunc main() { oops() }": "undefined: oops",
		"package lib":                          "is a library",
	} {
		s, err := Open(writeFiles(t, map[string]string{"go.mod": "module m\n", "m.go": source}))
		if err != nil {
			t.Fatal(err)
		}
		tmp := t.TempDir()
		t.Setenv("TMPDIR", tmp)
		path, discard, err := s.Build(t.Context(), runtime.GOOS+"/"+runtime.GOARCH, func(string) {})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
		if err == nil {
			if _, err := Open(path); err != nil {
				t.Error(err)
			}
			discard()
		}
		if left, _ := os.ReadDir(tmp); len(left) > 0 {
			t.Errorf("%s: %v is left", source, left)
		}
	}
}

func TestContainsLooksAcrossWindows(t *testing.T) {
	for at := scanBytes - 8; at < scanBytes+8; at++ {
		if found, err := contains(bytes.NewReader(append(make([]byte, at), "needle"...)), []byte("needle")); !found || err != nil {
			t.Errorf("at %d: %v, %v", at, found, err)
		}
	}
}

func TestName(t *testing.T) {
	for path, want := range map[string]string{
		"./a/sum.exe": "sum", "my app/": "my-app", ".": "program", "/": "program", "-x": "x", "数": "program",
		strings.Repeat("n", 99): strings.Repeat("n", maxNameBytes),
	} {
		if got := Name(path); got != want {
			t.Errorf("%q is called %q, want %q", path, got, want)
		}
	}
}

func TestAnEditIsNoticed(t *testing.T) {
	dir := writeFiles(t, map[string]string{"go.mod": "module m\n", "m.go": "package main\nimport _ \"m/sub\"\nfunc main() {}", "out.txt": ""})
	if err := os.Rename(writeFiles(t, map[string]string{"sub.go": "package sub"}), filepath.Join(dir, "sub")); err != nil {
		t.Fatal(err)
	}
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		file  string
		after time.Duration
		want  string
	}{{"out.txt", time.Microsecond, "<nil>"}, {"m.go", time.Hour, "<nil>"}, {"sub/sub.go", time.Microsecond, "sub.go has changed"}} {
		if err := os.Chtimes(filepath.Join(dir, c.file), time.Time{}, s.opened.Add(c.after)); err != nil {
			t.Fatal(err)
		}
		if err := s.unchanged(t.Context(), "linux/arm64"); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("after %s: got %v, want %q", c.file, err, c.want)
		}
	}
}

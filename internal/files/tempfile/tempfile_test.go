package tempfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestADiskComesBeforeMemory(t *testing.T) {
	const memory = "/dev/shm"
	disk, err := os.Getwd()
	if err != nil || InMemory(disk) || probe(disk) != nil || probe(memory) != nil {
		t.Skip("this takes a folder on a disk, and /dev/shm")
	}
	missing := filepath.Join(disk, "missing")
	for _, c := range []struct {
		dirs []string
		want string
	}{
		{[]string{missing, "", memory, disk}, disk},
		{[]string{memory, missing}, memory},
		{[]string{missing}, ""},
	} {
		if got, err := choose(c.dirs...); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("of %q: got %q, %v; want %q", c.dirs, got, err, c.want)
		}
	}
}

func TestTMPDIRIsObeyed(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	f, err := New("")
	if err != nil {
		t.Fatal(err)
	}
	if err := f.Close(); err != nil || !strings.HasPrefix(f.Name(), dir) {
		t.Errorf("got %s, %v; want a file in %s", f.Name(), err, dir)
	}
	if err := os.Remove(dir); err != nil {
		t.Fatalf("a file is left: %v", err)
	}
	if _, err := New(""); err == nil || !strings.Contains(err.Error(), "TMPDIR is "+dir) {
		t.Errorf("with the folder gone: %v", err)
	}
}

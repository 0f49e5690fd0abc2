//go:build unix

package token

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestFileOpenToOthersIsRefused(t *testing.T) {
	path := newUser(t)
	stored, err := FindOrCreate("")
	if err != nil {
		t.Fatal(err)
	}
	for mode, private := range map[fs.FileMode]bool{0o600: true, 0o400: true, 0o700: true, 0o640: false, 0o604: false, 0o602: false} {
		if err := os.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
		for _, file := range []string{"", path} {
			got, err := FindOrCreate(file)
			if private && got != stored || !private && !strings.Contains(fmt.Sprint(err), "chmod 600") {
				t.Errorf("mode %o: %v, %v", mode, got, err)
			}
		}
	}
}

// foreignFile describes a file of another user.
type foreignFile struct {
	fs.FileInfo
	mode fs.FileMode
}

func (f foreignFile) Mode() fs.FileMode { return f.mode }
func (foreignFile) Sys() any            { return &syscall.Stat_t{Uid: uint32(os.Geteuid() + 1)} }

func TestMountedSecrets(t *testing.T) {
	if openToOthers(foreignFile{mode: 0o440}) {
		t.Error("a systemd credential, or a secret under an fsGroup, is refused")
	}
	if !openToOthers(foreignFile{mode: 0o644}) {
		t.Error("a file that everybody can read is accepted")
	}
}

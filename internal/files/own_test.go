package files

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnotherUsersFolderInAPublicOneIsRefused(t *testing.T) {
	public := t.TempDir()
	taken := filepath.Join(public, "node")
	cache := filepath.Join(taken, "cache")
	if err := MkdirOwn(cache); err != nil {
		t.Fatal(err)
	}
	if os.Geteuid() != 0 || os.Chown(taken, 1, 1) != nil {
		t.Skip("only root can give a folder away")
	}
	if err := MkdirOwn(cache); err != nil {
		t.Errorf("below a folder that is not public: %v", err)
	}
	if err := os.Chmod(public, os.ModeSticky|0o777); err != nil {
		t.Fatal(err)
	}
	if err := MkdirOwn(cache); err == nil || !strings.Contains(err.Error(), taken+" belongs to another user") {
		t.Errorf("got %v", err)
	}
}

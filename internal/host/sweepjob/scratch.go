package sweepjob

import (
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/machine"
)

// lockName is the file by which a scratch folder shows that its host lives.
const lockName = "lock"

// scratch is one sweep's folder on one host. It has the base files, and a folder for each running task.
type scratch struct {
	dir   string
	lock  *flock.Flock
	count atomic.Int64
}

// newScratch also removes the folders that killed hosts have left in parent.
func newScratch(parent string) (_ *scratch, err error) {
	if parent == "" {
		if parent, err = tempfile.ExecDir(); err != nil {
			return nil, err
		}
	}
	if parent, err = filepath.Abs(parent); err != nil {
		return nil, err
	}
	prefix := "phx-map-" + url.QueryEscape(machine.Name()) + "+" // a lock on a shared disk may hold only within one machine
	removeAbandoned(parent, prefix)
	s := &scratch{}
	if s.dir, err = os.MkdirTemp(parent, prefix); err != nil {
		return nil, err
	}
	// The file gets its name once it is locked. Where that fails, the folder is never taken for abandoned.
	s.lock = flock.New(filepath.Join(s.dir, "new-"+lockName))
	if locked, _ := s.lock.TryLock(); locked {
		_ = os.Rename(s.lock.Path(), filepath.Join(s.dir, lockName))
	}
	if err := os.Mkdir(s.base(), 0o700); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func removeAbandoned(parent, prefix string) {
	entries, _ := os.ReadDir(parent) // what cannot be listed stays
	for _, e := range entries {
		dir := filepath.Join(parent, e.Name())
		if !e.IsDir() || !strings.HasPrefix(e.Name(), prefix) || files.CheckOwn(dir) != nil {
			continue
		}
		lock := flock.New(filepath.Join(dir, lockName), flock.SetFlag(os.O_RDWR|files.NoFollow))
		if free, _ := lock.TryLock(); free {
			removeTree(dir)
		}
		lock.Close()
	}
}

func (s *scratch) base() string { return filepath.Join(s.dir, "base") }

// nextFolder returns a name for a task's folder.
func (s *scratch) nextFolder() string {
	return filepath.Join(s.dir, strconv.FormatInt(s.count.Add(1), 10))
}

// makeFolder makes a task's folder. The base files are hard links, so they take neither time nor
// room, and what a task adds to a base folder is its own.
func (s *scratch) makeFolder(folder string, withBase bool) error {
	if !withBase {
		return os.Mkdir(folder, 0o700)
	}
	return filepath.WalkDir(s.base(), func(from string, e fs.DirEntry, err error) error {
		to := folder + from[len(s.base()):]
		switch {
		case err != nil:
			return err
		case e.IsDir():
			return os.Mkdir(to, 0o700)
		case e.Type() == fs.ModeSymlink:
			target, err := os.Readlink(from)
			if err != nil {
				return err
			}
			return os.Symlink(target, to)
		}
		return os.Link(from, to)
	})
}

func (s *scratch) close() {
	s.lock.Close()
	removeTree(s.dir)
}

// removeTree also removes the folders that a task has made read-only. What still stays goes with the next sweep.
func removeTree(dir string) {
	if os.RemoveAll(dir) == nil {
		return
	}
	_ = filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}

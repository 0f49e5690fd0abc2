package distribution

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/files"
)

const (
	// Beyond defaultCacheBytes, the programs that were used longest ago are removed, unless they are in use.
	defaultCacheBytes = 1 << 30
	// cacheFormat is the folder's name, which changes with its layout.
	cacheFormat = "blobs1"
	pinName     = "pin"
)

// cache has a folder for each blob, with the file or its part, and a pin. Processes
// share it through the pins: a blob's users hold shared locks on its pin, and whoever
// evicts it an exclusive one. The pin's time is that of the last use.
type cache struct {
	dir   string
	bytes int64
}

func openCache(dir string, bytes int64) (cache, error) {
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil { // a service often has no $HOME
			u, errUser := user.Current()
			if errUser != nil || u.HomeDir == "" {
				return cache{}, fmt.Errorf("there is no folder for a cache: %w", err)
			}
			base = filepath.Join(u.HomeDir, ".cache")
		}
		dir = filepath.Join(base, "phx")
	}
	dir, err := filepath.Abs(filepath.Join(dir, cacheFormat))
	return cache{dir, bytes}, err
}

// pin returns a blob's path, makes room for it, and keeps it there until unpin.
func (c cache) pin(ctx context.Context, b Blob) (path string, unpin func(), err error) {
	dir := filepath.Join(c.dir, b.String())
	pin := newFileLock(filepath.Join(dir, pinName))
	for {
		pinned := false
		if err = files.MkdirOwn(dir); err == nil {
			if pinned, err = pin.acquire(pin.TryRLock); errors.Is(err, fs.ErrNotExist) {
				err = nil // it has just been evicted
			}
		}
		if pinned || errors.Is(err, errors.ErrUnsupported) {
			break
		}
		if err != nil {
			return "", nil, fmt.Errorf("cannot write the cache %s: %w; XDG_CACHE_HOME names another place", c.dir, files.WithoutPath(err))
		}
		if cond.Sleep(ctx, lockPoll) != nil {
			return "", nil, context.Cause(ctx)
		}
	}
	touch(pin.Path())
	c.trim()
	if path = filepath.Join(dir, "program"); runtime.GOOS == "windows" {
		path += ".exe"
	}
	return path, sync.OnceFunc(func() {
		touch(pin.Path())
		pin.Close()
		c.trim()
	}), nil
}

// trim evicts the blobs that were used longest ago, until the rest fit or all are
// pinned. Each counts with its full size, also while it is on its way.
func (c cache) trim() {
	type item struct {
		Blob
		used time.Time
	}
	var items []item
	var total int64
	folders, _ := os.ReadDir(c.dir) // what cannot be listed cannot be evicted
	for _, folder := range folders {
		var it item
		if it.UnmarshalText([]byte(folder.Name())) != nil {
			continue
		}
		if info, err := os.Stat(filepath.Join(c.dir, folder.Name(), pinName)); err == nil {
			it.used = info.ModTime()
		}
		items, total = append(items, it), total+it.Size
	}
	slices.SortFunc(items, func(a, b item) int { return a.used.Compare(b.used) })
	for _, it := range items {
		if total > c.bytes && evict(filepath.Join(c.dir, it.String()), it.used) {
			total -= it.Size
		}
	}
}

func evict(dir string, used time.Time) bool {
	pin := newFileLock(filepath.Join(dir, pinName))
	defer pin.Close()
	free, err := pin.acquire(pin.TryLock)
	if errors.Is(err, errors.ErrUnsupported) {
		free = time.Since(used) > partLife // nothing tells whether it is in use
	}
	if !free {
		return false
	}
	// The pin goes last. From then on, another process may fill the folder again.
	entries, err := os.ReadDir(dir)
	for _, file := range entries {
		if file.Name() != pinName {
			err = errors.Join(err, os.Remove(filepath.Join(dir, file.Name())))
		}
	}
	if err != nil {
		return false
	}
	pin.remove()
	_ = os.Remove(dir)
	return true
}

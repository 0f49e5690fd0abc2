package distribution

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/files"
)

// The holder of a writer's lock touches it every touchInterval. One that has not been
// touched for lockTimeout is taken away, as its holder has died or hangs.
const (
	touchInterval = 2 * time.Second
	lockTimeout   = 15 * time.Second
)

// fileLock is a lock whose file its holder may remove. The system frees it when its
// holder dies.
type fileLock struct{ *flock.Flock }

func newFileLock(path string) fileLock {
	// NFS gives exclusive locks only on files that are open for writing.
	return fileLock{flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR|files.NoFollow))}
}

// acquire calls try, which is TryLock or TryRLock. Some clusters mount Lustre or NFS
// without locks, and there it returns [errors.ErrUnsupported].
func (l fileLock) acquire(try func() (bool, error)) (bool, error) {
	locked, err := try()
	if errors.Is(err, syscall.ENOLCK) {
		return false, errors.ErrUnsupported
	}
	if locked && !files.InPlace(l.Path(), l.Stat) {
		return false, l.Unlock()
	}
	return locked, err
}

// remove frees the lock, and removes its file.
func (l fileLock) remove() {
	// Windows removes no open file. Elsewhere it must go while it is still locked.
	stays := !l.Locked() || files.InPlace(l.Path(), l.Stat) && os.Remove(l.Path()) != nil
	if l.Close(); stays {
		_ = os.Remove(l.Path()) // it does no harm
	}
}

// writerLock lets one process at a time write a file. The system's locks may be missing,
// or may reach only as far as one host, which cannot be detected. So the lock is held for
// as long as its file exists. The system's lock on that file only serves to show at once
// that a holder on this host has died.
type writerLock struct {
	file    fileLock // its content is the holder's host
	tryLock func() (bool, error)
	host    string
	target  string

	// The lock was last seen to change at seenAt.
	seen   fs.FileInfo
	seenAt time.Time
}

func newWriterLock(target string) *writerLock {
	host, _ := os.Hostname() // without one, it is as if all hosts had the same
	file := fileLock{flock.New(tempPrefix(target)+".lock", flock.SetFlag(os.O_RDWR|files.NoFollow))}
	return &writerLock{file: file, tryLock: file.TryLock, host: host + "\n", target: target}
}

func (l *writerLock) try(now time.Time) (locked bool, err error) {
	err = l.create()
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	if locked, err = l.claim(now, err == nil); errors.Is(err, fs.ErrNotExist) {
		return false, nil // another has just removed it
	}
	return locked, err
}

func (l *writerLock) create() error {
	file, err := os.OpenFile(l.file.Path(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(l.host)
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = os.Remove(file.Name()) // err says more than a second failure would
	}
	return err
}

// claim takes a lock whose file exists, or removes the file if its holder has timed out.
func (l *writerLock) claim(now time.Time, created bool) (bool, error) {
	local, err := l.inspect(now)
	if err != nil {
		return false, err
	}
	holderLives := false
	if local {
		switch locked, err := l.file.acquire(l.tryLock); {
		case errors.Is(err, errors.ErrUnsupported):
			if created {
				return true, nil
			}
		case err != nil:
			return false, err
		case !locked:
			holderLives = true
		case l.unchanged():
			return true, nil
		default:
			return false, l.file.Unlock()
		}
	}
	if now.Sub(l.seenAt) < lockTimeout {
		return false, nil
	}
	if holderLives {
		// Its part goes too, so that it can neither write to ours nor put it in place.
		removeLeftovers(l.target, "")
	}
	return false, os.Remove(l.file.Path())
}

// inspect notes a change to the lock, and reports whether it was made on this host. It opens
// the file, as NFS may answer a stat from its cache for a minute.
func (l *writerLock) inspect(now time.Time) (local bool, err error) {
	file, err := os.OpenFile(l.file.Path(), os.O_RDWR|files.NoFollow, 0)
	if err != nil {
		return false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	if !files.Unchanged(info, l.seen) {
		l.seen, l.seenAt = info, now
	}
	host := make([]byte, len(l.host))
	n, _ := file.ReadAt(host, 0) // Windows refuses while the holder lives
	return string(host[:n]) == l.host, nil
}

// unchanged reports whether the lock's file still is the one that inspect has seen.
func (l *writerLock) unchanged() bool {
	return files.InPlace(l.file.Path(), func() (fs.FileInfo, error) { return l.seen, nil })
}

// remove frees the lock, unless it has been taken away.
func (l *writerLock) remove() {
	if l.unchanged() {
		l.file.remove()
	}
	l.file.Close()
}

// keepAlive shows those who wait that the holder lives, until ctx ends.
func (l *writerLock) keepAlive(ctx context.Context) {
	for touch(l.file.Path()); cond.Sleep(ctx, touchInterval) == nil; {
		touch(l.file.Path())
	}
}

func touch(path string) {
	now := time.Now()
	_ = os.Chtimes(path, now, now) // the time is only a hint
}

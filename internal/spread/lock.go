package spread

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// The holder of a writer's lock touches it every touchInterval. One that has not been
// touched for lockPatience is taken away, as its holder is stopped or hangs.
const (
	touchInterval = 2 * time.Second
	lockPatience  = 15 * time.Second
)

// fileLock is a lock whose file its holder may remove. The system frees it when its
// holder dies.
type fileLock struct{ *flock.Flock }

func newFileLock(path string) fileLock {
	// NFS gives exclusive locks only on files that are open for writing.
	return fileLock{flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR|noFollow))}
}

// acquire calls try, which is TryLock or TryRLock. Some clusters mount Lustre or NFS
// without locks, and there it returns [errors.ErrUnsupported].
func (l fileLock) acquire(try func() (bool, error)) (bool, error) {
	locked, err := try()
	if errors.Is(err, syscall.ENOLCK) {
		return false, errors.ErrUnsupported
	}
	if locked && !inPlace(l.Path(), l.Stat) {
		return false, l.Unlock()
	}
	return locked, err
}

// remove frees the lock, and removes its file.
func (l fileLock) remove() {
	// Windows removes no open file. Elsewhere it must go while it is still locked.
	stays := !l.Locked() || inPlace(l.Path(), l.Stat) && os.Remove(l.Path()) != nil
	if l.Close(); stays {
		_ = os.Remove(l.Path()) // it does no harm
	}
}

// writerLock lets one process at a time write a file. Where locks are missing or do not
// reach across hosts, several write the same bytes to the same places of one part.
type writerLock struct {
	fileLock
	target string
	// Another's lock was last seen to change at seenAt.
	seen   fs.FileInfo
	seenAt time.Time
}

func newWriterLock(target string) *writerLock {
	return &writerLock{fileLock: newFileLock(stem(target) + ".lock"), target: target}
}

func (l *writerLock) try(now time.Time) (locked bool, err error) {
	if locked, err = l.acquire(l.TryLock); errors.Is(err, errors.ErrUnsupported) {
		return true, nil
	}
	if locked || err != nil {
		return locked, err
	}
	if info, _ := os.Stat(l.Path()); !sameVersion(info, l.seen) {
		l.seen, l.seenAt = info, now
	} else if now.Sub(l.seenAt) >= lockPatience {
		// Its part goes too, so that it can neither write to ours nor put it in place.
		sweep(l.target, "")
		return false, os.Remove(l.Path())
	}
	return false, nil
}

// keepAlive shows those who wait that the holder lives, until ctx ends or stop is called.
func (l *writerLock) keepAlive(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var touching sync.WaitGroup
	touching.Go(func() {
		for ; ctx.Err() == nil; sleep(ctx, touchInterval) {
			touch(l.Path())
		}
	})
	return func() {
		cancel()
		touching.Wait()
	}
}

func touch(path string) {
	now := time.Now()
	_ = os.Chtimes(path, now, now) // the time is only a hint
}

package distribution

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/phx-grid/phx/internal/files"
)

// A receiver looks every lockPoll whether another writer has finished. As many may be
// asking one file server, a long wait stretches that up to maxLockPoll.
const lockPoll, maxLockPoll = 50 * time.Millisecond, time.Second

// destination returns the absolute path, with links followed, that a user's dest
// means on this node for a file of that name.
func destination(dir, dest, name string) (path string, err error) {
	path = dest
	if rest, ok := strings.CutPrefix(dest, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot write %s: %w", dest, err)
		}
		path = home + rest
	} else if !filepath.IsAbs(dest) {
		path = filepath.Join(dir, dest)
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", writeError(dest, err)
	}
	if _, last := filepath.Split(dest); last == "" || last == "." || last == ".." {
		if err := os.MkdirAll(path, 0o777); err != nil {
			return "", writeError(path, err)
		}
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, name)
	}
	if _, named := files.DescriptorAt(path); named {
		return "", fmt.Errorf("cannot write %s: it is a descriptor on the member, not a file", path)
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return "", fmt.Errorf("there is no folder %s: a destination that ends in / is created", filepath.Dir(path))
		}
		if _, err := os.Lstat(path); err == nil {
			return "", fmt.Errorf("cannot write %s: it is a link to a file that does not exist", path)
		}
		return path, nil
	case err != nil:
		return "", writeError(path, err)
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("cannot write %s: it is not a regular file", path)
	}
	return filepath.EvalSymlinks(path)
}

// obtain returns once the file is at path. Of the nodes that share that path, one
// writes it and the others find it there.
func (r *receiver) obtain(ctx context.Context, path string) (*holding, error) {
	lock := newWriterLock(path)
	var examined fs.FileInfo
	for start := time.Now(); ctx.Err() == nil; {
		if info, err := os.Stat(path); err == nil && !files.Unchanged(info, examined) {
			examined = info
			if h, err := r.adopt(ctx, path); h != nil || err != nil {
				return h, writeError(path, err)
			}
		}
		locked, err := lock.try(time.Now())
		if err != nil {
			return nil, writeError(path, err)
		}
		if !locked {
			r.tell(func(rep *report) { rep.Phase = waiting })
			sleep(ctx, min(lockPoll+time.Since(start)/20, maxLockPoll))
			continue
		}
		if info, err := os.Stat(path); err == nil && !files.Unchanged(info, examined) {
			lock.remove() // the last holder has just finished
			continue
		}
		defer lock.remove()
		defer lock.keepAlive(ctx)()
		return r.download(ctx, path)
	}
	return nil, context.Cause(ctx)
}

// adopt returns a holding of the file at path, if that has the right content.
func (r *receiver) adopt(ctx context.Context, path string) (*holding, error) {
	file := r.openIfRight(ctx, path)
	if file == nil {
		return nil, nil
	}
	if info, err := file.Stat(); err == nil && info.Mode().Perm() != r.Mode.Perm() && (!r.isCopy() || !files.HasACL(path)) {
		if err := os.Chmod(path, r.Mode.Perm()); err != nil && !files.Owned(info) { // or else there are no modes
			file.Close()
			return nil, err
		}
	}
	r.note(func(rep *report) { rep.Kept = true })
	return r.hold(file, r.Manifest.Blob.Size, r.Manifest.Blob.Size), nil
}

func (r *receiver) openIfRight(ctx context.Context, path string) *os.File {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	if info, err := file.Stat(); err == nil && info.Size() == r.Manifest.Blob.Size {
		c := newChecker(r.Manifest)
		if c.scan(ctx, file, r.stepped); c.complete() {
			return file
		}
	}
	file.Close()
	return nil
}

func (r *receiver) stepped() { r.note(func(rep *report) { rep.Steps++ }) }

func (r *receiver) download(ctx context.Context, path string) (*holding, error) {
	r.note(func(rep *report) { rep.Phase = checking })
	p, reader, err := openPart(path, r.Manifest)
	if err != nil {
		return nil, writeError(path, err)
	}
	p.scan(ctx, reader, r.stepped)
	h := r.hold(reader, p.at, p.Blob.Size)
	if !p.complete() {
		r.tell(func(rep *report) { rep.Phase, rep.Ticket, rep.Have, rep.Found = receiving, h.ticket, p.at, p.at })
	}
	if err = r.fill(ctx, p, h); err == nil {
		r.note(func(rep *report) { rep.Phase, rep.Ticket, rep.Have = syncing, h.ticket, p.at })
		if err = r.commit(p); err == nil {
			return h, nil
		}
		// Whoever has taken the lock away may have finished.
		if theirs, _ := r.adopt(ctx, path); theirs != nil {
			r.unhold(h)
			p.abandon(false)
			return theirs, nil
		}
	}
	r.unhold(h)
	_, aborted := errors.AsType[abortError](err)
	interrupted := ctx.Err() != nil && errors.Is(err, context.Cause(ctx))
	p.abandon(interrupted && !aborted)
	if interrupted {
		return nil, err
	}
	return nil, writeError(path, err)
}

// commit puts a complete part in its place. The user's file there keeps its attributes.
// One in the cache has none that matter.
func (r *receiver) commit(p *part) error {
	if old, err := os.Stat(p.target); err != nil || !r.isCopy() {
		_ = p.file.Chmod(r.Mode.Perm()) // some file systems have no modes
	} else if err := files.KeepAttributes(p.file, p.target, old, r.Mode); err != nil {
		return fmt.Errorf("%w; remove the old one first, or copy to another name", err)
	}
	return p.commit()
}

// isCopy tells a copy to a user's path from a fetch into the cache.
func (r *receiver) isCopy() bool { return len(r.Dest) > 0 }

// writeError names the user's file in place of a temporary one.
func writeError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write %s: %w", path, files.WithoutPath(err))
}

package distribution

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/files"
)

// A receiver looks every lockPoll whether another writer has finished. As many may be
// asking one file server, a long wait stretches that up to maxLockPoll.
const lockPoll, maxLockPoll = 50 * time.Millisecond, time.Second

// place is where a receiver writes. The three differ only for a folder.
type place struct {
	path   string // what the user has asked for
	anchor string // what the lock and the part lie beside, and are named for
	blob   string // the complete file
}

func filePlace(path string) place { return place{path, path, path} }

// obtain returns once the file is in its place. Of the nodes that share that place, one
// writes it and the others find it there.
func (r *receiver) obtain(ctx context.Context, at place) (*sharedFile, error) {
	lock := newWriterLock(at.anchor)
	var examined fs.FileInfo
	for start := time.Now(); ctx.Err() == nil; {
		if info, err := os.Stat(at.blob); err == nil && !files.Unchanged(info, examined) {
			examined = info
			if f, err := r.useExisting(ctx, at.blob); f != nil || err != nil {
				return f, files.WriteError(at.path, err)
			}
		}
		locked, err := lock.try(time.Now())
		if err != nil {
			return nil, files.WriteError(at.path, err)
		}
		if !locked {
			r.sendReport(func(rep *report) { rep.Phase = waiting })
			_ = cond.Sleep(ctx, min(lockPoll+time.Since(start)/20, maxLockPoll)) // the loop ends with ctx
			continue
		}
		if info, err := os.Stat(at.blob); err == nil && !files.Unchanged(info, examined) {
			lock.remove() // the last holder has just finished
			continue
		}
		defer lock.remove()
		defer cond.Go(ctx, lock.keepAlive)()
		return r.download(ctx, at)
	}
	return nil, context.Cause(ctx)
}

// useExisting shares the file at path, if that has the right content.
func (r *receiver) useExisting(ctx context.Context, path string) (*sharedFile, error) {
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
	r.updateReport(func(rep *report) { rep.Kept = true })
	return r.share(file, r.Manifest.Blob.Size, r.Manifest.Blob.Size), nil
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

func (r *receiver) stepped() { r.updateReport(func(rep *report) { rep.Steps++ }) }

func (r *receiver) download(ctx context.Context, at place) (*sharedFile, error) {
	r.updateReport(func(rep *report) { rep.Phase = checking })
	p, reader, err := openPart(at, r.Manifest)
	if err != nil {
		return nil, files.WriteError(at.path, err)
	}
	p.scan(ctx, reader, r.stepped)
	f := r.share(reader, p.at, p.Blob.Size)
	if !p.complete() {
		r.sendReport(func(rep *report) { rep.Phase, rep.FileID, rep.Have, rep.Found = receiving, f.fileID, p.at, p.at })
	}
	if err = r.fill(ctx, p, f); err == nil {
		r.updateReport(func(rep *report) { rep.Phase, rep.FileID, rep.Have = syncing, f.fileID, p.at })
		if err = r.commit(ctx, p); err == nil {
			return f, nil
		}
		// Whoever has taken the lock away may have finished.
		if theirs, _ := r.useExisting(ctx, at.blob); theirs != nil {
			r.unshare(f)
			p.abandon(false)
			return theirs, nil
		}
	}
	r.unshare(f)
	_, aborted := errors.AsType[abortError](err)
	interrupted := ctx.Err() != nil && errors.Is(err, context.Cause(ctx))
	p.abandon(interrupted && !aborted)
	if _, named := errors.AsType[unpackError](err); interrupted || named {
		return nil, err
	}
	return nil, files.WriteError(at.path, err)
}

// commit puts a complete part in its place. The user's file there keeps its attributes.
// One in the cache has none that matter.
func (r *receiver) commit(ctx context.Context, p *part) error {
	if r.Folder != nil {
		if err := r.unpack(ctx, p); err != nil {
			return err
		}
	}
	if old, err := os.Stat(p.target); err != nil || !r.isCopy() {
		_ = p.file.Chmod(r.Mode.Perm()) // some file systems have no modes
	} else if err := files.KeepAttributes(p.file, p.target, old, r.Mode); err != nil {
		return fmt.Errorf("%w; remove the old one first, or copy to another name", err)
	}
	return p.commit()
}

// isCopy tells a copy to a user's path from a fetch into the cache.
func (r *receiver) isCopy() bool { return len(r.Dest) > 0 }

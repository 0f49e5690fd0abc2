package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"syscall"
)

// Create begins a checkpoint, under a name that no resume will read.
func (d *Dir) Create() (Draft, error) {
	f, err := os.CreateTemp(d.path, draftPattern)
	if err != nil {
		return nil, d.writeError(err)
	}
	return &dirDraft{d, f}, nil
}

type dirDraft struct {
	dir  *Dir
	file *os.File
}

func (d *dirDraft) Write(p []byte) (int, error) {
	n, err := d.file.Write(p)
	if err != nil {
		return n, d.dir.writeError(err)
	}
	return n, nil
}

func (d *dirDraft) Commit() (File, error) {
	defer d.Discard()
	if err := errors.Join(d.file.Sync(), d.file.Close()); err != nil {
		return nil, d.dir.writeError(err)
	}
	f, err := d.dir.adopt(d.file.Name())
	if err != nil {
		return nil, d.dir.writeError(err)
	}
	return f, nil
}

func (d *dirDraft) Discard() {
	// Both fail after Commit. A draft that stays is cleared by the next OpenDir.
	_ = d.file.Close()
	_ = os.Remove(d.file.Name())
}

// adopt makes a draft that is safely on disk the newest checkpoint. Older ones
// go only once its new name is on disk too, so that a power cut at any moment
// leaves a whole one.
func (d *Dir) adopt(draft string) (File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed { // the folder may be another driver's by now
		return nil, fs.ErrClosed
	}
	d.last++
	name := d.name(d.last)
	if err := os.Rename(draft, name); err != nil {
		return nil, err
	}
	if err := syncFolder(d.path); err != nil {
		return nil, errors.Join(err, os.Remove(name))
	}
	f, err := openFile(name)
	if err != nil {
		return nil, errors.Join(err, os.Remove(name))
	}
	if err := d.prune(d.last, d.whole); err != nil {
		// Windows keeps a file that is still open. The next commit tries again.
		d.log.Debug("an old checkpoint stays for now", "err", err)
	}
	d.whole = d.last
	return f, nil
}

// syncFolder puts a folder's entries on disk, where the system has a way to.
func syncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	if err = f.Sync(); errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		err = nil
	}
	return errors.Join(err, f.Close())
}

package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// acquire locks the folder. The system frees the lock when its holder dies.
func (d *Dir) acquire() error {
	locked, err := d.lock.TryLock()
	switch {
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, syscall.ENOLCK):
		// Some clusters mount Lustre or NFS without locks.
		d.log.Warn("the checkpoint folder cannot be locked: make sure that no other job uses it", "folder", d.path, "err", err)
		return nil
	case err != nil:
		return d.writeError(err)
	case locked && d.lockIsInPlace():
		return nil
	}
	return errors.Join(
		fmt.Errorf("another job is using the checkpoint folder %s: end it first, or name another folder with --checkpoint-dir", d.path),
		d.lock.Close())
}

// lockIsInPlace reports whether the locked file is still the folder's. The
// last holder may have removed it after it was opened here.
func (d *Dir) lockIsInPlace() bool {
	held, err := d.lock.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(d.lock.Path())
	return err == nil && os.SameFile(held, named)
}

func (d *Dir) release() error {
	_ = os.Remove(d.lock.Path()) // where this fails, as on Windows, the file does no harm
	return d.lock.Close()
}
